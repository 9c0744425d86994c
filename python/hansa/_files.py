"""Opening and replacing files, with errors that name them."""

import contextlib
import os
import secrets
import stat
from collections.abc import Iterator

from hansa._errors import ArgumentError, Error, FileError, MissingFileError

FileName = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def path_of(filename: FileName) -> str:
    try:
        path = os.fsdecode(filename)
    except TypeError:
        raise ArgumentError(f"expected a path, not {type(filename).__name__}") from None
    if "\0" in path:
        raise ArgumentError(f"the path {path!r} holds a NUL")
    return path


@contextlib.contextmanager
def naming(path: str) -> Iterator[None]:
    """Makes any failure inside one of ours, with the file's name."""
    try:
        yield
    except Error as error:
        if isinstance(error, FileError) and error.errno and not error.filename:
            raise FileError(error.errno, error.strerror, path) from None
        raise type(error)(f"{path!r}: {error}") from None
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        raise kind(error.errno, error.strerror, path) from None


def sync_folder(folder: str) -> None:
    descriptor = os.open(folder or ".", os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def replacing(path: str, durable: bool) -> Iterator[int]:
    """Gives a descriptor for a file that takes this name only once it is whole.

    Where it replaces another, it reaches the disk first, so that a power cut leaves one of the two. A device
    or a pipe is written as it is.
    """
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    if old and not stat.S_ISREG(old.st_mode):
        with open(path, "wb", buffering=0) as file:
            yield file.fileno()
        return
    partial = os.path.join(os.path.dirname(path), f".hansa-partial-{secrets.token_hex(6)}")
    try:
        with open(partial, "xb", buffering=0) as file:
            if old:
                os.fchmod(file.fileno(), old.st_mode & 0o777)
            yield file.fileno()
            if old or durable:
                os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial)
    if durable:
        sync_folder(os.path.dirname(path))
