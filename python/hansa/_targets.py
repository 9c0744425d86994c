"""Where a file is written if it has no path: a file object, or a URL."""

import contextlib
import errno
import io
import os
import posixpath
import threading
from typing import Any

from hansa._base import Base
from hansa._errors import ArgumentError, DataError, FileError, MissingFileError, UnsupportedError, deposit
from hansa._files import File, is_file_object, local_path, name_of_object
from hansa._location import Location, StorageOptions
from hansa._model import Model
from hansa._ranges import Halted
from hansa._source import Source
from hansa._urls import Discretion

# An object there comes into being only when its upload is completed.
OBJECT_STORES = ("s3", "gs")


class Target:
    """A caller's file object, which stays open. What a failure leaves in it never passes as an archive."""

    def __init__(self, file: Any, discretion: Discretion, halt: threading.Event) -> None:
        self.name = discretion.name
        self._file, self._discretion, self._halt = file, discretion, halt

    def _write(self, data: bytes) -> None:
        while data:
            size = self._file.write(data)
            # Only a raw file means by None that it took nothing.
            if size == 0 or (size is None and isinstance(self._file, io.RawIOBase)):
                raise FileError(errno.EAGAIN, "the file object's write() takes no more bytes")
            data = data[size:] if isinstance(size, int) else b""

    def note_write(self, data: bytes) -> int:
        """The library calls this on any of its threads. It returns 0 or an errno value."""
        try:
            if self._halt.is_set():
                raise Halted
            self._discretion.run(self._write, data)
        except BaseException as error:
            return deposit(error)
        return 0

    def commit(self) -> None:
        if hasattr(self._file, "flush"):
            self._discretion.run(self._file.flush)

    def discard(self) -> None:
        pass


class _Upload(Target):
    """The name shows the old file until the new one is whole."""

    def __init__(self, location: Location, halt: threading.Event) -> None:
        if location.has_protocol("http"):
            raise UnsupportedError(
                f"{location.discretion.name!r}: a file cannot be written over HTTP; "
                "save it locally, and upload that"
            )
        self._system, self._path = location.system, location.path
        self._staged: str | None = None
        if not location.has_protocol(*OBJECT_STORES):
            name = f".hansa-partial-{os.urandom(6).hex()}"
            self._staged = posixpath.join(posixpath.dirname(self._path), name)
        super().__init__(location.discretion.run(self._open), location.discretion, halt)

    def _open(self) -> Any:
        if self._staged and self._system.isdir(self._path):
            raise FileError(errno.EISDIR, "this is a folder, not a file")
        file = self._system.open(self._staged or self._path, "wb")
        # fsspec's files complete their upload when they are collected, also in a forked child.
        with contextlib.suppress(AttributeError):
            file._unclosable = True
        return file

    def _close(self) -> None:
        with contextlib.suppress(AttributeError):
            self._file._unclosable = False
        self._file.close()

    def _publish(self) -> None:
        self._close()
        if self._staged:
            self._system.mv(self._staged, self._path)

    def commit(self) -> None:
        self._discretion.run(self._publish)

    def discard(self) -> None:
        """The failure that led here is the one to report."""
        with contextlib.suppress(Exception):
            if self._staged:
                self._close()
            else:
                self._file._unclosable = True
                self._file.discard()
        with contextlib.suppress(Exception):
            if self._staged:
                self._system.rm_file(self._staged)


def _check_base_is_elsewhere(location: Location, base: Base) -> None:
    """One object can have many URLs, so this is the library's rule for a base that has no path."""
    try:
        is_delta = Model(Source.at(location)).is_delta
    except MissingFileError:
        return
    except DataError:
        is_delta = False
    if not is_delta or base.is_chain:
        cause = (
            "this file may be where the base is stored, so a delta does not replace it; choose another output"
        )
        raise ArgumentError(f"{location.discretion.name!r}: {cause}")


def place_to_write(file: File | Location, options: StorageOptions | None) -> Any:
    """Returns a path, a location or a file object, and changes nothing."""
    if isinstance(file, Location):
        return file
    if not is_file_object(file, "write"):
        path = local_path(file)
        return Location.of_url(str(file), options) if path is None else path
    if isinstance(file, io.TextIOBase) or (
        isinstance(file, io.IOBase) and (file.closed or not file.writable())
    ):
        raise ArgumentError("the file must be open for writing, in binary mode")
    return file


def name_of_place(place: Any) -> str:
    if isinstance(place, Location):
        return place.discretion.name
    return place if isinstance(place, str) else Discretion(name_of_object(place)).name


def open_target(place: Any, base: Base | None, halt: threading.Event) -> Target | None:
    """A path needs none: the library writes it."""
    if isinstance(place, str):
        return None
    if not isinstance(place, Location):
        return Target(place, Discretion(name_of_object(place)), halt)
    if base and not base.is_on_disk and not place.has_protocol("http"):
        _check_base_is_elsewhere(place, base)
    return _Upload(place, halt)
