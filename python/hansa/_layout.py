"""How a tensor is passed to the extension."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from hansa._errors import whole_number


class Layout(NamedTuple):
    """The fields of a hansa_tensor."""

    address: int
    size: int
    offset: int
    code: int
    unpacked: bool
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None


def shape_only(shape: tuple[int, ...], code: int = 0) -> Layout:
    """For calls that look at no memory."""
    return Layout(0, 0, 0, code, False, shape, None)


def read_shape(shape: int | Iterable[int]) -> tuple[int, ...]:
    is_sequence = isinstance(shape, Iterable) and not (hasattr(shape, "ndim") and shape.ndim == 0)
    lengths: Any = shape if is_sequence else (shape,)
    return tuple(whole_number(length, "a length in the shape") for length in lengths)
