"""Turns what stands between square brackets into a range for each axis."""

import operator
from typing import Any

import numpy as np

from hansa._brief import shown
from hansa._errors import IndexingError

# Start, count and step.
Range = tuple[int, int, int]


def _parts(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def is_basic(index: Any) -> bool:
    """Whether it has only integers, slices, an ellipsis and None, and no lists or masks."""
    return all(
        part is None
        or part is ...
        or (isinstance(part, slice | int | np.integer) and not isinstance(part, bool))
        for part in _parts(index)
    )


def _range_of(part: Any, axis: int, length: int) -> Range:
    if not isinstance(part, slice):
        if not -length <= part < length:
            raise IndexingError(
                f"index {shown(int(part))} is out of bounds for axis {axis}, which has the length {length}"
            )
        return operator.index(part) % length, 1, 1
    try:
        indexes = range(length)[part]
    except (TypeError, ValueError) as error:
        raise IndexingError(f"{shown(part)} is invalid: {error}") from None
    return indexes.start, len(indexes), indexes.step if len(indexes) > 1 else 1


def resolve(index: Any, shape: tuple[int, ...]) -> tuple[tuple[Range, ...], tuple[int, ...]]:
    """Returns the ranges of a basic index, and the shape of its result."""
    parts = _parts(index)
    ellipses = sum(part is ... for part in parts)
    left_over = len(shape) - (len(parts) - ellipses - sum(part is None for part in parts))
    if left_over < 0 or ellipses > 1:
        raise IndexingError(f"{shown(index)} has too many indexes for the shape {list(shape)}")
    ranges: list[Range] = []
    result = []
    for given in parts if ellipses else (*parts, ...):
        for part in [slice(None)] * left_over if given is ... else [given]:
            if part is not None:
                ranges.append(_range_of(part, len(ranges), shape[len(ranges)]))
            if part is None or isinstance(part, slice):
                result.append(1 if part is None else ranges[-1][1])
    return tuple(ranges), tuple(result)
