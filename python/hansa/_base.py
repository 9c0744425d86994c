"""The earlier weights that a delta is made against."""

import bisect
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from hansa import _native
from hansa._brief import shown
from hansa._calls import Call
from hansa._errors import encoded_text
from hansa._files import FileName, encoded_path
from hansa._tensor import Tensor
from hansa._torch import torch_if_instance
from hansa._views import View, operand_view, readable, view_of

BaseSource = FileName | Mapping[str, Any]

# A tensor as the caller gave it, and the view that the library gets, which may be of a copy.
Viewed = tuple[Any, View]

# A device and an address on it.
_Place = tuple[str, int]


def _extent(tensor: Any, view: View) -> tuple[_Place, _Place]:
    """Where the tensor's own memory starts and ends."""
    held = tensor.buffer if isinstance(tensor, Tensor) else tensor
    if torch_if_instance(held):
        reach = sum((length - 1) * stride for length, stride in zip(held.shape, held.stride(), strict=True))
        device, start, size = str(held.device), held.data_ptr(), (reach + 1) * held.element_size()
    else:
        if isinstance(held, np.ndarray) and not held.dtype.isnative:
            view = view_of(held.view(held.dtype.newbyteorder()))
        device, start, size = "cpu", view.layout.address, view.layout.size
    return (device, start), (device, start + (0 if 0 in view.layout.shape else size))


def _without_hidden_aliases(base: dict[str, Viewed], saved: list[Viewed]) -> dict[str, Viewed]:
    """The library uses no base that shares memory with what is saved, but a copy hides that from it."""
    if not saved or all(view.owner is tensor for tensor, view in (*base.values(), *saved)):
        return base
    extents = sorted(_extent(*each) for each in saved)
    furthest = list(itertools.accumulate((end for _, end in extents), max))

    def is_shared(start: _Place, end: _Place) -> bool:
        earlier = bisect.bisect_left(extents, (end,))
        return earlier > 0 and furthest[earlier - 1] > start

    return {name: each for name, each in base.items() if not is_shared(*_extent(*each))}


class Base:
    """Keeps alive any memory that its handle borrows. `saved` is what a new delta is to hold."""

    def __init__(self, source: BaseSource, saved: Iterable[Viewed] = ()) -> None:
        self.tensors: dict[str, Viewed] = {}
        if not isinstance(source, Mapping):
            self.handle = Call().run(_native.base_from_path, encoded_path(source), stacklevel=5)
            return
        given = {
            name: (tensor, operand_view(readable(tensor), f"the base's {shown(name)}" if name else "base"))
            for name, tensor in source.items()
        }
        self.tensors = _without_hidden_aliases(given, list(saved))
        self.handle = _native.base_from_tensors(
            tuple(encoded_text(name, "a tensor's name") for name in self.tensors),
            tuple(view.layout for _, view in self.tensors.values()),
        )


def base_of(source: "BaseSource | Base | None") -> Base | None:
    return source if source is None or isinstance(source, Base) else Base(source)
