"""A file object that compresses what is written to it."""

import errno
import io
import os
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import IO, Any

from hansa import _native
from hansa._base import AliasWatch, Base
from hansa._calls import Call
from hansa._errors import ArgumentError, FileError
from hansa._files import encoded_path, naming
from hansa._source import reading
from hansa._system import native_file
from hansa._targets import Target, name_of_place, open_target
from hansa._tensor import as_bytes
from hansa._views import address_of

# Shorter writes are gathered, since a call that may wait for a network starts a thread.
_SHORTEST_WRITE = 256 << 10
# Python sees Ctrl-C between pieces of this size.
_LONGEST_WRITE = 64 << 20


class _Unfinished:
    """All that must be undone if the file is not completed. It does not refer to the file object."""

    def __init__(self) -> None:
        self.call = Call(force=True)
        self.process = os.getpid()
        self.handle: object = None
        self.target: Target | None = None
        self.original: IO[bytes] | None = None

    def release(self) -> None:
        self.handle = self.target = None
        if self.original:
            self.original.close()

    def discard(self) -> None:
        if self.process == os.getpid():
            self.call.stop()
            if self.target:
                self.target.discard()
            self.release()


def _temporary_file(place: Any) -> IO[bytes]:
    """TMPDIR is often in memory, so the output's own disk is tried first."""
    if isinstance(place, str) and (os.path.isfile(place) or not os.path.exists(place)):
        return tempfile.TemporaryFile(
            buffering=0, prefix=".hansa-partial-", dir=os.path.dirname(place) or "."
        )
    return tempfile.TemporaryFile(buffering=0)


class CompressingFile(io.BufferedIOBase):
    """Only `close` completes the archive. A block that raises, a failed write and collection all discard it.

    A zip file, as torch.save and np.savez write, lists its tensors at its end. A base and `best` need that
    list, so with either the original waits in a nameless file, and is compressed when it is whole.
    """

    mode = "wb"

    def __init__(self, place: Any, base: Base | None, best: bool) -> None:
        self.name = name_of_place(place)
        self._base, self._size = base and AliasWatch(base), 0
        self._gathered = bytearray()
        self._lock = threading.RLock()
        self._has_failed = False
        self._work = work = _Unfinished()
        self._discard = weakref.finalize(self, work.discard)

        def begin() -> None:
            work.target = open_target(place, base, work.call.halt)
            given = work.target or encoded_path(place)
            work.handle = work.call.run(
                lambda options: _native.writer_open((options, given, best, base and base.handle))
            )
            if base or best:
                work.original = _temporary_file(place)

        self._or_discard(begin)

    def __repr__(self) -> str:
        return f"<hansa.open {self.name!r}, 'wb'>"

    def _or_discard(self, step: Callable[[], None]) -> None:
        try:
            with naming(self.name):
                step()
        except BaseException:
            self._has_failed = True
            self._discard()
            raise

    def _check_usable(self) -> None:
        if self.closed:
            raise ArgumentError("the file is closed")
        if self._work.process != os.getpid():
            raise ArgumentError(f"{self.name!r} can be written only by the process that opened it")
        if self._has_failed:
            raise FileError(errno.EIO, "an earlier write failed, so nothing was saved", self.name)

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def _pass_on(self, data: Any) -> None:
        work, handle = self._work, self._work.handle
        while len(data):
            piece = as_bytes(data[:_LONGEST_WRITE], "data")
            size = piece.size
            if work.original:
                size = work.original.write(piece.data)
            elif work.target:
                work.call.run(
                    lambda _, held: _native.writer_write(handle, address_of(held), held.size), piece
                )
            else:
                _native.writer_write(handle, address_of(piece), size)
                work.call.issue_warnings(stacklevel=6)
            data = data[size:]

    def _pass_on_gathered(self) -> None:
        gathered, self._gathered = self._gathered, bytearray()
        self._pass_on(memoryview(gathered))

    def write(self, data: Any, /) -> int:
        piece = as_bytes(data, "what is written")

        def step() -> None:
            if self._base:
                self._base.note_piece(address_of(piece), piece.size)
            if piece.size < _SHORTEST_WRITE:
                self._gathered += piece.data
            if max(piece.size, len(self._gathered)) >= _SHORTEST_WRITE:
                self._pass_on_gathered()
            if piece.size >= _SHORTEST_WRITE:
                self._pass_on(piece)
            self._size += piece.size

        with self._lock:
            self._check_usable()
            self._or_discard(step)
        return piece.size

    def _finish(self) -> None:
        self._pass_on_gathered()
        work, handle = self._work, self._work.handle
        base = self._base and self._base.safe_base()

        def finish(_: object, descriptor: int | None) -> None:
            if descriptor is None:
                return _native.writer_finish(handle)
            # A call that outlasts Ctrl-C must not find another file under the descriptor's number.
            with io.FileIO(descriptor), reading(base.readers if base else (), work.call.halt):
                os.lseek(descriptor, 0, os.SEEK_SET)
                _native.writer_finish(handle, native_file(descriptor), base and base.handle)

        work.call.run(finish, work.original and os.dup(work.original.fileno()), stacklevel=5)
        if work.target:
            work.target.commit()
        self._discard.detach()
        work.release()

    def close(self) -> None:
        """Completes the archive, and gives it its name."""
        if self._work.process != os.getpid():
            return super().close()
        with self._lock:
            if self.closed:
                return
            try:
                self._check_usable()
                self._or_discard(self._finish)
            finally:
                self.discard()

    def discard(self) -> None:
        """Closes the file, and keeps nothing of what was written."""
        self._discard()
        self._base = None
        super().close()

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.close()
        else:
            self.discard()

    def __del__(self) -> None:
        """The base class would close it."""
