"""Updates over a process group of torch.distributed.

It calls the group itself. The functions of torch.distributed count ranks in the default group, and a trainer
and its servers seldom share that.
"""

import struct
from typing import Any

from hansa._errors import ArgumentError, DataError, Error
from hansa._tensor import as_bytes
from hansa._torch import import_torch
from hansa.sync._receiver import Follower, check_receiver
from hansa.sync._sender import Sender, check_sender

_PART_SIZE = 16 << 20
_POSITION_AS_NUMBERS = struct.Struct("=qqq")
# In place of a size.
_FAILED = -1


def _group_or_default(group: Any) -> Any:
    group = import_torch().distributed.group.WORLD if group is None else group
    if not hasattr(group, "allreduce"):
        raise ArgumentError(
            "this process is in no such group; call torch.distributed.init_process_group first"
        )
    return group


def _sum(group: Any, *numbers: int) -> list[int]:
    tensor = import_torch().tensor(numbers, device="cpu")
    group.allreduce([tensor]).wait()
    return list(tensor.tolist())


def _announce(group: Any, size: int, sender: Sender | None) -> None:
    _sum(group, group.rank(), size, *(_POSITION_AS_NUMBERS.unpack(sender._position) if sender else (0, 0, 0)))


def _send_round(group: Any, sender: Sender, update: Any, is_snapshot: bool) -> int:
    """Returns how many receivers are still behind."""
    try:
        check_sender(sender, update)
        data = as_bytes(sender.snapshot() if is_snapshot else b"" if update is None else update, "the update")
    except Exception:
        _announce(group, _FAILED, None)
        raise
    _announce(group, data.size, sender)
    # In parts, since a tensor cannot share the memory of bytes, and a snapshot is too large to copy.
    for start in range(0, data.size, _PART_SIZE):
        part = import_torch().from_numpy(data[start : start + _PART_SIZE].copy())
        group.broadcast(part, group.rank()).wait()
    return _sum(group, 0)[0]


def send(sender: Sender, update: Any = None, *, group: Any = None) -> bool:
    """Brings each other rank of a gloo group to the sender's version. They all call `receive`.

    It broadcasts any `update`, and then a snapshot if a rank needs one. Returns whether one did.
    """
    group = _group_or_default(group)
    if not _send_round(group, sender, update, False):
        return False
    if refusals := _send_round(group, sender, None, True):
        raise DataError(f"{refusals} of the receivers refused the snapshot; their own errors say why")
    return True


class _Reception:
    """An error waits until the rounds are over, or the other ranks would wait for this one."""

    def __init__(self, receiver: Follower, group: Any) -> None:
        self._receiver, self._group = receiver, group
        self.is_behind, self.has_written = True, False
        self.error: Exception | None = None

    def take_round(self) -> bool:
        """Returns whether any rank is still behind."""
        source, size, *position = _sum(self._group, 0, 0, 0, 0, 0)
        if size == _FAILED:
            raise Error("the sender has failed; its own error says why")
        torch = import_torch()
        data = torch.empty(size, dtype=torch.uint8, device="cpu")
        for start in range(0, size, _PART_SIZE):
            self._group.broadcast(data[start : start + _PART_SIZE], source).wait()
        try:
            if size and self.is_behind:
                self.has_written |= self._receiver.apply(data)
            self.is_behind = self._receiver._position != _POSITION_AS_NUMBERS.pack(*position)
        except Exception as error:
            # A snapshot answers a refusal. Any other error would come back with every update.
            self.error = error if self.error is None or isinstance(self.error, DataError) else self.error
        return bool(_sum(self._group, int(self.is_behind))[0])


def receive(receiver: Follower, *, group: Any = None) -> bool:
    """The other end of `send`. Returns whether the weights have changed."""
    check_receiver(receiver)
    reception = _Reception(receiver, _group_or_default(group))
    if reception.take_round():
        reception.take_round()
    if reception.error and (reception.is_behind or not isinstance(reception.error, DataError)):
        raise reception.error
    return reception.has_written
