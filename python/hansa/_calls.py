"""Running the library's calls that take paths, with their progress, warnings and Ctrl-C."""

import enum
import os
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from hansa import _native
from hansa._brief import shown
from hansa._errors import ArgumentError, flag
from hansa._files import FileName, encoded_path

Progress = Callable[[int, int], object]

BasePath = FileName | Sequence[FileName]

_LONGEST_CHAIN = 64

_Result = TypeVar("_Result")


class _Flag(enum.IntFlag):
    """As in <hansa/compress.h> and <hansa/path.h>."""

    raw = 1
    best = 2
    force = 0x100
    remove = 0x200
    sync = 0x400
    histogram = 0x1000
    parents = 0x2000
    share = 0x4000
    all = 0x8000


def chain_of(base: Any) -> tuple[Any, ...]:
    """A base, or a list of a delta and its bases from the latest on."""
    if isinstance(base, list | tuple) and not base:
        raise ArgumentError("base is an empty list")
    return () if base is None else tuple(base) if isinstance(base, list | tuple) else (base,)


def chain_length(chain: object) -> int:
    if type(chain) is not int or not 1 <= chain <= _LONGEST_CHAIN:
        raise ArgumentError(f"chain must be a whole number from 1 to {_LONGEST_CHAIN}, not {shown(chain)}")
    return chain


def _fulfil(outcome: "Future[_Result]", work: Callable[[], _Result]) -> None:
    try:
        outcome.set_result(work())
    except BaseException as error:
        outcome.set_exception(error)


def interruptibly(work: Callable[[], _Result], stop: Callable[[], None]) -> _Result:
    """Python handles signals only on its main thread, and not while that is in the library."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    outcome: Future[_Result] = Future()
    try:
        try:
            threading.Thread(target=_fulfil, args=(outcome, work), name="hansa", daemon=True).start()
        except RuntimeError:
            # From Python 3.12 no thread starts in an atexit handler, which may save a checkpoint.
            _fulfil(outcome, work)
        while not outcome.done():
            wait([outcome], 0.1)
    except BaseException:
        stop()
        # Nothing is left on the disk by now, so a call that waits for a pipe or a sync can be left to it.
        wait([outcome], 0.3)
        raise
    return outcome.result()


class Call:
    """One call. The library comes back to the `note_` methods, on any of its threads."""

    def __init__(self, base: BasePath | None = None, progress: Progress | None = None, **flags: bool) -> None:
        if progress is not None and not callable(progress):
            raise ArgumentError(f"progress must be a function, not {type(progress).__name__}")
        self._flags = sum(_Flag[name] for name, value in flags.items() if flag(value, name))
        self._base = tuple(map(encoded_path, chain_of(base)))
        self._progress = progress
        self._cancel = _native.cancel_create()
        self._raised: BaseException | None = None
        self._warnings: list[str] = []
        self.halt = threading.Event()
        self.outputs: list[str] = []

    def note_progress(self, done: int, total: int) -> bool:
        try:
            if self._progress is not None:
                self._progress(done, total)
        except BaseException as error:
            self._raised = error
        return self._raised is None

    def note_warning(self, path: bytes, message: bytes) -> None:
        text = message.decode(errors="replace")
        self._warnings.append(f"{os.fsdecode(path)!r}: {text}" if path else text)

    def note_output(self, path: bytes | None) -> None:
        if path:
            self.outputs.append(os.fsdecode(path))

    def stop(self) -> None:
        """When this returns, the call's unfinished files are gone."""
        self.halt.set()
        _native.cancel_request(self._cancel)

    def issue_warnings(self, stacklevel: int) -> None:
        while self._warnings:
            warnings.warn(self._warnings.pop(0), stacklevel=stacklevel + 1)

    def run(self, function: Callable[..., _Result], *arguments: Any, stacklevel: int = 3) -> _Result:
        options = self._flags, self._base, self._cancel, self._progress is not None, self
        try:
            return interruptibly(lambda: function(options, *arguments), self.stop)
        except Exception:
            if self._raised:
                raise self._raised from None
            raise
        finally:
            self.issue_warnings(stacklevel)
