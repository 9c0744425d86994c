"""Reading an update or a snapshot."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hansa import _native
from hansa._dtype import dtype
from hansa._errors import DataError, UnsupportedError
from hansa._results import Allocator, allocator_for, new_result
from hansa._tensor import as_bytes
from hansa._views import address_of, view_of

# As hansa_sync_position: the run, the version and the checksum.
POSITION = struct.Struct("=QQQ")


def run_of(position: bytes | bytearray) -> str | None:
    run = POSITION.unpack(position)[0]
    return f"{run:016x}" if run else None


def version_of(position: bytes | bytearray) -> int:
    return int(POSITION.unpack(position)[1])


@dataclass(frozen=True)
class Info:
    """What an update or a snapshot says of itself. The checksums are of the weights."""

    __module__ = "hansa.sync"

    run: str
    version: int
    is_snapshot: bool
    is_relative: bool
    checksum_before: str | None
    checksum: str


class Change(tuple[Any, Any]):
    """One tensor's `(positions, values)`, which also knows the tensor's `shape`.

    The positions are rising int64 indexes into the flattened tensor. From a snapshot they are None, and the
    values are the whole tensor, flattened.
    """

    __module__ = "hansa.sync"
    shape: tuple[int, ...]

    @property
    def positions(self) -> Any:
        return self[0]

    @property
    def values(self) -> Any:
        return self[1]


class Message:
    """It has been checked against its checksum."""

    def __init__(self, update: Any) -> None:
        self._bytes = as_bytes(update, "the update")
        opened = _native.sync_open(address_of(self._bytes), self._bytes.size)
        self.handle, self.position, before, is_snapshot, is_relative, self._count = opened
        run, version, after = POSITION.unpack(self.position)
        checksums = None if is_snapshot else f"{before:016x}", f"{after:016x}"
        self.info = Info(f"{run:016x}", version, is_snapshot, is_relative, *checksums)

    def changes(self, allocate: Allocator) -> Iterator[tuple[str, Change]]:
        if self.info.is_relative:
            raise UnsupportedError(
                "the update holds differences, which are of use only beside the old weights;"
                " make the Sender without relative=True"
            )
        for index in range(self._count):
            name, code, shape, count = _native.sync_tensor(self.handle, index)
            if not count and not self.info.is_snapshot:
                continue
            values = new_result(allocate, dtype(code), False, (count,))
            positions = (
                None if self.info.is_snapshot else new_result(allocate, dtype("int64"), False, (count,))
            )
            addresses = (0 if each is None else view_of(each).layout.address for each in (positions, values))
            _native.sync_read_changes(self.handle, index, next(addresses), next(addresses), count)
            change = Change((positions, values))
            change.shape = shape
            try:
                text = name.decode()
            except UnicodeDecodeError:
                raise DataError(f"the update has a tensor whose name is not UTF-8: {name[:200]!r}") from None
            yield text, change


def info(update: Any) -> Info:
    """Checks an update or a snapshot for damage, and says which it is."""
    return Message(update).info


def changes(update: Any, framework: str = "np") -> dict[str, Change]:
    """Returns the positions and the new values for each tensor that an update changes. It needs no weights.

    They are NumPy arrays for `framework="np"` and PyTorch tensors for `"pt"`. A tied tensor comes under each
    of its names. This checks the update for damage; `Relay` also checks that it is the next one.
    """
    allocate = allocator_for(framework)
    return dict(Message(update).changes(allocate))
