"""The exceptions, and the checks on arguments that keep Python's own from leaking out."""

import errno
import itertools
import operator
import os
from typing import SupportsIndex

import numpy as np

from hansa._brief import cut, shown

# In bytes, as in the library. No message is longer either.
LONGEST_PATH = 4095


class Error(Exception):
    """The base of every exception that Hansa raises."""

    __module__ = "hansa"
    _names_its_file = False

    def __init__(self, *args: object) -> None:
        """Cuts the text that `shown` has not seen, such as another library's message."""
        super().__init__(*(cut(each, LONGEST_PATH) if isinstance(each, str) else each for each in args))


class ArgumentError(Error, ValueError, TypeError):
    """An argument is of the wrong kind, has an invalid value or passes a limit."""

    __module__ = "hansa"


class IndexingError(ArgumentError, IndexError):
    """An index does not fit the tensor."""

    __module__ = "hansa"


class FileError(Error, OSError):
    """A file could not be opened, read or written."""

    __module__ = "hansa"


class MissingFileError(FileError, FileNotFoundError):
    """A file or folder does not exist."""

    __module__ = "hansa"


class ExistingFileError(FileError, FileExistsError):
    """An output is there already, and may not be replaced."""

    __module__ = "hansa"


class UnsupportedError(Error):
    """The request is valid, but this version cannot serve it: a type, a device, a newer archive."""

    __module__ = "hansa"


class DataError(Error, ValueError):
    """Stored data is damaged, cut short or not of the expected format."""

    __module__ = "hansa"


class WrongBaseError(DataError):
    """A delta was given no base, or another than it was made against."""

    __module__ = "hansa"


class OutOfOrderError(WrongBaseError):
    """A weight update came before one that it builds on."""

    __module__ = "hansa"


class MismatchError(Error, RuntimeError):
    """A file's tensors are not those of the model that they are loaded into."""

    __module__ = "hansa"


class OutOfMemoryError(Error, MemoryError):
    """Memory could not be allocated."""

    __module__ = "hansa"


class DeviceError(Error, RuntimeError):
    """A GPU or its driver failed."""

    __module__ = "hansa"


# The numbers are those of hansa_status.
_BY_STATUS: dict[int, type[Error]] = {
    1: ArgumentError,
    2: UnsupportedError,
    3: OutOfMemoryError,
    4: ArgumentError,
    5: FileError,
    6: DataError,
    7: DataError,
    8: DataError,
    9: DataError,
    10: ArgumentError,
    12: WrongBaseError,
    13: ArgumentError,
    14: DeviceError,
    15: ExistingFileError,
    16: OutOfOrderError,
}


def at_file(error: Error, path: str) -> Error:
    """The same error with the name of its file, unless it has one."""
    if error._names_its_file:
        return error
    if isinstance(error, FileError) and error.errno:
        kind = MissingFileError if error.errno == errno.ENOENT else type(error)
        named: Error = kind(error.errno, error.strerror, path)
    else:
        named = type(error)(f"{path!r}: {error}")
    named._names_its_file = True
    return named


# A callback can give the library only an errno value. So it leaves its exception here, under a number that no
# system uses. Of the threads that fail in one call only one is heard, so the oldest are dropped.
_deposited: dict[int, BaseException] = {}
_deposits = itertools.count()
_FIRST_TICKET = 1 << 20
_MOST_DEPOSITED = 4096


def deposit(error: BaseException) -> int:
    """Returns the errno value under which the library's call will raise this."""
    number = next(_deposits)
    _deposited.pop(_FIRST_TICKET + (number - _MOST_DEPOSITED) % (1 << 30), None)
    ticket = _FIRST_TICKET + number % (1 << 30)
    _deposited[ticket] = error.with_traceback(None)
    return ticket


def from_status(status: int, path: bytes, cause: bytes, error_number: int) -> BaseException:
    if _BY_STATUS.get(status) is FileError and error_number in _deposited:
        return _deposited.pop(error_number)
    kind, text = _BY_STATUS.get(status, Error), cause.decode(errors="replace")
    number = errno.EEXIST if kind is ExistingFileError else error_number
    error = kind(number, text) if issubclass(kind, FileError) else kind(text)
    return at_file(error, os.fsdecode(path)) if path else error


def whole_number(value: SupportsIndex, what: str, bits: int | None = 64) -> int:
    """Returns the value as an int that fits a signed C integer of so many bits, if any are given."""
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentError(f"{what} must be a whole number, not {shown(value)}") from None
    if bits is not None and not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise ArgumentError(f"{what} does not fit in {bits} bits")
    return number


_FLAG_TYPES = int | np.bool_


def flag(value: object, name: str) -> bool:
    """Refuses what is merely true, such as a buffer passed in the wrong place."""
    if not isinstance(value, _FLAG_TYPES):
        raise ArgumentError(f"{name} must be True or False, not {type(value).__name__}")
    return bool(value)


def plain_name(name: str, what: str) -> str:
    """Returns a name that can be passed to C."""
    if not (name.isascii() and name.isprintable()):
        raise ArgumentError(f"no {what} is called {shown(name)}")
    return name


def encoded_text(text: object, what: str) -> bytes:
    if not isinstance(text, str):
        raise ArgumentError(f"{what} must be a string, not {shown(text)}")
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise ArgumentError(f"{what}, {shown(text)}, is not valid Unicode") from None
