"""Describes arrays of every kind to the C library, without copying them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hansa import _native
from hansa._dtype import DType, dtype, dtype_of_elements
from hansa._errors import ArgumentError, Error, UnsupportedError
from hansa._layout import Layout
from hansa._tensor import Tensor, gpu_of
from hansa._torch import torch_if_instance


class View(NamedTuple):
    """A layout is valid for as long as its view lives."""

    layout: Layout
    dtype: DType
    writable: bool
    owner: object


# Makes a NamedTuple in a third of the time that its constructor takes, which shows in a short call.
_new_tuple = tuple.__new__


def address_of(array: NDArray[Any]) -> int:
    return _view_numpy(array).layout.address


def _spanning(
    first: int, kind: DType, unpacked: bool, shape: tuple[int, ...], strides: tuple[int, ...] | None
) -> Layout:
    """Lays a view out over just the memory that it spans. `first` is the address of element (0, 0, ...)."""
    layout = Layout(first, 0, 0, kind.code, unpacked, shape, None)
    if strides is None or 0 in shape:
        return layout._replace(size=_native.tensor_nbytes(layout))
    bits = 8 if unpacked else kind.bits
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    span = sum(abs(reach) for reach in reaches) + 1
    return layout._replace(
        address=first - before * bits // 8, size=(span * bits + 7) // 8, offset=before, strides=strides
    )


def _view_numpy(array: NDArray[Any]) -> View:
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise UnsupportedError("a masked array would lose its mask; pass its data and its mask separately")
    kind = dtype_of_elements(array.dtype)
    fields, writable = _native.describe_array(array.__array_struct__, kind.code, kind.bits < 8)
    return _new_tuple(View, (_new_tuple(Layout, fields), kind, writable, array))


def _view_torch_pairs(tensor: Any, torch: Any, gpu: Any) -> View:
    """Each element of float4_e2m1fn_x2 is two neighbours along the last axis."""
    pairs = _view_torch(torch.atleast_1d(tensor.detach().view(torch.uint8)), torch, gpu)
    kind, (*_, offset, _, _, shape, strides) = dtype("float4_e2m1fn"), pairs.layout
    assert strides is not None
    if shape[-1] > 1 and strides[-1] != 1:
        raise UnsupportedError("a float4_e2m1fn_x2 tensor must have no gaps along its last axis")
    doubled = (*(2 * stride for stride in strides[:-1]), 1)
    layout = pairs.layout._replace(
        offset=2 * offset, code=kind.code, shape=(*shape[:-1], 2 * shape[-1]), strides=doubled
    )
    return pairs._replace(layout=layout, dtype=kind)


def _view_torch(tensor: Any, torch: Any, gpu: Any = None) -> View:
    if type(tensor) is not torch.Tensor and torch.nn.parameter.is_lazy(tensor):
        raise ArgumentError("the tensor is not initialized yet; run its lazy module once first")
    if gpu is None and not tensor.is_cpu:
        raise UnsupportedError(f"the tensor is on the device '{tensor.device}', not on the CPU")
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        raise UnsupportedError(
            "sparse, quantized and nested PyTorch tensors are not supported; give a dense one"
        )
    if tensor.dtype is getattr(torch, "float4_e2m1fn_x2", None):
        return _view_torch_pairs(tensor, torch, gpu)
    kind = dtype_of_elements(tensor.dtype)
    # A lazy conjugate or negation is not yet in the tensor's memory.
    lazy = tensor.is_conj() or tensor.is_neg()
    if lazy:
        tensor = tensor.detach().resolve_conj().resolve_neg()
    try:
        storage = tensor.untyped_storage()
        address, size = storage.data_ptr(), storage.nbytes()
    except RuntimeError as error:
        raise UnsupportedError(f"this {type(tensor).__name__} has no memory of its own: {error}") from None
    shape, strides = tuple(tensor.shape), tensor.stride()
    fields = address, size, tensor.storage_offset(), kind.code, kind.bits < 8, shape, strides
    return _new_tuple(View, (_new_tuple(Layout, fields), kind, not lazy, tensor))


_DLPACK_CPU_DEVICES = (1, 3, 11)  # plain memory, and memory pinned for CUDA or ROCm
_DLPACK_READ_ONLY, _DLPACK_COPIED, _DLPACK_PADDED = 1, 2, 4
_DLPACK_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_DLPACK_TYPES = {
    6: "bool",
    7: "float8_e3m4",
    8: "float8_e4m3",
    9: "float8_e4m3b11fnuz",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
    15: "float6_e2m3fn",
    16: "float6_e3m2fn",
    17: "float4_e2m1fn",
}


def _export_dlpack(producer: Any) -> object:
    try:
        return producer.__dlpack__(max_version=(1, 1))
    except TypeError:
        # The protocol's way of finding out that a producer predates versions.
        return producer.__dlpack__()


def _view_dlpack(producer: Any) -> View:
    try:
        capsule = _export_dlpack(producer)
        address, device, (code, bits, lanes), shape, strides, flags = _native.describe_dlpack(capsule)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise UnsupportedError(f"this {type(producer).__name__} cannot be shared: {error}") from error
    if device not in _DLPACK_CPU_DEVICES:
        raise UnsupportedError(f"the tensor is on DLPack device type {device}, not on the CPU")
    name = f"{_DLPACK_FAMILIES[code]}{bits}" if code in _DLPACK_FAMILIES else _DLPACK_TYPES.get(code)
    kind = dtype(name) if name and lanes == 1 else None
    if kind is None or kind.bits != bits:
        raise UnsupportedError(f"Hansa has no type for DLPack's code {code}, {bits} bits, {lanes} lanes")
    layout = _spanning(address, kind, bits < 8 and bool(flags & _DLPACK_PADDED), shape, strides)
    return View(layout, kind, not flags & (_DLPACK_READ_ONLY | _DLPACK_COPIED), capsule)


def is_array(x: object) -> bool:
    return isinstance(x, Tensor | np.ndarray | np.generic) or hasattr(x, "__dlpack__")


def _view_on_gpu(x: Any, gpu: Any) -> View:
    if gpu_of(x) != gpu:
        raise ArgumentError(f"it must be on {gpu}, as the other operands are")
    if not isinstance(x, Tensor):
        return _view_torch(x, torch_if_instance(x), gpu)
    return View(
        Layout(x.buffer.data_ptr(), x.nbytes, 0, x.dtype.code, False, x.shape, None), x.dtype, True, x
    )


def view_of(x: Any, gpu: Any = None) -> View:
    """`x` must be on the CPU, or on `gpu` if that is given."""
    if gpu is not None:
        return _view_on_gpu(x, gpu)
    if isinstance(x, np.ndarray):
        return _view_numpy(x)
    if isinstance(x, Tensor):
        if not isinstance(x._bytes, np.ndarray):
            raise UnsupportedError(f"the tensor is on the device '{gpu_of(x)}', not on the CPU")
        fields, writable = _native.describe_array(x._bytes.__array_struct__, x._dtype.code, False)
        return _new_tuple(View, (_new_tuple(Layout, (*fields[:5], x._shape, None)), x._dtype, writable, x))
    if isinstance(x, np.generic):
        return _view_numpy(np.asarray(x))._replace(writable=False)
    if torch := torch_if_instance(x):
        return _view_torch(x, torch)
    if hasattr(x, "__dlpack__"):
        return _view_dlpack(x)
    raise ArgumentError(
        f"expected an array, a tensor or an object with __dlpack__, not {type(x).__name__}; "
        "hansa.Tensor(buffer, dtype, shape) gives a type to plain bytes"
    )


def operand_view(value: Any, name: str, written: bool = False, gpu: Any = None) -> View:
    """As view_of(), with the operand's name in any error."""
    try:
        view = view_of(value, gpu)
    except Error as error:
        raise type(error)(f"{name}: {error}") from None
    if written and not view.writable:
        raise ArgumentError(f"{name} is read-only")
    return view


def mark_written(out: Any) -> None:
    """Tells autograd about a write that went past PyTorch, so that it refuses to use stale saved values."""
    torch = None if out is None or isinstance(out, np.ndarray) else torch_if_instance(out)
    if torch and not out.is_inference():
        torch.autograd.graph.increment_version(out)


def readable(tensor: Any) -> Any:
    """Copies a tensor that is on a device or has the other byte order."""
    if isinstance(tensor, np.ndarray) and not tensor.dtype.isnative:
        return tensor.astype(tensor.dtype.newbyteorder())
    if isinstance(tensor, Tensor) and gpu_of(tensor):
        return Tensor(tensor.buffer.cpu(), tensor.dtype, tensor.shape)
    return tensor.cpu() if torch_if_instance(tensor) and not (tensor.is_cpu or tensor.is_meta) else tensor
