"""The earlier weights that a delta is made against."""

from collections.abc import Mapping
from typing import Any

from hansa import _native
from hansa._calls import Call
from hansa._errors import ArgumentError, encoded_text
from hansa._files import FileName, encoded_path
from hansa._layout import Layout
from hansa._tensor import gpu_of
from hansa._views import View, operand_view, readable, view_of

BaseSource = FileName | Mapping[str, Any]


def _places(tensors: Mapping[str, Any], views: Mapping[str, View]) -> dict[str, Layout]:
    """Where the tensors themselves are. The view of one on a GPU is of its copy."""
    return {
        name: (view_of(tensor, gpu) if (gpu := gpu_of(tensor)) else views[name]).layout
        for name, tensor in tensors.items()
    }


class Base:
    """Keeps alive any memory that its handle borrows."""

    def __init__(self, source: BaseSource) -> None:
        self._views: dict[str, View] = {}
        self._places: dict[str, Layout] = {}
        if isinstance(source, Mapping):
            names = tuple(encoded_text(name, "a tensor's name") for name in source)
            self._views = {
                name: operand_view(readable(tensor), f"the base's {name!r}" if name else "base")
                for name, tensor in source.items()
            }
            self._places = _places(source, self._views)
            self.handle = _native.base_from_tensors(
                names, tuple(view.layout for view in self._views.values())
            )
            return
        self.handle = Call().run(_native.base_from_path, encoded_path(source), stacklevel=5)

    def check_apart_from(self, tensors: Mapping[str, Any], views: Mapping[str, View]) -> None:
        """Refuses to save a delta whose base would then exist nowhere."""
        saved = _places(tensors, views)
        matched = saved.keys() & self._views.keys()
        if matched and all(saved[name] == self._places[name] for name in matched):
            raise ArgumentError(
                "the base is the very tensors that are being saved; clone it before they change"
            )


def base_of(source: "BaseSource | Base | None") -> Base | None:
    return source if source is None or isinstance(source, Base) else Base(source)
