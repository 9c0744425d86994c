"""A flat folder of files that appear whole, on a disk or in one of fsspec's file systems."""

import contextlib
import os
import posixpath
from pathlib import Path

from hansa._errors import MissingFileError, UnsupportedError
from hansa._files import FileName, local_path, naming
from hansa._location import Location, StorageOptions
from hansa._targets import OBJECT_STORES

UNFINISHED = ".partial"


class LocalShelf:
    def __init__(self, path: str) -> None:
        self.name, self._path = path, Path(path).absolute()
        self.identity = os.path.realpath(path)

    def name_of(self, file: str) -> str:
        return os.path.join(self.name, file)

    def files(self) -> list[str]:
        with contextlib.suppress(MissingFileError), naming(self.name):
            return os.listdir(self._path)
        return []

    def read(self, file: str) -> bytes:
        with naming(self.name_of(file)):
            return (self._path / file).read_bytes()

    def write(self, file: str, data: bytes) -> None:
        """It is not synced: a crash ends the run anyway, and a torn file fails its checksum."""
        staged = self._path / (file + UNFINISHED)
        with naming(self.name_of(file)):
            self._path.mkdir(parents=True, exist_ok=True)
            try:
                staged.unlink(missing_ok=True)
                with staged.open("xb") as out:
                    out.write(data)
                staged.replace(self._path / file)
            finally:
                staged.unlink(missing_ok=True)

    def remove(self, file: str) -> None:
        with naming(self.name_of(file)):
            (self._path / file).unlink(missing_ok=True)


class RemoteShelf:
    def __init__(self, location: Location) -> None:
        self.name, self._location = location.discretion.name, location
        self.identity = self.name.rstrip("/")

    def name_of(self, file: str) -> str:
        return self._location.inside(file).discretion.name

    def _list(self) -> list[str]:
        system, path = self._location.system, self._location.path
        system.invalidate_cache(path)
        return [posixpath.basename(each) for each in system.ls(path, detail=False)]

    def files(self) -> list[str]:
        with contextlib.suppress(MissingFileError):
            return self._location.discretion.run(self._list)
        return []

    def read(self, file: str) -> bytes:
        place = self._location.inside(file)
        return bytes(place.discretion.run(place.system.cat_file, place.path))

    def _write(self, place: Location, data: bytes) -> None:
        is_atomic = place.has_protocol(*OBJECT_STORES)
        if not is_atomic:
            place.system.makedirs(self._location.path, exist_ok=True)
        path = place.path if is_atomic else place.path + UNFINISHED
        place.system.pipe_file(path, data)
        if not is_atomic:
            place.system.mv(path, place.path)

    def write(self, file: str, data: bytes) -> None:
        if self._location.has_protocol("http"):
            raise UnsupportedError(f"{self.name!r}: a file cannot be written over HTTP")
        place = self._location.inside(file)
        place.discretion.run(self._write, place, data)

    def remove(self, file: str) -> None:
        place = self._location.inside(file)
        with contextlib.suppress(MissingFileError):
            place.discretion.run(place.system.rm_file, place.path)


Shelf = LocalShelf | RemoteShelf


def shelf_at(place: FileName, options: StorageOptions | None) -> Shelf:
    path = local_path(place)
    return RemoteShelf(Location.of_url(str(place), options)) if path is None else LocalShelf(path)
