"""Lossless compression of one tensor."""

import os
from typing import Any

from hansa import _native
from hansa._base import Base, Viewed
from hansa._brief import shown
from hansa._calls import chain_of
from hansa._cuda import GpuCall, gpu_named
from hansa._dtype import dtype
from hansa._errors import ArgumentError, UnsupportedError, WrongBaseError, flag
from hansa._results import Allocator, OnGpu, allocator_for, new_result
from hansa._tensor import as_bytes, gpu_bytes, gpu_of
from hansa._torch import torch_if_instance
from hansa._views import address_of, mark_written, operand_view, readable, view_of


def _base_of(base: Any, *saved: Viewed) -> Base | None:
    if base is None:
        return None
    tensor = None
    for each in reversed(chain_of(base)):
        is_archive = isinstance(each, bytes | bytearray | memoryview)
        try:
            tensor = decompress(each, base=tensor) if is_archive else each
        except WrongBaseError:
            if tensor is not None:
                raise
            raise WrongBaseError(
                "this base is itself a delta; name its base after it, as in base=[delta, its_base]"
            ) from None
    earlier = Base({"": tensor}, saved)
    return earlier if earlier.tensors else None


def _refuse_path(given: object, call: str, wanted: str) -> None:
    if isinstance(given, str | os.PathLike):
        raise ArgumentError(f"hansa.{call} takes {wanted}; for a file or a folder, use hansa.{call}_path")


def compress(x: Any, *, best: bool = False, base: Any = None) -> bytearray:
    """Returns an archive of one tensor, which records its type and shape.

    `x` is a NumPy array, a PyTorch tensor, a `Tensor` or anything with `__dlpack__`, with any strides.
    Every bit survives, NaN payloads too. `best` makes floats about a point smaller, and is several times
    slower both ways. A tensor on a GPU is first copied to the CPU.

    `base` is a tensor of the same type and shape, or an archive of one. Only what differs from it is stored,
    and `decompress` needs it again. A base that shares memory with `x` is not used. If it is a delta,
    give a list of it and its bases, from the latest on.
    """
    _refuse_path(x, "compress", "a tensor")
    view = view_of(readable(x) if gpu_of(x) else x)
    earlier = _base_of(base, (x, view))
    return _native.compress(view.layout, flag(best, "best"), earlier and earlier.handle)


def _new_tensor(source: object, allocate: Allocator) -> Any:
    name, unpacked, shape = _native.describe_archive(source)
    return new_result(allocate, dtype(name), unpacked, shape)


def _decompress_on_gpu(data: Any, base: Any, out: Any, gpu: Any) -> Any:
    call = GpuCall(gpu)
    if holder := gpu_of(data):
        archive = gpu_bytes(data, "the archive")
        source = _native.source_of_memory(archive.data_ptr(), len(archive), True, GpuCall(holder).stream)
    else:
        archive = _host_bytes(data)
        source = _native.source_of_memory(address_of(archive), len(archive), False, 0)
    result = _new_tensor(source, OnGpu(gpu)) if out is None else out
    # A failure must leave the base as it was, and `out` may be the base.
    layout = call.dense_layout(result, "out", True, always_copy=out is not None and gpu_of(base) is not None)
    earlier = _base_of(base)
    call.run(_native.cuda_decompress, source, layout, earlier and earlier.handle)
    mark_written(out)
    return result


def _host_bytes(data: Any) -> Any:
    # A tensor that has been seen through NumPy can never be resized again.
    return as_bytes(data.clone() if torch_if_instance(data) else data, "the archive")


def decompress(
    data: Any, *, base: Any = None, out: Any = None, framework: str = "np", device: Any = None
) -> Any:
    """Restores the tensor from a bytes-like archive made by `compress`, and checks every byte.

    The result is a NumPy array for `framework="np"` and a PyTorch tensor for `"pt"`. Where that framework
    lacks the type, or the type is packed, it is a `Tensor`.

    With `out`, which must have the archive's type and shape, the values go there and `out` is returned.
    If the archive or the base turns out to be bad, `out` holds nothing of use. But if `out` is `base` itself,
    it is updated in place, wholly or not at all: any failure leaves it untouched.

    The result is on the device of `out`, or else on `device`, or else where `data` is. On a GPU it is
    PyTorch's, and is decoded there.
    """
    _refuse_path(data, "decompress", "a bytes-like archive")
    allocate = allocator_for(framework)
    gpu = gpu_of(data if out is None else out)
    if out is None and device is not None:
        gpu = None if str(device) == "cpu" else gpu_named(device)
        if gpu is None and str(device) != "cpu":
            raise UnsupportedError(
                f"the device {shown(device)} is neither the CPU nor a GPU that PyTorch can use"
            )
    if gpu is not None:
        return _decompress_on_gpu(data, base, out, gpu)
    archive = _host_bytes(readable(data) if gpu_of(data) else data)
    address = address_of(archive)
    result = out
    if out is None:
        result = _new_tensor(_native.source_of_memory(address, archive.size, False, 0), allocate)
    view = operand_view(result, "out", written=True)
    earlier = _base_of(base)
    # Ctrl-C during the call is raised as soon as that returns.
    mark_written(out)
    _native.decompress(address, archive.size, view.layout, earlier and earlier.handle)
    return result
