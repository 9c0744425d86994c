"""`hansa::` for fsspec: a file system that shows the archives of another as their originals.

Installing Hansa registers it, and so does importing this module.
"""

import builtins
import io
import sys
from collections.abc import Callable
from typing import Any

import fsspec
from fsspec.implementations.chained import ChainedFileSystem

from hansa._base import Base, BaseSource, base_of
from hansa._brief import shown
from hansa._errors import ArgumentError, MissingFileError, flag
from hansa._files import naming
from hansa._location import Location
from hansa._open import OriginalFile, PlainRanges
from hansa._source import Source
from hansa._stores import ARCHIVE_MAGIC
from hansa._writer import CompressingFile

__all__ = ["HansaFileSystem"]

_SUFFIX = ".hansa"
_OWN_PREFIX = ".hansa-"


class _ClosedByFsspec(CompressingFile):
    """fsspec's contexts call `close` even if their block raises, which must not complete the file."""

    def __init__(self, place: Any, base: Base | None, best: bool) -> None:
        super().__init__(place, base, best)
        self._known_exception = sys.exc_info()[1]

    def write(self, data: Any, /) -> int:
        self._known_exception = sys.exc_info()[1]
        return super().write(data)

    def close(self) -> None:
        if sys.exc_info()[1] in (None, self._known_exception):
            super().close()
        else:
            self.discard()


class HansaFileSystem(ChainedFileSystem):
    """Reads an archive as its original, and any other file as it is. What is written is compressed.

    NAME.hansa is listed as NAME, and opens under both names. `base` and `best` are as in `hansa.open`. The
    files are those of `fs`, or else of the file system that `target_protocol` and `target_options` make.
    """

    protocol = "hansa"
    # A base may be tensors, which have no token.
    cachable = False

    def __init__(
        self,
        fs: Any = None,
        target_protocol: str | None = None,
        target_options: dict[str, Any] | None = None,
        fo: str | None = None,
        *,
        base: BaseSource | None = None,
        best: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        target = fs or fsspec.filesystem(target_protocol or "file", **(target_options or {}))
        self._root = Location.within(target, fo or "")
        self._base, self._best = base, flag(best, "best")

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        """The rest is the other file system's to interpret."""
        if isinstance(path, list):
            return [cls._strip_protocol(each) for each in path]
        return fsspec.utils.stringify_path(path).removeprefix("hansa::").removeprefix("hansa://")

    def _locate(self, path: str) -> Location:
        target = self._root.system
        return Location.within(target, target._strip_protocol(self._strip_protocol(path)))

    def _under_either_name(self, path: str, action: Callable[[Location], Any]) -> Any:
        location = self._locate(path)
        try:
            return action(location)
        except MissingFileError as error:
            missing = error
        try:
            return action(location.with_suffix(_SUFFIX))
        except MissingFileError:
            raise missing from None

    def _open_stored(self, location: Location) -> tuple[Source, io.BufferedReader | None]:
        """Gives the file itself too, unless it is an archive."""
        if location.has_protocol("file"):
            source = Source.of(location.path)
            with naming(location.path):
                stored = builtins.open(location.path, "rb")  # noqa: SIM115
        else:
            source = Source.at(location)
            stored = io.BufferedReader(PlainRanges(source))
        if stored.read(len(ARCHIVE_MAGIC)) != ARCHIVE_MAGIC:
            stored.seek(0)
            return source, stored
        stored.close()
        return source, None

    def _opened_base(self, location: Location) -> Base | None:
        return base_of(self._base, location.discretion.name, location.system.storage_options)

    def _open_to_read(self, location: Location) -> io.BufferedReader:
        source, plain = self._open_stored(location)
        file = plain or OriginalFile(source, self._opened_base(location))
        vars(file)["size"] = file.seek(0, io.SEEK_END)
        file.seek(0)
        return file

    def _open(self, path: str, mode: str = "rb", autocommit: bool = True, **_: Any) -> Any:
        if mode == "rb":
            return self._under_either_name(path, self._open_to_read)
        if mode != "wb" or not autocommit:
            raise ArgumentError(f"mode must be 'rb' or, outside a transaction, 'wb'; not {shown(mode)}")
        location = self._locate(path)
        place = location.path if location.has_protocol("file") else location
        return _ClosedByFsspec(place, self._opened_base(location), self._best)

    def _describe(self, location: Location) -> dict[str, Any]:
        facts = location.discretion.run(location.system.info, location.path)
        if facts["type"] == "directory":
            return {"type": "directory", "size": 0}
        source, plain = self._open_stored(location)
        if plain:
            with plain:
                return {"type": "file", "size": plain.seek(0, io.SEEK_END)}
        return {"type": "file", "size": source.original_size()}

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        """The size is the original's."""
        return {"name": self._locate(path).path, **self._under_either_name(path, self._describe)}

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        """With `detail`, each archive is opened for its original's size."""

        def listing(location: Location) -> Any:
            return location.discretion.run(lambda: location.system.ls(location.path, detail=True))

        stored = {each["name"]: each for each in self._under_either_name(path, listing)}
        found = []
        for name, facts in sorted(stored.items()):
            if name.rpartition("/")[2].startswith(_OWN_PREFIX):
                continue
            is_archive = facts["type"] != "directory" and name.endswith(_SUFFIX)
            original = name.removesuffix(_SUFFIX)
            shown_name = original if is_archive and original not in stored else name
            size = self.info(name)["size"] if is_archive and detail else facts.get("size")
            found.append({"name": shown_name, "type": facts["type"], "size": size})
        return found if detail else [each["name"] for each in found]

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        location = self._locate(path)
        location.discretion.run(lambda: location.system.makedirs(location.path, exist_ok=exist_ok))


fsspec.register_implementation("hansa", HansaFileSystem, clobber=True)
