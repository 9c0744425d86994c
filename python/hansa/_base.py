"""The earlier weights that a delta is made against."""

import bisect
import errno
import itertools
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hansa import _native
from hansa._brief import shown
from hansa._calls import Call, chain_of
from hansa._errors import ArgumentError, FileError, encoded_text
from hansa._files import File, encoded_path, is_file_object, local_path, name_of_object, naming
from hansa._location import Location, StorageOptions, options_for_base
from hansa._model import Model
from hansa._source import Reader, Source
from hansa._tensor import Tensor
from hansa._torch import torch_if_instance
from hansa._urls import is_url, public_name
from hansa._views import View, operand_view, readable, view_of

BaseSource = File | Mapping[str, Any] | Sequence[File]

_WEIGHT_SUFFIXES = (".hansa", ".safetensors", ".sft", ".gguf", ".bin", ".pt", ".pth", ".npy", ".npz", ".onnx")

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


def _overlap_test(spans: list[tuple[_Place, _Place]]) -> Callable[[_Place, _Place], bool]:
    extents = sorted(spans)
    furthest = list(itertools.accumulate((end for _, end in extents), max))

    def overlaps(start: _Place, end: _Place) -> bool:
        earlier = bisect.bisect_left(extents, (end,))
        return earlier > 0 and furthest[earlier - 1] > start

    return overlaps


def _without_hidden_aliases(base: dict[str, Viewed], saved: list[Viewed]) -> dict[str, Viewed]:
    """The library uses no base that shares memory with what is saved, but a copy hides that from it."""
    if not saved or all(view.owner is tensor for tensor, view in (*base.values(), *saved)):
        return base
    is_shared = _overlap_test([_extent(*each) for each in saved])
    return {name: each for name, each in base.items() if not is_shared(*_extent(*each))}


def _remote_models(location: Location, takes_deltas: bool) -> list[Model]:
    """A folder's files are chosen by name, since a look at each would cost requests."""
    try:
        return [Model(Source.at(location))]
    except FileError as error:
        may_be_folder = error.errno in (errno.ENOENT, errno.EISDIR) and not location.has_protocol("http")
        paths = location.discretion.run(location.system.find, location.path) if may_be_folder else []
        names = [path.removeprefix(location.path.rstrip("/") + "/") for path in paths]
        files = [location.inside(name) for name in sorted(names) if name.lower().endswith(_WEIGHT_SUFFIXES)]
        if not files:
            raise
    return [
        model for model in (Model(Source.at(file)) for file in files) if takes_deltas or not model.is_delta
    ]


class Base:
    """Keeps alive any memory that its handle borrows. `saved` is what a new delta is to hold."""

    is_chain = False

    def __init__(
        self, source: BaseSource, saved: Iterable[Viewed] = (), options: StorageOptions | None = None
    ) -> None:
        self.tensors: dict[str, Viewed] = {}
        self.readers: tuple[Reader, ...] = ()
        self.is_on_disk = False
        if isinstance(source, Mapping):
            self._hold_tensors(source, list(saved))
            return
        first, *rest = chain = chain_of(source)
        if any(isinstance(each, Mapping) for each in chain):
            raise ArgumentError("a list of bases must hold only paths, URLs and file objects")
        paths = [None if is_file_object(each, "read") else local_path(each) for each in chain]
        if None not in paths:
            self.handle = Call([path or "" for path in paths]).run(_native.base_from_path, stacklevel=5)
            self.is_on_disk = True
            return
        shared = options_for_base(first, rest[0], options) if rest and is_url(first) else None
        earlier = Base(rest, (), shared) if rest else None
        if is_file_object(first, "read") or paths[0] is not None:
            self._hold_models([Model(Source.of(first))], paths[0] or name_of_object(first), earlier)
        else:
            location = Location.of_url(str(first), options)
            self._hold_models(_remote_models(location, bool(rest)), str(first), earlier)

    def _hold_tensors(self, source: Mapping[str, Any], saved: list[Viewed]) -> None:
        given = {
            name: (tensor, operand_view(readable(tensor), f"the base's {shown(name)}" if name else "base"))
            for name, tensor in source.items()
        }
        self.tensors = _without_hidden_aliases(given, saved)
        self.handle = _native.base_from_tensors(
            tuple(encoded_text(name, "a tensor's name") for name in self.tensors),
            tuple(view.layout for _, view in self.tensors.values()),
        )

    def _hold_models(self, models: list[Model], url: str, earlier: "Base | None") -> None:
        self._models, self.is_chain = models, earlier is not None
        for model in models if earlier else ():
            model.set_base(earlier)
        self.readers = tuple(reader for model in models for reader in model.readers)
        name = public_name(url)
        last_name = name.rstrip("/").rpartition("/")[2].encode(errors="replace")
        with naming(name):
            self.handle = _native.base_from_models(tuple(model.handle for model in models), last_name)


class LinkingBase(Base):
    """A checkpoint that deltas in `folder` reach through hard links, so that they are read without a base."""

    def __init__(self, earlier: str, folder: str, chain: int) -> None:
        self.tensors, self.readers, self.is_on_disk = {}, (), True
        self.handle = Call().run(_native.base_to_link, encoded_path(earlier), encoded_path(folder), chain)


def base_of(
    source: "BaseSource | Base | None",
    file: object = None,
    options: StorageOptions | None = None,
    saved: Iterable[Viewed] = (),
) -> Base | None:
    """`options` are those that were given with `file`."""
    if source is None or isinstance(source, Base):
        return source
    return Base(source, saved, options_for_base(file, chain_of(source)[0], options))


class AliasWatch:
    """For a delta that is written in pieces: finds the base's tensors that are themselves being saved."""

    def __init__(self, base: Base) -> None:
        self._base = base
        self._spans: list[tuple[_Place, _Place]] = []
        self._meets_base = _overlap_test([_extent(*each) for each in base.tensors.values()])

    def note_piece(self, address: int, size: int) -> None:
        span = ("cpu", address), ("cpu", address + size)
        if self._meets_base(*span):
            self._spans.append(span)

    def safe_base(self) -> Base:
        if not self._spans:
            return self._base
        warnings.warn(
            "the base shares its memory with what is being saved, which is therefore stored whole;"
            " a base must be a copy of the earlier weights",
            stacklevel=5,
        )
        is_saved = _overlap_test(self._spans)
        return Base(
            {name: each[0] for name, each in self._base.tensors.items() if not is_saved(*_extent(*each))}
        )
