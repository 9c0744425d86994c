"""Hansa's own tensor, for types that NumPy and PyTorch lack."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hansa import _dtype, _native
from hansa._errors import ArgumentError, UnsupportedError
from hansa._layout import read_shape, shape_only
from hansa._torch import torch_if_instance


def as_bytes(buffer: Any, what: str) -> NDArray[np.uint8]:
    """Returns the bytes of a buffer as an array that shares them, and that pins them while it lives."""
    if device := gpu_of(buffer):
        raise UnsupportedError(f"{what} is on the device '{device}', not on the CPU")
    if isinstance(buffer, Tensor):
        buffer = buffer._bytes
    torch = torch_if_instance(buffer)
    try:
        if torch and buffer.is_contiguous():
            buffer = buffer.detach().reshape(-1).view(torch.uint8).numpy()
        if not isinstance(buffer, np.ndarray):
            return np.frombuffer(buffer, np.uint8)
        # The buffer protocol cannot express ml_dtypes' types.
        if buffer.flags.c_contiguous:
            return np.asarray(buffer).reshape(-1).view(np.uint8)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise ArgumentError(f"{what} must be a contiguous bytes-like object: {error}") from None
    raise ArgumentError(f"{what} must be contiguous, and this array is not")


def gpu_bytes(buffer: Any, what: str) -> Any:
    """As as_bytes(), for a buffer on a GPU. Returns a PyTorch tensor."""
    if isinstance(buffer, Tensor):
        return buffer._bytes
    torch = torch_if_instance(buffer)
    if buffer.layout != torch.strided or not buffer.is_contiguous():
        raise ArgumentError(f"{what} must be contiguous, and this tensor is not")
    return buffer.detach().reshape(-1).view(torch.uint8)


class Tensor:
    """A view of any buffer as any type, in row-major order, with sub-byte types packed. Nothing is copied.

    The buffer may be longer than the tensor. If it is a CUDA tensor, this one is on that GPU too.
    """

    __module__ = "hansa"
    __slots__ = ("_bytes", "_dtype", "_shape")

    def __init__(self, buffer: Any, dtype: object, shape: int | Iterable[int]) -> None:
        self._dtype = _dtype.dtype(dtype)
        self._shape = read_shape(shape)
        nbytes = _native.tensor_nbytes(shape_only(self._shape, self._dtype.code))
        held: Any = (gpu_bytes if gpu_of(buffer) else as_bytes)(buffer, "the buffer")
        if len(held) < nbytes:
            raise ArgumentError(
                f"{self._dtype}{list(self._shape)} needs {nbytes} bytes, but the buffer has {len(held)}"
            )
        self._bytes = held[:nbytes]

    @property
    def dtype(self) -> _dtype.DType:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def nbytes(self) -> int:
        return len(self._bytes)

    @property
    def data(self) -> memoryview:
        """The elements' bytes, with no copy made."""
        return as_bytes(self, "the tensor").data

    @property
    def buffer(self) -> Any:
        """The same bytes as a NumPy array of uint8 or, on a GPU, as a PyTorch tensor."""
        return self._bytes

    def tobytes(self) -> bytes:
        """Returns a copy of the elements' bytes."""
        return as_bytes(self._bytes.cpu() if gpu_of(self) else self, "the tensor").tobytes()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """Lets `np.asarray` share the bytes, where NumPy or ml_dtypes has the type and it is not packed."""
        numpy_type = _dtype.numpy_type_of(self._dtype)
        if self._dtype.bits < 8:
            raise UnsupportedError(f"NumPy cannot hold packed {self._dtype}; cast it, with an array as out")
        if numpy_type is None:
            raise UnsupportedError(f"NumPy has no type for {self._dtype}; cast it first")
        array: NDArray[Any] = as_bytes(self, "the tensor").view(numpy_type).reshape(self._shape)
        if copy is False and dtype not in (None, array.dtype):
            raise ArgumentError(f"{self._dtype} cannot become {dtype} without a copy")
        return array.astype(numpy_type if dtype is None else dtype, copy=bool(copy))

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self._bytes, self._dtype.name, self._shape)

    def __repr__(self) -> str:
        place = f", device='{device}'" if (device := gpu_of(self)) else ""
        return f"hansa.Tensor(dtype={self._dtype.name!r}, shape={self._shape}{place})"


def gpu_of(value: object) -> Any:
    """Returns the torch.device of a tensor that is on a GPU, and None for anything else."""
    tensor: Any = value.buffer if isinstance(value, Tensor) else value
    return tensor.device if torch_if_instance(tensor) and tensor.is_cuda else None
