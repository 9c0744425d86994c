"""Lossless compression of one tensor."""

from typing import Any

from hansa import _native
from hansa._base import Base
from hansa._dtype import dtype
from hansa._errors import WrongBaseError, flag
from hansa._results import allocator_for, new_result
from hansa._tensor import as_bytes
from hansa._torch import torch_if_instance
from hansa._views import address_of, mark_written, operand_view, view_of


def _base_of(base: Any) -> Base | None:
    if base is None:
        return None
    try:
        return Base({"": decompress(base) if isinstance(base, bytes | bytearray | memoryview) else base})
    except WrongBaseError:
        raise WrongBaseError("a delta cannot be a base; decompress it first") from None


def compress(x: Any, *, best: bool = False, base: Any = None) -> bytearray:
    """Returns an archive of one tensor, which records its type and shape.

    `x` is a NumPy array, a CPU PyTorch tensor, a `Tensor` or anything with `__dlpack__`, with any strides.
    Every bit survives, NaN payloads too. `best` makes floats about a point smaller, and is several times
    slower both ways.

    `base` is a tensor of the same type and shape, or an archive of one. Only what differs from it is stored,
    and `decompress` needs it again.
    """
    view, earlier = view_of(x), _base_of(base)
    return _native.compress(view.layout, flag(best, "best"), earlier and earlier.handle)


def decompress(data: Any, *, base: Any = None, out: Any = None, framework: str = "np") -> Any:
    """Restores the tensor from a bytes-like archive made by `compress`, and checks every byte.

    The result is a NumPy array for `framework="np"` and a PyTorch tensor for `"pt"`. Where that framework
    lacks the type, or the type is packed, it is a `Tensor`.

    With `out`, which must have the archive's type and shape, the values go there and `out` is returned.
    If the archive or the base turns out to be bad, `out` holds nothing of use. But if `out` is `base` itself,
    it is updated in place only after everything has been checked, and a failure leaves it untouched.
    """
    allocate = allocator_for(framework)
    # A tensor that has been seen through NumPy can never be resized again.
    archive = as_bytes(data.clone() if torch_if_instance(data) else data, "the archive")
    address = address_of(archive)
    result = out
    if out is None:
        name, unpacked, shape = _native.describe_archive(address, archive.size)
        result = new_result(allocate, dtype(name), unpacked, shape)
    view = operand_view(result, "out", written=True)
    earlier = _base_of(base)
    _native.decompress(address, archive.size, view.layout, earlier and earlier.handle)
    mark_written(out)
    return result
