"""Paths and other ways to give a file, and errors that name them."""

import contextlib
import errno
import os
from collections.abc import Iterator
from typing import Any, Protocol

from hansa._brief import shown
from hansa._errors import LONGEST_PATH, ArgumentError, Error, FileError, at_file
from hansa._urls import is_url, public_name

FileName = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class _Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class _Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


# A string may also be a URL.
File = FileName | _Readable | _Writable


def is_file_object(file: object, method: str) -> bool:
    """Some kinds of path can read themselves, and some kinds of file say what their path is."""
    return hasattr(file, method) and (not isinstance(file, os.PathLike) or hasattr(file, "seek"))


def name_of_object(file: object) -> str:
    """It may be a URL, with its credentials."""
    names = (getattr(file, each, None) for each in ("name", "url", "path"))
    return next((name for name in names if isinstance(name, str)), f"<{type(file).__name__}>")


def local_path(file: Any) -> str | None:
    """Returns None for a URL of anything but a local file."""
    if not is_url(file):
        return path_of(file)
    scheme, _, path = file.partition("://")
    return path_of(path) if scheme in ("file", "local") else None


def path_of(filename: FileName) -> str:
    if is_url(filename):
        raise ArgumentError(f"this call needs a local path, and {public_name(filename)!r} is a URL")
    try:
        given = os.fspath(filename)
    except TypeError:
        raise ArgumentError(f"expected a path, not {type(filename).__name__}") from None
    path = os.fsdecode(given[: LONGEST_PATH + 1])
    if "\0" in path:
        advice = "; give a file's name, not its content" if isinstance(given, bytes) else ""
        raise ArgumentError(f"the path {shown(given)} holds a NUL{advice}")
    if len(given) > LONGEST_PATH:
        raise FileError(errno.ENAMETOOLONG, f"{os.strerror(errno.ENAMETOOLONG)}: {shown(given)}")
    return path


def encoded_path(filename: FileName) -> bytes:
    path = path_of(filename)
    try:
        return os.fsencode(path)
    except UnicodeEncodeError:
        raise ArgumentError(f"no file can be called {shown(path)}") from None


@contextlib.contextmanager
def naming(path: str) -> Iterator[None]:
    """Makes any failure inside one of ours, with the file's name."""
    try:
        yield
    except Error as error:
        raise at_file(error, path) from None
    except OSError as error:
        raise at_file(FileError(error.errno, error.strerror), path) from None
