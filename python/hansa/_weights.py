"""Finding and reading the weight files that one call of `from_pretrained` needs."""

import contextlib
import importlib
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from hansa import _native
from hansa._base import Base
from hansa._calls import Call
from hansa._errors import DataError, MissingFileError
from hansa._files import encoded_path, naming
from hansa._hub import SUFFIX, HubOptions, Repository, could_be_repository
from hansa._load import TensorSlice, safe_open
from hansa._open import OriginalFile


class Archive(str):
    """A path that brings its load along, through a library's code and onto its worker threads."""

    path: str
    load: "Load"

    @classmethod
    def of(cls, load: "Load", path: str, shown_as: str | None = None) -> "Archive":
        archive = cls(shown_as or path)
        archive.load, archive.path = load, path
        return archive

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """A model may keep it as its name, and be copied or pickled."""
        return str, (str(self),)

    @property
    def is_safetensors(self) -> bool:
        return self.path.removesuffix(SUFFIX).endswith(".safetensors")

    def under_plain_name(self) -> "Archive":
        """For code that passes over a file unless it has the usual ending."""
        return self.of(self.load, self.path, self.path.removesuffix(SUFFIX))

    def open(self, device: Any = "cpu") -> safe_open:
        with self.load.watching():
            return safe_open(self.path, "pt", device, base=self.load.base)

    def slices(self) -> dict[str, "_WatchedSlice"]:
        with self.open() as file:
            return {name: _WatchedSlice(file.get_slice(name), self.load) for name in file.keys()}  # noqa: SIM118

    def read(self, device: Any = "cpu", weights_only: bool = True) -> Any:
        with self.load.watching():
            if self.is_safetensors:
                with self.open(device) as tensors:
                    return dict(sorted(tensors.get_tensors().items()))
            if not self.path.endswith(SUFFIX):
                return importlib.import_module("torch").load(self.path, device, weights_only=weights_only)
            with OriginalFile(self.path, self.load.base) as file:
                try:
                    return importlib.import_module("torch").load(file, device, weights_only=weights_only)
                finally:
                    # PyTorch hides a failed read behind errors of its own.
                    if file.original.failure:
                        raise file.original.failure


class _WatchedSlice:
    def __init__(self, tensor: TensorSlice, load: "Load") -> None:
        self._tensor, self._load = tensor, load
        self.get_shape, self.get_dtype = tensor.get_shape, tensor.get_dtype

    def __getitem__(self, index: Any) -> Any:
        with self._load.watching():
            return self._tensor[index]


class Weights(NamedTuple):
    files: list[str]
    index_path: str | None

    def shard_metadata(self) -> dict[str, Any] | None:
        """In the form that transformers and diffusers keep."""
        if self.index_path is None:
            return None
        with naming(self.index_path), open(self.index_path, "rb") as file:
            index = json.load(file)
        metadata, places = index.get("metadata"), index["weight_map"]
        return {
            **(metadata if isinstance(metadata, dict) else {}),
            "all_checkpoint_keys": list(places),
            "weight_map": places,
        }


class Load:
    """`failure` is the first fault in weights that are there.

    The libraries catch errors and try something else, such as another file or another class. Whatever they
    make of that, the call must end with the fault.
    """

    def __init__(self, base: Base | None, packs: bool = False) -> None:
        self.base, self.packs = base, packs
        self.failure: Exception | None = None
        self._repositories: dict[tuple[str, HubOptions], Repository] = {}
        self._partial_copies: list[Repository] = []

    @contextlib.contextmanager
    def watching(self, *, but: tuple[type[Exception], ...] = ()) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not isinstance(error, but):
                self.failure = self.failure or error
            raise

    def read_by_us(self, path: Any) -> Any:
        """A plain file too, for a model that is packed. The libraries map it, and keep all that was read."""
        is_plain = isinstance(path, str) and not isinstance(path, Archive)
        return (
            Archive.of(self, path)
            if self.packs and is_plain and path.endswith((".safetensors", ".bin"))
            else path
        )

    def repository(self, name: str, arguments: Mapping[str, Any]) -> Repository:
        key = name, HubOptions.among(arguments)
        if key not in self._repositories:
            self._repositories[key] = Repository(*key)
        return self._repositories[key]

    def lend_folder(self, repository: Repository) -> str:
        """For a library that is to take the snapshot for a local folder. Weights are fetched as it asks."""
        self._partial_copies.append(repository)
        return repository.folder

    def repository_behind(self, folder: str) -> Repository | None:
        return next((each for each in self._partial_copies if each.holds(folder)), None)

    def find(
        self,
        model: Any,
        arguments: Mapping[str, Any],
        *,
        name: object = None,
        variant: str | None = None,
        use_safetensors: bool | None = None,
    ) -> Weights | None:
        """`model` is a folder or a Hub id, and `arguments` has the subfolder and the options for the Hub.

        Returns None for what the library can load by itself: a repository with no archives, or a single file.
        """
        place, subfolder = str(model), arguments.get("subfolder") or ""
        with self.watching(but=(MissingFileError,)):
            if os.path.isdir(place):
                folder = os.path.join(place, subfolder)
                repository = self.repository_behind(folder)
            elif model is not None and could_be_repository(place):
                repository = self.repository(place, arguments)
                folder = os.path.normpath(os.path.join(repository.folder, subfolder))
                if not repository.has_archives_in(folder):
                    return None
            else:
                return None
            if not isinstance(name, str | None) or "\0" in (name or ""):
                raise DataError(
                    f"{folder!r}: the config gives the weights a name that is not a valid file name"
                )
            return self._choose(folder, repository, name, variant, use_safetensors)

    def find_file(self, model: Any, arguments: Mapping[str, Any], *names: str) -> str | None:
        """The first of the names that is there, or None as for `find`."""
        for name in names[:-1]:
            with contextlib.suppress(MissingFileError):
                return self.find_file(model, arguments, name)
        below, last = os.path.split(names[-1])
        subfolder = os.path.join(arguments.get("subfolder") or "", below)
        found = self.find(model, {**arguments, "subfolder": subfolder}, name=last)
        return found.files[0] if found else None

    def _choose(
        self,
        folder: str,
        repository: Repository | None,
        name: str | None,
        variant: str | None,
        use_safetensors: bool | None,
    ) -> Weights:
        while True:
            found = Call().run(
                _native.find_weights,
                encoded_path(folder),
                encoded_path(variant) if variant else None,
                None if name is None else encoded_path(name),
                self.base and self.base.handle,
                use_safetensors is False,
                bool(use_safetensors),
                None
                if repository is None
                else tuple(encoded_path(path.replace(os.sep, "/")) for path in repository.absent),
            )
            paths = [os.fsdecode(path).replace("/", os.sep) for path, _ in found]
            if repository is None or paths[0] not in repository.absent:
                break
            with self.watching():
                repository.fetch(paths)
        index = paths.pop(0) if found[0][1] else None
        return Weights(
            [Archive.of(self, path) if path.endswith(SUFFIX) else path for path in sorted(paths)], index
        )
