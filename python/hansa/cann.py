"""CANN's vocabulary for describing tensors: formats, sets of types, promotion and small enumerations."""

import enum
import itertools
import types
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hansa import _native
from hansa._brief import shown
from hansa._dtype import DType, dtype, promote
from hansa._errors import ArgumentError, Error, plain_name, whole_number

__all__ = [
    "DEFAULT_DTYPE",
    "DEFAULT_FORMAT",
    "DTYPES",
    "DUMMY_DIM",
    "DUMMY_SHAPE",
    "FORMATS",
    "SHAPE_RANGE_LOWER_LIMIT",
    "STRING_HEAD",
    "TYPE_GROUPS",
    "UNKNOWN_DIM",
    "UNKNOWN_DIM_NUM",
    "UNKNOWN_RANK",
    "UNKNOWN_SHAPE",
    "Device",
    "Format",
    "Implementation",
    "Placement",
    "Promote",
    "ShapeDependence",
    "TypeSet",
    "make_format",
    "tensor_format",
]


@dataclass(frozen=True, eq=False, repr=False)
class Format:
    """A format value; get one from `tensor_format` or `make_format`. A bare one equals its name.

    `name` and `kind` are those of the primary format, or None if it has none. `sub_format` and `c0_field` are
    0 where they are absent, and `c0`, the block length, is then -1.
    """

    code: int
    name: str | None
    kind: str | None
    cann_name: str
    serial_name: str
    primary: int
    sub_format: int
    c0_field: int
    c0: int

    def with_c0_field(self, c0_field: int) -> "Format":
        return make_format(self.primary, self.sub_format, c0_field)

    def __reduce__(self) -> tuple[Any, ...]:
        return tensor_format, (self.code,)

    def __index__(self) -> int:
        return self.code

    def __eq__(self, other: object) -> bool:
        return (
            str(self) == other
            if isinstance(other, str)
            else isinstance(other, Format) and self.code == other.code
        )

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return self.name if self.name and self.code == self.primary else f"{self.code:#x}"

    def __repr__(self) -> str:
        return f"<format {self.name} {self.code:#x}>"


def tensor_format(name: str | int | Format) -> Format:
    """Returns the format for a 32-bit value, or for a name such as "NCHW", "FORMAT_ND" or "FRACTAL_Z:8"."""
    value = (
        _native.find_format(plain_name(name, "format"))
        if isinstance(name, str)
        else whole_number(name, "a format that is not a name")
    )
    if not -(1 << 31) <= value < 1 << 32:
        raise ArgumentError(f"the format {value} does not fit in 32 bits")
    return Format(*_native.describe_format(value))


def make_format(primary: str | int | Format, sub_format: int = 0, c0_field: int = 0) -> Format:
    """Cuts each argument to its field's width. A C0 field of c stands for blocks of 2 ** (c - 1)."""
    fields = tensor_format(primary) if isinstance(primary, str) else primary, sub_format, c0_field
    return tensor_format(
        _native.make_format(*(whole_number(field, "a field", bits=None) for field in fields))
    )


@dataclass(frozen=True, init=False)
class TypeSet:
    """A set made of one type or several. `is_list` says that it describes a list of tensors."""

    dtypes: frozenset[DType]
    is_list: bool

    def __init__(self, dtypes: object, *, is_list: bool = False) -> None:
        members = (
            dtypes if isinstance(dtypes, Iterable) and not isinstance(dtypes, str | np.ndarray) else (dtypes,)
        )
        object.__setattr__(self, "dtypes", frozenset(map(dtype, members)))
        object.__setattr__(self, "is_list", is_list)

    @property
    def mask(self) -> int:
        """Bit k stands for type number k."""
        return sum(1 << member.code for member in self.dtypes)

    def __contains__(self, name: object) -> bool:
        try:
            return dtype(name) in self.dtypes
        except Error:
            return False

    def __iter__(self) -> Iterator[DType]:
        return iter(sorted(self.dtypes, key=lambda member: member.code))

    def __len__(self) -> int:
        return len(self.dtypes)


@dataclass(frozen=True, init=False)
class Promote:
    """The promotion of some inputs or attributes, by their names. None stands for the empty name."""

    names: tuple[str, ...]

    def __init__(self, *names: str | None) -> None:
        if not all(isinstance(name, str | None) for name in names):
            raise ArgumentError("each name must be a string or None, and an argument of its own")
        object.__setattr__(self, "names", tuple(name or "" for name in names))

    def evaluate(self, operands: Mapping[str | None, object]) -> DType | list[DType]:
        """Each name maps to a type, or each to a list of types; those are promoted position by position."""
        if not isinstance(operands, Mapping):
            raise ArgumentError(f"operands must map names to types, and is a {type(operands).__name__}")
        operands = {name or "": value for name, value in operands.items()}
        for name in self.names:
            if name not in operands:
                raise ArgumentError(f"no input or attribute is called {shown(name)}")
        values = [operands[name] for name in self.names]
        lists = [value for value in values if isinstance(value, list | tuple)]
        if 0 < len(lists) < len(values):
            raise ArgumentError("lists of types cannot be promoted with single types")
        if len(lists) < 2:
            return promote(*values)
        if len(set(map(len, lists))) > 1:
            raise ArgumentError(f"lists must be equally long, but have {list(map(len, lists))} types")
        return [promote(*position) for position in zip(*lists, strict=True)]


class ShapeDependence(enum.IntEnum):
    """What an output's shape depends on."""

    INPUT_SHAPES = 1
    CONSTANT_VALUES = 2
    SHAPE_RANGE = 3
    COMPUTATION = 4


class Device(enum.IntEnum):
    NPU = 0
    CPU = 1


class Placement(enum.IntEnum):
    HOST = 0
    DEVICE = 1
    END = 2


class Implementation(enum.IntEnum):
    BUILTIN = 0
    BUILDIN = 0
    TVM = 1
    CUSTOM = 2
    AI_CPU = 3
    CCE = 4
    GELOCAL = 5
    HCCL = 6
    INVALID = 0xFFFFFFFF


def _type_groups() -> Iterator[tuple[str, TypeSet]]:
    for name, mask in map(_native.dtype_group, itertools.count()):
        if name is None:
            return
        yield name, TypeSet(code for code in range(mask.bit_length()) if mask >> code & 1)


UNKNOWN_DIM = -1
UNKNOWN_DIM_NUM = -2
DUMMY_DIM = -3
SHAPE_RANGE_LOWER_LIMIT = 0
UNKNOWN_SHAPE = (UNKNOWN_DIM,)
UNKNOWN_RANK = (UNKNOWN_DIM_NUM,)
DUMMY_SHAPE = (DUMMY_DIM,)

# One element of a string tensor.
STRING_HEAD = np.dtype([("address", "<i8"), ("length", "<i8")])

DTYPES = tuple(dtype(code) for code in range(256) if _native.find_dtype(code))
FORMATS = tuple(map(tensor_format, range(tensor_format("END").code)))
TYPE_GROUPS: Mapping[str, TypeSet] = types.MappingProxyType(dict(_type_groups()))
DEFAULT_FORMAT = tensor_format("RESERVED")
DEFAULT_DTYPE = dtype("undefined")
