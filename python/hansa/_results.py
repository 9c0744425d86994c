"""Allocates results of the kind that the caller asked for."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hansa import _native
from hansa._brief import shown
from hansa._dtype import DType, dtype, dtype_of_elements, numpy_type_of
from hansa._errors import ArgumentError, DeviceError, OutOfMemoryError, UnsupportedError
from hansa._tensor import Tensor, gpu_of
from hansa._torch import import_torch, torch_if_instance

# Gives an empty result with each value in whole bytes, or None if that kind lacks the type.
Allocator = Callable[[DType, tuple[int, ...]], Any]


def new_numpy(kind: DType, shape: tuple[int, ...]) -> Any:
    numpy_type = numpy_type_of(kind)
    return None if numpy_type is None else np.empty(shape, numpy_type)


def _new_torch(kind: DType, shape: tuple[int, ...], device: Any = "cpu") -> Any:
    torch = import_torch()
    torch_type = getattr(torch, kind.name, None)
    # PyTorch's sub-byte types are only placeholders, and its quantized ones need a scale.
    if not isinstance(torch_type, torch.dtype) or kind.bits < 8 or kind.name.startswith("q"):
        return None
    try:
        tensor = torch.empty(shape, dtype=torch_type, device=device)
    except RuntimeError as error:
        if device != "cpu" and not isinstance(error, torch.cuda.OutOfMemoryError):
            raise DeviceError(f"cannot make a tensor on {device}: {error}") from error
        raise MemoryError(str(error)) from error
    if tensor.is_cpu:
        _native.advise_huge_pages(tensor.data_ptr(), tensor.nbytes)
    return tensor


@dataclass(frozen=True)
class OnGpu:
    """The allocator for a GPU."""

    device: Any

    def __call__(self, kind: DType, shape: tuple[int, ...]) -> Any:
        return _new_torch(kind, shape, self.device)


_ALLOCATORS: dict[str, Allocator] = {
    "np": new_numpy,
    "numpy": new_numpy,
    "pt": _new_torch,
    "torch": _new_torch,
    "pytorch": _new_torch,
}


def allocator_for(framework: str) -> Allocator:
    if not isinstance(framework, str) or framework not in _ALLOCATORS:
        raise ArgumentError(f"framework must be 'np' or 'pt', not {shown(framework)}")
    return _ALLOCATORS[framework]


def is_torch_allocator(allocate: Allocator) -> bool:
    return allocate is _new_torch


def allocator_like(x: Any) -> Allocator:
    """For results of the same kind as an input. Those of a DLPack object are NumPy's."""
    if device := gpu_of(x):
        return OnGpu(device)
    if torch_if_instance(x):
        return _new_torch
    if isinstance(x, Tensor):
        return lambda kind, shape: None
    if isinstance(x, np.ndarray):
        # Its own type may come from a package that we do not know, such as en_dtypes.
        own = dtype_of_elements(x.dtype)
        return lambda kind, shape: (
            np.empty(shape, x.dtype) if kind.code == own.code else new_numpy(kind, shape)
        )
    return new_numpy


def new_result(allocate: Allocator, kind: DType, unpacked: bool, shape: tuple[int, ...]) -> Any:
    """Falls back on a Tensor where the type is packed or the framework lacks it."""
    try:
        result = allocate(kind, shape) if unpacked or kind.bits >= 8 else None
        if result is not None:
            return result
        if unpacked:
            raise UnsupportedError(
                f"{kind} values held one to a byte need framework='np' and the ml_dtypes package"
            )
        allocate_bytes = allocate if isinstance(allocate, OnGpu) else new_numpy
        return Tensor(allocate_bytes(dtype("uint8"), (kind.nbytes(math.prod(shape)),)), kind, shape)
    except MemoryError as error:
        place = f" on {allocate.device}" if isinstance(allocate, OnGpu) else ""
        raise OutOfMemoryError(f"out of memory{place} for {kind}{list(shape)}") from error
    except ValueError as error:
        raise UnsupportedError(f"cannot make {kind}{list(shape)}: {error}") from error
