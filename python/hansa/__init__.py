"""Hansa moves tensors between types, layouts and storage."""

from hansa import _native
from hansa._compress import compress, decompress
from hansa._dtype import DType, dtype
from hansa._errors import (
    ArgumentError,
    DataError,
    Error,
    OutOfMemoryError,
    UnsupportedError,
)
from hansa._runtime import get_num_threads, isa, set_num_threads
from hansa._tensor import Tensor

__version__: str = _native.version()

__all__ = [
    "ArgumentError",
    "DType",
    "DataError",
    "Error",
    "OutOfMemoryError",
    "Tensor",
    "UnsupportedError",
    "compress",
    "decompress",
    "dtype",
    "get_num_threads",
    "isa",
    "set_num_threads",
]
