"""The earlier weights that a delta is made against."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from hansa import _native
from hansa._errors import ArgumentError, WrongBaseError, encoded_text
from hansa._files import FileName, naming, path_of
from hansa._layout import Layout
from hansa._model import Model
from hansa._shards import SUFFIX
from hansa._tensor import gpu_of
from hansa._views import View, operand_view, readable, view_of

BaseSource = FileName | Mapping[str, Any]

_WEIGHT_SUFFIXES = (".safetensors", ".sft", ".bin", ".pt", ".pth", ".ckpt", ".npy", ".onnx", ".gguf", SUFFIX)


def _weight_files(folder: str, above: frozenset[str] = frozenset()) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above:
        return
    with naming(folder):
        names = sorted(os.listdir(folder), key=os.fsencode)
    for path in (os.path.join(folder, name) for name in names if not name.startswith(".hansa-partial-")):
        if os.path.isdir(path):
            yield from _weight_files(path, above | {real})
        elif path.lower().endswith(_WEIGHT_SUFFIXES):
            yield path


def _places(tensors: Mapping[str, Any], views: Mapping[str, View]) -> dict[str, Layout]:
    """Where the tensors themselves are. The view of one on a GPU is of its copy."""
    return {
        name: (view_of(tensor, gpu) if (gpu := gpu_of(tensor)) else views[name]).layout
        for name, tensor in tensors.items()
    }


class Base:
    """Keeps alive the files or the memory that its handle borrows."""

    def __init__(self, source: BaseSource) -> None:
        self._models: list[Model] = []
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
        path = path_of(source)
        if os.path.isdir(path):
            # Deltas may be kept beside their base, and are no part of it.
            self._models = [model for model in map(Model, _weight_files(path)) if not model.is_delta]
        else:
            self._models = [Model(path)]
        with naming(path):
            if not self._models:
                raise WrongBaseError("this base holds no weight file or archive; a delta cannot be a base")
            name = os.fsencode(os.path.basename(os.path.abspath(path)))
            self.handle = _native.base_from_models(tuple(model.handle for model in self._models), name)

    def check_apart_from(self, path: str, tensors: Mapping[str, Any], views: Mapping[str, View]) -> None:
        """Refuses to save a delta whose base would then exist nowhere."""
        saved = _places(tensors, views)
        matched = saved.keys() & self._views.keys()
        if matched and all(saved[name] == self._places[name] for name in matched):
            raise ArgumentError(
                "the base is the very tensors that are being saved; clone it before they change"
            )
        if not os.path.isfile(path):
            return
        if any(os.path.samefile(path, model.path) for model in self._models):
            raise ArgumentError("this file belongs to the base, which the delta would need")
        if self._views and os.path.getsize(path) and not Model(path).is_delta:
            raise ArgumentError("this file may be where the base is stored, so a delta does not replace it")


def base_of(source: "BaseSource | Base | None") -> Base | None:
    return source if source is None or isinstance(source, Base) else Base(source)
