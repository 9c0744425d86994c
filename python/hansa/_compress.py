"""Lossless compression of one tensor."""

from typing import Any

from hansa import _native
from hansa._dtype import dtype
from hansa._results import allocator_for, new_result
from hansa._tensor import as_bytes
from hansa._torch import torch_if_instance
from hansa._views import address_of, mark_written, operand_view, view_of


def compress(x: Any) -> bytearray:
    """Returns an archive of one tensor, which records its type and shape.

    `x` is a NumPy array, a CPU PyTorch tensor, a `Tensor` or anything with `__dlpack__`, with any strides.
    Every bit survives, NaN payloads too.
    """
    view = view_of(x)
    return _native.compress(view.layout)


def decompress(data: Any, *, out: Any = None, framework: str = "np") -> Any:
    """Restores the tensor from a bytes-like archive made by `compress`, and checks every byte.

    The result is a NumPy array for `framework="np"` and a PyTorch tensor for `"pt"`. Where that framework
    lacks the type, or the type is packed, it is a `Tensor`.

    With `out`, which must have the archive's type and shape, the values go there and `out` is returned.
    If the archive turns out to be damaged, `out` holds nothing of use.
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
    _native.decompress(address, archive.size, view.layout)
    mark_written(out)
    return result
