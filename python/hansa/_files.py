"""Paths, and errors that name them."""

import contextlib
import os
from collections.abc import Iterator

from hansa._errors import ArgumentError, Error, FileError, at_file

FileName = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def path_of(filename: FileName) -> str:
    try:
        path = os.fsdecode(filename)
    except TypeError:
        raise ArgumentError(f"expected a path, not {type(filename).__name__}") from None
    if "\0" in path:
        raise ArgumentError(f"the path {path!r} holds a NUL")
    return path


def encoded_path(filename: FileName) -> bytes:
    path = path_of(filename)
    try:
        return os.fsencode(path)
    except UnicodeEncodeError:
        raise ArgumentError(f"no file can be called {path!r}") from None


@contextlib.contextmanager
def naming(path: str) -> Iterator[None]:
    """Makes any failure inside one of ours, with the file's name."""
    try:
        yield
    except Error as error:
        raise at_file(error, path) from None
    except OSError as error:
        raise at_file(FileError(error.errno, error.strerror), path) from None
