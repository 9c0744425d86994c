"""The server's side."""

import threading
from collections.abc import Callable
from typing import Any

from hansa import _native
from hansa._brief import shown
from hansa._errors import ArgumentError, UnsupportedError, encoded_text
from hansa._layout import Layout
from hansa._results import allocator_for
from hansa._tensor import gpu_of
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


def _writable_layout(name: str, tensor: Any) -> Layout:
    try:
        view = named_view(name, tensor)
    except UnsupportedError as error:
        if not gpu_of(tensor):
            raise
        raise UnsupportedError(f"{error}; hansa.sync.Relay serves weights that are on a GPU") from None
    if not view.writable:
        raise ArgumentError(f"tensor {shown(name)} is read-only, so it cannot be patched; give a copy")
    return view.layout


class Receiver(Follower):
    """Patches the given tensors in place. They are on the CPU, and have the sender's names, types and shapes.

    `state_dict` may also be a module, or an iterable of `(name, tensor)` pairs.
    """

    __module__ = "hansa.sync"

    def __init__(self, state_dict: NamedTensors) -> None:
        super().__init__()
        mapping = as_mapping(state_dict)
        self._tensors = list(pairs_in(state_dict) if mapping is None else mapping.items())
        self._names = tuple(encoded_text(name, "a tensor's name") for name, _ in self._tensors)
        self._layouts()

    def _layouts(self) -> tuple[Layout, ...]:
        """They are read anew each time, since PyTorch can give a tensor other memory."""
        return tuple(_writable_layout(name, tensor) for name, tensor in self._tensors)

    def apply(self, update: Any) -> bool:
        """Applies an update or a snapshot, and returns False if the weights had it already.

        Nothing else may use the tensors meanwhile. What is refused changes nothing: damage raises
        `DataError`, a gap `OutOfOrderError`, and another run or other weights `WrongBaseError`.
        """
        message = Message(update)
        with self._lock:
            written = _native.sync_apply(message.handle, self._position, self._names, self._layouts())
        for _, tensor in self._tensors if written else ():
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

    def apply(self, update: Any) -> bool:
        """As `Receiver.apply`. If `load` raises, the weights are partly new until the call is repeated."""
        message = Message(update)
        with self._lock:
            if not _native.sync_is_due(message.handle, self._position):
                return False
            # No update builds on half a snapshot.
            if message.info.is_snapshot:
                self._position = bytearray(POSITION.size)
            for name, change in message.changes(self._allocate):
                self._load(name, change)
            self._position = bytearray(message.position)
        return True
