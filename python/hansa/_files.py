"""Paths, and errors that name them."""

import contextlib
import errno
import os
from collections.abc import Iterator

from hansa._brief import shown
from hansa._errors import LONGEST_PATH, ArgumentError, Error, FileError, at_file

FileName = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def path_of(filename: FileName) -> str:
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
