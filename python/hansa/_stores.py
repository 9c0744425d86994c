"""What ranges are fetched from: a file object, or any of fsspec's file systems."""

import errno
import io
import os
import shutil
import tempfile
import threading
import weakref
from typing import Any

from hansa._errors import ArgumentError, FileError
from hansa._location import Location
from hansa._system import read_at

ARCHIVE_MAGIC = b"\x89HANSA\r\n"

# One request each covers the header of a model of some thousand tensors, and the index of a 2.8 GB original.
HEAD_SIZE = 64 << 10
TAIL_SIZE = 128 << 10

REQUESTS_AT_ONCE = 16

# What the file systems call the facts that change with a file's content.
_VERSION_KEYS = ("size", "ETag", "etag", "generation", "md5Hash", "blob_id", "sha", "CRC", "ino", "created")
_TIME_KEYS = ("mtime", "modify", "updated", "LastModified", "last_modified", "modificationTime")

Bytes = bytes | bytearray


def changed() -> FileError:
    return FileError(errno.ESTALE, "it changed while it was being read; open it again")


class Store:
    size: int
    # How many ranges may be fetched ahead, on other threads.
    requests_ahead = 0

    def fetch(self, start: int, end: int) -> Bytes:
        """Returns those bytes of the file as it was when it was opened, or raises."""
        raise NotImplementedError

    def take_fetched(self) -> list[tuple[int, Bytes]]:
        """The ranges that opening it has fetched, each with its start."""
        return []

    def after_fork(self) -> None:
        pass


class SystemFileStore(Store):
    """A file of the operating system. Its position is left alone, since a forked child shares that."""

    def __init__(self, file: Any, *, is_own: bool = False) -> None:
        self._file = file
        if is_own:
            weakref.finalize(self, file.close)
        file.flush()
        self._version = self._present_version()
        self.size = self._version[0]

    def _present_version(self) -> tuple[int, int]:
        facts = os.fstat(self._file.fileno())
        return facts.st_size, facts.st_mtime_ns

    def fetch(self, start: int, end: int) -> Bytes:
        data = read_at(self._file.fileno(), end - start, start)
        if len(data) != end - start or self._present_version() != self._version:
            raise changed()
        return data


class _SeekingStore(Store):
    def __init__(self, file: Any) -> None:
        self._file, self._lock = file, threading.Lock()
        file.seek(0, os.SEEK_END)
        self.size = file.tell()

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def fetch(self, start: int, end: int) -> Bytes:
        parts = []
        with self._lock:
            self._file.seek(start)
            while start < end:
                parts.append(self._file.read(end - start))
                if not parts[-1]:
                    raise changed()
                start += len(parts[-1])
        return b"".join(parts)


def _can_seek(file: Any) -> bool:
    """A stream of fsspec's says that it can, but has no size."""
    claims_to = file.seekable() if hasattr(file, "seekable") else hasattr(file, "seek")
    return bool(claims_to) and getattr(file, "size", 0) is not None


def store_of_file(file: Any) -> Store:
    if isinstance(file, io.TextIOBase) or (hasattr(file, "readable") and not file.readable()):
        raise ArgumentError("the file must be open for reading, in binary mode")
    if not _can_seek(file):
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        shutil.copyfileobj(file, copy, 1 << 20)
        return SystemFileStore(copy, is_own=True)
    # Other classes, such as gzip's, have a descriptor whose bytes are not theirs.
    raw = file.raw if type(file) in (io.BufferedReader, io.BufferedRandom) else file
    return SystemFileStore(file) if type(raw) is io.FileIO else _SeekingStore(file)


class DescribedStore(Store):
    """Such a file system's answers do not say which version they are from, so it is asked after each."""

    def __init__(self, location: Location) -> None:
        self._location = location
        # Only the asynchronous ones are all safe for several threads.
        self.requests_ahead = REQUESTS_AT_ONCE if location.system.async_impl else 0
        self._lock = threading.Lock()
        self._version = self._present_version()
        self.size = self._version["size"]

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def _present_version(self) -> dict[str, Any]:
        system, path = self._location.system, self._location.path
        system.invalidate_cache(path)
        facts = system.info(path)
        if facts["type"] == "directory":
            raise FileError(errno.EISDIR, "this is a folder, not a file")
        if facts.get("size") is None:
            raise FileError(
                errno.ESPIPE,
                "its file system does not tell its size, so it cannot be read in parts; download it first",
            )
        return {key: facts[key] for key in (*_VERSION_KEYS, *_TIME_KEYS) if key in facts}

    def fetch(self, start: int, end: int) -> Bytes:
        with threading.Lock() if self.requests_ahead else self._lock:
            data: bytes = self._location.system.cat_file(self._location.path, start=start, end=end)
            if self._present_version() != self._version:
                raise changed()
        if len(data) != end - start:
            raise FileError(errno.EIO, f"its file system gave {len(data)} bytes for a range of {end - start}")
        return data
