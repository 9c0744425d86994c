"""Allocates results of the kind that the caller asked for."""

import importlib
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from hansa import _native
from hansa._dtype import DType, dtype_of_elements, numpy_type_of
from hansa._errors import ArgumentError, OutOfMemoryError, UnsupportedError
from hansa._tensor import Tensor
from hansa._torch import torch_if_instance

# Gives an empty result with each value in whole bytes, or None if that kind lacks the type.
Allocator = Callable[[DType, tuple[int, ...]], Any]


def new_numpy(kind: DType, shape: tuple[int, ...]) -> Any:
    numpy_type = numpy_type_of(kind)
    return None if numpy_type is None else np.empty(shape, numpy_type)


def _new_torch(kind: DType, shape: tuple[int, ...]) -> Any:
    try:
        torch = sys.modules.get("torch") or importlib.import_module("torch")
    except ImportError as error:
        raise UnsupportedError(f"PyTorch cannot be imported: {error}") from error
    torch_type = getattr(torch, kind.name, None)
    # PyTorch's sub-byte types are only placeholders, and its quantized ones need a scale.
    if not isinstance(torch_type, torch.dtype) or kind.bits < 8 or kind.name.startswith("q"):
        return None
    try:
        tensor = torch.empty(shape, dtype=torch_type, device="cpu")
    except RuntimeError as error:
        raise MemoryError(str(error)) from error
    _native.advise_huge_pages(tensor.data_ptr(), tensor.nbytes)
    return tensor


_ALLOCATORS: dict[str, Allocator] = {
    "np": new_numpy,
    "numpy": new_numpy,
    "pt": _new_torch,
    "torch": _new_torch,
    "pytorch": _new_torch,
}


def allocator_for(framework: str) -> Allocator:
    if not isinstance(framework, str) or framework not in _ALLOCATORS:
        raise ArgumentError(f"framework must be 'np' or 'pt', not {framework!r}")
    return _ALLOCATORS[framework]


def is_torch_allocator(allocate: Allocator) -> bool:
    return allocate is _new_torch


def allocator_like(x: Any) -> Allocator:
    """For results of the same kind as an input. Those of a DLPack object are NumPy's."""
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
        return Tensor(np.empty(kind.nbytes(math.prod(shape)), np.uint8), kind, shape)
    except MemoryError as error:
        raise OutOfMemoryError(f"out of memory for {kind}{list(shape)}") from error
    except ValueError as error:
        raise UnsupportedError(f"cannot make {kind}{list(shape)}: {error}") from error
