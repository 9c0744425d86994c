"""The trainer's side."""

import threading
from collections.abc import Mapping
from typing import Any

from hansa import _dtype, _native
from hansa._errors import ArgumentError, encoded_text, flag, whole_number
from hansa._views import readable
from hansa.sync._message import Info, info, run_of, version_of
from hansa.sync._tensors import NamedTensors, as_mapping, named_view, pairs_in


class Sender:
    """Keeps a copy of the last version of the weights, and makes each update against it.

    `state_dict` is the first version, and has the number `version`. It may also be a module, or an iterable
    of `(name, tensor)` pairs. With `dtype`, floats of 16 bits or more are sent as that type. With `relative`,
    updates hold differences in place of new values: they are smaller, but only a `Receiver` can use them.
    """

    __module__ = "hansa.sync"

    def __init__(
        self, state_dict: NamedTensors, *, dtype: object = None, version: int = 0, relative: bool = False
    ) -> None:
        if (first := whole_number(version, "version")) < 0:
            raise ArgumentError(f"version must not be negative, and is {first}")
        code = _dtype.dtype("undefined" if dtype is None else dtype).code
        self._handle = _native.sync_create(first, code, flag(relative, "relative"))
        self._lock = threading.RLock()
        self._is_updating = False
        self._add_all(state_dict)
        _native.sync_start(self._handle)
        self._position = _native.sync_position(self._handle)
        # The generation that it has in each folder where it has published.
        self._generations: dict[str, int] = {}

    def _add(self, tensors: Mapping[str, Any]) -> None:
        names = tuple(encoded_text(name, "a tensor's name") for name in tensors)
        views = [named_view(*pair, "gather it with full_tensor() first") for pair in tensors.items()]
        _native.sync_add(self._handle, names, tuple(view.layout for view in views))

    def _add_all(self, given: NamedTensors) -> None:
        """A dict's tensors go in one call, which sees their ties and shares small ones among threads.

        Any other mapping may make each value when it is asked for, in memory that it then reuses.
        """
        mapping, in_memory = as_mapping(given), {}
        for name, tensor in pairs_in(given) if mapping is None else mapping.items():
            copy = readable(tensor)
            if isinstance(mapping, dict) and copy is tensor:
                in_memory[name] = tensor
            else:
                self._add({name: copy})
            del tensor, copy
        self._add(in_memory)

    @property
    def version(self) -> int:
        """The number of the last update, or of the first version."""
        return version_of(self._position)

    @property
    def run(self) -> str:
        """The name that this sender's updates carry. No other sender has it."""
        return run_of(self._position) or ""

    def _check_idle(self) -> None:
        if self._is_updating:
            raise ArgumentError("the sender is in the middle of an update")

    def update(self, state_dict: NamedTensors, *, partial: bool = False) -> bytes:
        """Returns what has changed, as the next update. If this raises, the sender is as it was.

        Pairs are taken one at a time, and none is needed once the next is asked for. Floats that are wider
        than the first version's are rounded to its type. With `partial`, tensors that are left out count as
        unchanged.
        """
        is_partial = flag(partial, "partial")
        with self._lock:
            self._check_idle()
            try:
                self._is_updating = True
                self._add_all(state_dict)
                return _native.sync_make(self._handle, False, is_partial)
            except BaseException:
                _native.sync_abandon(self._handle)
                raise
            finally:
                self._position = _native.sync_position(self._handle)
                self._is_updating = False

    def snapshot(self) -> bytes:
        """Returns the present version whole and compressed, for a receiver that has nothing to build on."""
        with self._lock:
            self._check_idle()
            return _native.sync_make(self._handle, True, False)

    def __repr__(self) -> str:
        return f"<hansa.sync.Sender at version {self.version} of run {self.run}>"


def check_sender(sender: object, update: Any) -> Info | None:
    """Returns what the update says of itself, if there is one."""
    if not isinstance(sender, Sender):
        raise ArgumentError(f"expected a hansa.sync.Sender first, not {type(sender).__name__}")
    found = None if update is None else info(update)
    if found and found.run != sender.run:
        raise ArgumentError(f"update {found.version} is not from this sender")
    return found
