"""Updates over a process group of torch.distributed."""

import importlib
from typing import Any

from hansa._errors import ArgumentError, DataError
from hansa._tensor import as_bytes
from hansa._torch import import_torch
from hansa.sync._message import info
from hansa.sync._receiver import Follower
from hansa.sync._sender import Sender

_PART_SIZE = 16 << 20


def _distributed() -> Any:
    import_torch()
    return importlib.import_module("torch.distributed")


def _share(numbers: list[int], src: int, group: Any) -> list[int]:
    tensor = import_torch().tensor(numbers, device="cpu")
    _distributed().broadcast(tensor, src, group)
    return list(tensor.tolist())


def _count_votes(vote: bool, group: Any) -> int:
    tensor = import_torch().tensor([int(vote)], device="cpu")
    _distributed().all_reduce(tensor, group=group)
    return int(tensor)


def _halves(run: str | None) -> list[int]:
    return list(divmod(int(run or "0", 16), 1 << 32))


def _broadcast(data: Any, sender: Sender, group: Any) -> None:
    """In parts, since a tensor cannot share the memory of bytes, and a snapshot is too large to copy."""
    src, array = _distributed().get_rank(), as_bytes(data, "the update")
    _share([array.size, sender.version, *_halves(sender.run)], src, group)
    for start in range(0, array.size, _PART_SIZE):
        _distributed().broadcast(
            import_torch().from_numpy(array[start : start + _PART_SIZE].copy()), src, group
        )


def send(sender: Sender, update: Any = None, *, group: Any = None) -> None:
    """Brings each other rank of a gloo group to the sender's version. They all call `receive`.

    It broadcasts `update`, and then a snapshot if any rank needs one. With no update it does only the latter.
    """
    if update is not None and (found := info(update)).run != sender.run:
        raise ArgumentError(f"update {found.version} is not from this sender")
    _broadcast(b"" if update is None else update, sender, group)
    if not _count_votes(False, group):
        return
    _broadcast(sender.snapshot(), sender, group)
    if refusals := _count_votes(False, group):
        raise DataError(f"{refusals} of the receivers refused the snapshot; their own errors say why")


def _take_round(
    receiver: Follower, src: int, group: Any, is_wanted: bool
) -> tuple[bool, bool, Exception | None]:
    """Returns whether it wrote, whether it is behind, and any error. Raising would make the others wait."""
    size, version, *run = _share([0] * 4, src, group)
    data = import_torch().empty(size, dtype=import_torch().uint8, device="cpu")
    for start in range(0, size, _PART_SIZE):
        _distributed().broadcast(data[start : start + _PART_SIZE], src, group)
    try:
        written = bool(size) and is_wanted and receiver.apply(data)
    except Exception as error:
        return False, True, error
    return written, (receiver.version, _halves(receiver.run)) != (version, run), None


def receive(receiver: Follower, src: int = 0, *, group: Any = None) -> bool:
    """The other end of `send`, which the rank `src` calls. Returns whether the weights have changed."""
    written, is_behind, _ = _take_round(receiver, src, group, True)
    if not _count_votes(is_behind, group):
        return written
    mended, _, error = _take_round(receiver, src, group, is_behind)
    _count_votes(error is not None, group)
    if error:
        raise error
    return written or mended
