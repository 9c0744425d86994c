"""Element types."""

import functools
import importlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from hansa import _native
from hansa._brief import shown
from hansa._errors import ArgumentError, UnsupportedError, plain_name, whole_number
from hansa._torch import torch_if_instance


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element type; get one from `hansa.dtype`. It compares equal to its name."""

    __module__ = "hansa"

    name: str
    code: int
    bits: int
    cann_name: str | None
    serial_name: str
    size_code: int

    def nbytes(self, count: int) -> int:
        """Returns the bytes that `count` elements take, with sub-byte types packed."""
        return _native.dtype_nbytes(self.code, whole_number(count, "the count"))

    def __eq__(self, other: object) -> bool:
        return self.name == (other.name if isinstance(other, DType) else other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return dtype, (self.name,)

    def __index__(self) -> int:
        return self.code

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"hansa.dtype({self.name!r})"


@functools.lru_cache(maxsize=256)
def _find(key: str | int) -> DType:
    fields = _native.find_dtype(plain_name(key, "type") if isinstance(key, str) else key)
    if fields is None:
        raise ArgumentError(f"no type has the number {key}")
    return DType(*fields)


def _counterpart(name: str, foreign: object) -> DType:
    """Only an exact name counts: another library's "float" or "string" need not be ours."""
    try:
        found = _find(name)
    except ArgumentError:
        found = None
    # en_dtypes has CANN's names for the narrow floats.
    names = (found.name, (found.cann_name or "").lower() if found.bits <= 8 else "") if found else ()
    if found is None or name not in names or not found.bits:
        raise UnsupportedError(f"Hansa has no type for {shown(foreign)}")
    return found


@functools.lru_cache(maxsize=256)
def dtype_of_elements(foreign: object) -> DType:
    """For a NumPy or PyTorch type. It is cached because NumPy takes microseconds to give a type's name."""
    if torch_if_instance(foreign, "dtype"):
        return _counterpart(str(foreign).removeprefix("torch."), foreign)
    if not (isinstance(foreign, np.dtype) or (isinstance(foreign, type) and issubclass(foreign, np.generic))):
        raise ArgumentError(
            f"{shown(foreign)} is not a type; give a NumPy or PyTorch one, or a name such as 'int64'"
        )
    try:
        numpy_type = np.dtype(foreign)
    except TypeError as error:
        raise ArgumentError(f"{shown(foreign)} is not one type: {error}") from None
    # NumPy 2.2 and earlier choose a member for a family such as np.floating.
    if isinstance(foreign, type) and not issubclass(foreign, numpy_type.type):
        raise ArgumentError(f"{shown(foreign)} is not one type; give one such as {numpy_type}")
    if not numpy_type.isnative:
        raise UnsupportedError(f"{shown(numpy_type)} is big-endian; convert it with astype first")
    return _counterpart(numpy_type.name, numpy_type)


def dtype(name: object) -> DType:
    """Returns the type for a name, for its number, or for a NumPy, ml_dtypes or PyTorch type.

    Names are NumPy's and ml_dtypes' ("bfloat16"), CANN's ("DT_BF16"), safetensors' ("F8_E4M3") or short
    ("fp16"), in any case.
    """
    if isinstance(name, str) or (type(name) is int and 0 <= name < 1 << 31):
        return _find(name)
    if isinstance(name, DType):
        return name
    if isinstance(name, (type, np.dtype)) or torch_if_instance(name, "dtype"):
        return dtype_of_elements(name)
    if isinstance(name, int | np.integer) and not isinstance(name, bool):
        return _find(whole_number(name, "the type's number", bits=32))
    raise ArgumentError(f"{shown(name)} is not a type or the name of one")


# Pickles name this function, so it must be by its public name.
dtype.__module__ = "hansa"

_NUMPY_TYPES = {np.dtype(code).name for code in "?bBhHiIqQefdFD"}


@functools.cache
def numpy_type_of(kind: DType) -> Any:
    """Returns NumPy's or ml_dtypes' type, or None."""
    if kind.name in _NUMPY_TYPES:
        return np.dtype(kind.name)
    try:
        return getattr(importlib.import_module("ml_dtypes"), kind.name, None)
    except ImportError:
        return None


def promote(*dtypes: object) -> DType:
    """Returns the type in which CANN combines two or more types, or the type "undefined" if there is none."""
    if len(dtypes) < 2:
        raise ArgumentError(f"promotion needs two or more types, not {len(dtypes)}")
    return _find(functools.reduce(_native.promote, (dtype(each).code for each in dtypes)))
