"""Bfloat16 weights in three quarters of their memory, and products straight from them."""

import math
from typing import Any

import numpy as np

from hansa import _dtype, _native
from hansa._errors import ArgumentError, IndexingError
from hansa._results import allocator_for, allocator_like, new_result
from hansa._torch import torch_if_instance
from hansa._torch_threads import threads_of
from hansa._views import mark_written, operand_view


class Packed:
    """What `pack` returns. It never changes. `nbytes` is the memory that it takes."""

    __module__ = "hansa"
    __slots__ = ("__weakref__", "_allocate", "_handle", "_nbytes", "_shape")

    def __init__(self, weight: Any) -> None:
        view = operand_view(weight, "weight")
        self._handle, self._nbytes = _native.pack(view.layout)
        self._shape = tuple(view.layout.shape)
        # For an array, allocator_like() would keep the original alive.
        self._allocate = allocator_for("np") if isinstance(weight, np.ndarray) else allocator_like(weight)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> _dtype.DType:
        return _dtype.dtype("bfloat16")

    @property
    def nbytes(self) -> int:
        return self._nbytes

    def unpack(self, rows: Any = None, *, out: Any = None) -> Any:
        """Returns the weight, bit for bit, as the kind of array that was packed.

        `rows` is an array of int32 or int64 indexes from 0. Only those rows are returned, as by an embedding.
        """
        indexes = None if rows is None else operand_view(rows, "rows")
        shape = self._shape if indexes is None else (*indexes.layout.shape, *(self._shape[-1:] or (1,)))
        result = new_result(self._allocate, self.dtype, False, shape) if out is None else out
        written = operand_view(result, "out", written=True)
        try:
            _native.unpack(
                self._handle,
                indexes and indexes.layout,
                written.layout,
                threads_of(torch_if_instance(result)),
            )
        except ArgumentError as error:
            is_out_of_range = indexes and indexes.dtype in ("int32", "int64") and out is None
            raise (IndexingError(*error.args) if is_out_of_range else error) from None
        mark_written(out)
        return result

    def __repr__(self) -> str:
        plain = 2 * math.prod(self._shape)
        return f"<hansa.Packed bfloat16{list(self._shape)}, {self._nbytes:,} of {plain:,} bytes>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the plain values, since the packed form may change with any version."""
        return pack, (self.unpack(),)

    def __copy__(self) -> "Packed":
        return self

    def __deepcopy__(self, memo: object) -> "Packed":
        return self


def pack(weight: Any) -> Packed:
    """Packs a bfloat16 matrix, without loss, into about 75% of its memory. `linear` reads that form directly.

    It may have any shape and strides. One that would not shrink is kept at its plain size.
    """
    return Packed(weight)


def linear(x: Any, packed: Packed, bias: Any = None, *, out: Any = None) -> Any:
    """Returns `x @ weight.T + bias`, summed in float32, as an array of the kind and type of `x`.

    `x` is `[..., k]` for a weight of `[n, k]`. It, `bias` and `out` are each bfloat16 or float32. The
    result is the same for every thread count, and has no gradient.
    """
    if not isinstance(packed, Packed):
        raise ArgumentError(f"expected the result of hansa.pack(), not {type(packed).__name__}")
    view = operand_view(x, "x")
    bias_view = None if bias is None else operand_view(bias, "bias")
    result = out
    if out is None:
        result = new_result(
            allocator_like(x), view.dtype, False, (*view.layout.shape[:-1], *packed.shape[:1])
        )
    written = operand_view(result, "out", written=True)
    _native.linear(
        view.layout,
        packed._handle,
        bias_view and bias_view.layout,
        written.layout,
        threads_of(torch_if_instance(x)),
    )
    mark_written(out)
    return result
