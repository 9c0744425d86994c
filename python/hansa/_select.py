"""Choosing between two sources by a mask, and what that asks for on an NPU."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from hansa import _native
from hansa._cast import cast
from hansa._dtype import DType
from hansa._errors import ArgumentError, UnsupportedError, flag, whole_number
from hansa._layout import Layout, read_shape, shape_only
from hansa._results import allocator_like, new_result
from hansa._views import View, mark_written, operand_view, view_of

Shape = int | Iterable[int]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | complex | np.generic)


def _scalar_view(number: Any, name: str, kind: DType) -> View:
    """A float type takes the nearest value. Any other must hold the number exactly."""
    is_float = "float" in kind.name or "complex" in kind.name
    if isinstance(number, int) and not -(1 << 63) <= number < 1 << 64:
        if not is_float or number.bit_length() > 1023:
            raise ArgumentError(
                f"{name} is an integer of {number.bit_length()} bits, which {kind} cannot hold"
            )
        number = float(number)
    given = np.asarray(number)
    source = operand_view(given, name)
    if source.dtype == kind:
        return source
    if given.dtype.kind == "c" and "complex" not in kind.name:
        raise ArgumentError(f"{name} is complex, but the values are {kind}")
    memory = view_of(np.zeros(16, np.uint8))
    layout = memory.layout._replace(code=kind.code, unpacked=True, shape=(), strides=None)
    _native.cast(source.layout, layout, False)
    if not is_float:
        held = np.empty((), np.uint64 if "uint" in kind.name else np.int64)
        _native.cast(layout, view_of(held).layout, False)
        if held.item() != (given.item() if given.dtype.kind in "iu" else cast(given, "float64").item()):
            raise ArgumentError(f"{name} is {number}, which {kind} cannot hold")
    return View(layout, kind, False, memory)


def _result_shape(sources: list[View], mask: View) -> tuple[int, ...]:
    """Of two scalars, one with axes counts as a tensor of one row, if the mask has one row."""
    shape = max(
        (view.layout.shape for view in sources), key=lambda shape: (math.prod(shape) != 1, len(shape))
    )
    is_tensor = math.prod(shape) != 1 or (shape and math.prod(mask.layout.shape[:-1]) == 1)
    return shape if is_tensor else mask.layout.shape


def select(src0: Any, src1: Any, mask: Any, *, out: Any = None) -> Any:
    """CANN's Select: gives `src0` where the mask is zero, and `src1` elsewhere.

    That is the reverse of `where(mask, src0, src1)`. Each source is a tensor or a scalar: a number, or a
    tensor of one element. Tensors have one type, of 1 to 8 bytes. A number is rounded to a float type as by
    `cast`, and must fit any other exactly.

    The mask is bool, or integers of 1, 2 or 4 bytes. Its rows, along the last axis, may be longer than the
    tensor's; the rest of each plays no part. `out` may be a source.
    """
    given = {"src0": src0, "src1": src1}
    views = {name: operand_view(value, name) for name, value in given.items() if not _is_number(value)}
    mask_view = operand_view(mask, "mask")
    typed = [*views.values(), *([] if out is None else [operand_view(out, "out")])]
    typed += [
        operand_view(value, name) for name, value in given.items() if not typed and hasattr(value, "dtype")
    ]
    if not typed:
        raise ArgumentError("two plain numbers have no type; give one as a NumPy scalar, or pass out")
    kind = typed[0].dtype
    sources = [views.get(name) or _scalar_view(value, name, kind) for name, value in given.items()]
    result = out
    if out is None:
        if sources[0].dtype != sources[1].dtype:
            raise ArgumentError(
                f"src0 is {sources[0].dtype} and src1 is {sources[1].dtype}, but they must have the same type"
            )
        shape = _result_shape(sources, mask_view)
        model = next((given[name] for name, view in views.items() if view.layout.shape == shape), None)
        result = new_result(
            allocator_like(mask if model is None and kind.bits >= 8 else model),
            kind,
            typed[0].layout.unpacked,
            shape,
        )
    written = operand_view(result, "out", written=True)
    _native.select(sources[0].layout, sources[1].layout, mask_view.layout, written.layout)
    mark_written(out)
    return result


def _device_operands(
    src0_shape: Shape, src1_shape: Shape, value_size: int, mask_shape: Shape, mask_size: int
) -> tuple[Layout, Layout, Layout, int, int]:
    src0, src1, mask = (shape_only(read_shape(shape)) for shape in (src0_shape, src1_shape, mask_shape))
    return (
        src0,
        src1,
        mask,
        whole_number(value_size, "value_size", 32),
        whole_number(mask_size, "mask_size", 32),
    )


def select_tmp_size(
    src0_shape: Shape, src1_shape: Shape, value_size: int, mask_shape: Shape, mask_size: int, reuse_mask: bool
) -> tuple[int, int]:
    """Returns, in bytes, the smallest temporary buffer with which an NPU can run Select, and the largest that
    helps it. `select` needs none.

    The sizes are of one element. A shape with one element is a scalar, as one source must be.
    """
    operands = _device_operands(src0_shape, src1_shape, value_size, mask_shape, mask_size)
    return _native.select_tmp_size(*operands, flag(reuse_mask, "reuse_mask"))


def select_min_tmp_size(
    src0_shape: Shape, src1_shape: Shape, value_size: int, mask_shape: Shape, mask_size: int, reuse_mask: bool
) -> int:
    """Returns the first of `select_tmp_size`."""
    return select_tmp_size(src0_shape, src1_shape, value_size, mask_shape, mask_size, reuse_mask)[0]


def select_max_tmp_size(
    src0_shape: Shape, src1_shape: Shape, value_size: int, mask_shape: Shape, mask_size: int, reuse_mask: bool
) -> int:
    """Returns the second of `select_tmp_size`."""
    return select_tmp_size(src0_shape, src1_shape, value_size, mask_shape, mask_size, reuse_mask)[1]


def select_fits_device(
    src0_shape: Shape, src1_shape: Shape, value_size: int, mask_shape: Shape, mask_size: int
) -> bool:
    """Returns whether such operands meet an NPU's rules for Select, which are stricter than `select`'s."""
    operands = _device_operands(src0_shape, src1_shape, value_size, mask_shape, mask_size)
    try:
        _native.select_check_device(*operands, False)
    except UnsupportedError:
        return False
    return True
