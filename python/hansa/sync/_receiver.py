"""The server's side."""

import threading
from collections.abc import Callable
from typing import Any

from hansa import _native
from hansa._brief import shown
from hansa._errors import ArgumentError, encoded_text
from hansa._layout import Layout
from hansa._results import allocator_for
from hansa._views import mark_written
from hansa.sync._message import POSITION, Change, Message, run_of, version_of
from hansa.sync._tensors import NamedTensors, as_mapping, named_view, pairs_in


class Follower:
    """Knows where a server stands."""

    def __init__(self) -> None:
        self._position = bytearray(POSITION.size)
        self._lock = threading.Lock()

    @property
    def version(self) -> int:
        """The version that the weights are at. It is 0 until the first update or snapshot."""
        return version_of(self._position)

    @property
    def run(self) -> str | None:
        """The run that they are from. It is None until the first update or snapshot."""
        return run_of(self._position)

    def apply(self, update: Any) -> bool:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<hansa.sync.{type(self).__name__} at version {self.version} of run {self.run}>"


def check_receiver(receiver: object) -> None:
    if not isinstance(receiver, Follower):
        raise ArgumentError(f"expected a hansa.sync.Receiver or Relay, not {type(receiver).__name__}")


def _writable_layout(name: str, tensor: Any) -> Layout:
    view = named_view(name, tensor, "hansa.sync.Relay serves weights that are sharded or on a GPU")
    if not view.writable:
        raise ArgumentError(f"tensor {shown(name)} is read-only, so it cannot be patched; give a copy")
    return view.layout


class Receiver(Follower):
    """Patches the given tensors in place. They are on the CPU, and have the sender's names, types and shapes.

    `state_dict` may also be a module, or an iterable of `(name, tensor)` pairs. A module or a mapping is read
    anew for each update, so tensors that replace its old ones are followed.
    """

    __module__ = "hansa.sync"

    def __init__(self, state_dict: NamedTensors) -> None:
        super().__init__()
        self._source: Any = list(pairs_in(state_dict)) if as_mapping(state_dict) is None else state_dict
        self._describe()

    def _describe(self) -> tuple[list[Any], tuple[bytes, ...], tuple[Layout, ...]]:
        mapping = as_mapping(self._source)
        pairs: list[Any] = list(self._source if mapping is None else mapping.items())
        names = tuple(encoded_text(name, "a tensor's name") for name, _ in pairs)
        return [tensor for _, tensor in pairs], names, tuple(_writable_layout(*pair) for pair in pairs)

    def apply(self, update: Any) -> bool:
        """Applies an update or a snapshot, and returns False if the weights had it already.

        Nothing else may use the tensors meanwhile. What is refused changes nothing: damage raises
        `DataError`, a gap `OutOfOrderError`, and another run or other weights `WrongBaseError`.
        """
        message = Message(update)
        with self._lock:
            tensors, names, layouts = self._describe()
            written = _native.sync_apply(message.handle, self._position, names, layouts)
        for tensor in tensors if written else ():
            mark_written(tensor)
        return written


class Relay(Follower):
    """Takes a `Receiver`'s place in a server whose weights are fused, sharded or on a GPU.

    It calls `load(name, change)` for each tensor that changes, with a `Change` of the `framework`'s arrays.
    It never sees the weights, so it must begin with a snapshot.
    """

    __module__ = "hansa.sync"

    def __init__(self, load: Callable[[str, Change], object], framework: str = "np") -> None:
        super().__init__()
        if not callable(load):
            raise ArgumentError(f"load must be a function, not {type(load).__name__}")
        self._load, self._allocate = load, allocator_for(framework)
        self._is_half_loaded = False

    def apply(self, update: Any) -> bool:
        """As `Receiver.apply`, but an error while it loads leaves the weights partly new.

        The same bytes again, or any snapshot, then make them whole.
        """
        message = Message(update)
        is_snapshot = message.info.is_snapshot
        with self._lock:
            is_due = _native.sync_is_due(message.handle, self._position)
            if not is_due and not (is_snapshot and self._is_half_loaded):
                return False
            self._is_half_loaded = True
            # No update builds on half a snapshot.
            if is_snapshot:
                self._position = bytearray(POSITION.size)
            for name, change in message.changes(self._allocate):
                self._load(name, change)
            self._position, self._is_half_loaded = bytearray(message.position), False
        return True
