"""Turns the library's many short reads into few requests, several at a time, in bounded memory.

A hint plans pieces. A read waits for the piece that holds it, and first starts the pieces after that one.
"""

import bisect
import operator
import threading
import weakref
from collections.abc import Callable

from hansa._stores import HEAD_SIZE, TAIL_SIZE, Bytes, Store
from hansa._system import at_fork

# Sixteen such requests keep 600 MB/s flowing over a round trip of 50 ms.
_LONGEST_PIECE = 2 << 20
# The pieces of a long range grow by this much. Requests of one size would all end together, and leave the
# line idle for a round trip.
_GROWTH = 256 << 10
_SHORTEST_FETCH = 64 << 10
# A format's reader takes a little more than the header that it has announced.
_SHORTEST_HINT = 8 << 10
_WIDEST_BRIDGED_GAP = 128 << 10
_MOST_HELD = 48 << 20
_MOST_KEPT_AFTER_READING = 4 << 20
# So many ranges in a row make it likely that the next one will be read too.
_STEPS_OF_A_RUN = 3

_start_of = operator.attrgetter("start")


class Halted(Exception):
    """A call that reads this file has been interrupted."""


class _Piece:
    def __init__(self, start: int, end: int) -> None:
        self.start, self.end = start, end
        self.outcome: Bytes | BaseException | None = None
        self.was_read = False


class Ranges:
    """Any number of threads may read. Only `fetch` is called, so that it can guard the store's."""

    def __init__(
        self, store: Store, fetch: Callable[[int, int], Bytes], is_halted: Callable[[], bool]
    ) -> None:
        self._store, self._fetch, self._is_halted = store, fetch, is_halted
        self._changed = threading.Condition()
        self._pieces: list[_Piece] = []  # in order, and apart
        self._started: dict[_Piece, None] = {}  # the longest unused first
        self._held = 0
        self._run_start = self._run_end = self._run_steps = 0
        for start, data in store.take_fetched():
            self._keep(start, data)
        # Opening an archive reads both its ends.
        self._plan(0, HEAD_SIZE)
        self._plan(store.size - TAIL_SIZE, store.size)
        _all_ranges.add(self)

    def after_fork(self) -> None:
        """The threads that were fetching are gone."""
        self._changed = threading.Condition()
        self._started = {piece: None for piece in self._started if isinstance(piece.outcome, Bytes)}
        self._pieces = sorted(self._started, key=_start_of)
        self._held = sum(piece.end - piece.start for piece in self._pieces)
        self._store.after_fork()

    # ---- With the lock held ----

    def _keep(self, start: int, data: Bytes) -> None:
        piece = _Piece(max(start, self._pieces[-1].end if self._pieces else 0), start + len(data))
        if piece.start < piece.end:
            piece.outcome = data[piece.start - start :]
            self._pieces.append(piece)
            self._count(piece)

    def _count(self, piece: _Piece) -> None:
        self._started[piece] = None
        self._held += piece.end - piece.start

    def _drop(self, piece: _Piece) -> None:
        del self._started[piece], self._pieces[self._place_after(piece.start) - 1]
        self._held -= piece.end - piece.start

    def _place_after(self, offset: int) -> int:
        return bisect.bisect_right(self._pieces, offset, key=_start_of)

    def _plan(self, start: int, end: int, longest: int = _LONGEST_PIECE) -> None:
        """Covers whatever of the range no piece has yet."""
        pieces, position, end = self._pieces, max(start, 0), min(end, self._store.size)
        while position < end:
            place = self._place_after(position)
            before = pieces[place - 1] if place else None
            if before and before.end > position:
                position = before.end
                continue
            stop = min(end, position + longest, pieces[place].start if place < len(pieces) else end)
            if (
                before
                and before not in self._started
                and position - before.end <= _WIDEST_BRIDGED_GAP
                and stop - before.start <= longest
            ):
                before.end = stop
            else:
                pieces.insert(place, _Piece(position, stop))
            position, longest = stop, min(longest + _GROWTH, _LONGEST_PIECE)

    def _follow_run(self, start: int, end: int) -> None:
        """Plans ahead of a reader who goes in order, by up to half as far as they have come."""
        if not self._run_start <= start <= self._run_end + _WIDEST_BRIDGED_GAP:
            self._run_start, self._run_end, self._run_steps = start, end, 1
        elif end > self._run_end:
            reach = min((self._run_end - self._run_start) // 2, self._store.requests_ahead * _LONGEST_PIECE)
            self._run_end, self._run_steps = end, self._run_steps + 1
            # Whole strides, or each short read would add a short piece.
            stride = min(1 << reach.bit_length() >> 2, _LONGEST_PIECE)
            if self._run_steps >= _STEPS_OF_A_RUN and stride >= _SHORTEST_FETCH:
                self._plan(end, (end + reach) // stride * stride)

    def _make_room(self, size: int) -> bool:
        """The file's tail stays, or a read of everything would end with one more round trip for it."""
        for piece in list(self._started) if self._held + size > _MOST_HELD else ():
            if self._held + size > _MOST_HELD and piece.outcome is not None and piece.end < self._store.size:
                self._drop(piece)
        return self._held + size <= _MOST_HELD

    def _start_from(self, first: int) -> list[_Piece]:
        """Returns the pieces that the caller must have fetched."""
        window = self._pieces[first : first + max(self._store.requests_ahead, 1)]
        waiting = [piece for piece in window if piece not in self._started]
        for piece in reversed(window):
            if piece in self._started:
                self._started[piece] = self._started.pop(piece)
        begun = []
        for piece in waiting:
            if not self._make_room(piece.end - piece.start) and piece is not window[0]:
                break
            self._count(piece)
            begun.append(piece)
        return begun

    # ---- Without it ----

    def _complete(self, piece: _Piece) -> None:
        outcome: Bytes | BaseException
        try:
            outcome = self._fetch(piece.start, piece.end)
        except BaseException as error:
            outcome = error
        with self._changed:
            piece.outcome = outcome
            if isinstance(outcome, BaseException):
                self._drop(piece)
            self._changed.notify_all()

    def _launch(self, piece: _Piece) -> None:
        if not self._store.requests_ahead:
            self._complete(piece)
            return
        try:
            # A pool's threads would keep the interpreter from ending while a server is silent.
            threading.Thread(target=self._complete, args=(piece,), name="hansa", daemon=True).start()
        except RuntimeError:
            self._complete(piece)

    def _piece_at(self, offset: int, end: int) -> tuple[_Piece, Bytes]:
        with self._changed:
            place = self._place_after(offset)
            if not place or self._pieces[place - 1].end <= offset:
                self._plan(offset, max(end, offset + _SHORTEST_FETCH))
            first = self._place_after(offset) - 1
            piece = self._pieces[first]
            piece.was_read = True
            begun = self._start_from(first)
        for each in begun:
            self._launch(each)
        with self._changed:
            while piece.outcome is None and not self._is_halted():
                self._changed.wait(0.05)
        if piece.outcome is None or self._is_halted():
            raise Halted
        if isinstance(piece.outcome, BaseException):
            raise piece.outcome
        return piece, piece.outcome

    def expect(self, start: int, end: int) -> None:
        with self._changed:
            is_long = self._store.requests_ahead and end - start > _LONGEST_PIECE
            self._plan(start, max(end, start + _SHORTEST_HINT), _GROWTH if is_long else _LONGEST_PIECE)
            self._follow_run(start, end)

    def read_into(self, offset: int, out: memoryview) -> None:
        position, end = offset, offset + len(out)
        with self._changed:
            self._follow_run(offset, end)
        while position < end:
            piece, data = self._piece_at(position, end)
            stop = min(end, piece.end)
            part = memoryview(data)[position - piece.start : stop - piece.start]
            out[position - offset : stop - offset] = part
            position = stop

    def rest(self) -> None:
        """For when no call is reading: forgets the hints, and most of what has been read."""
        with self._changed:
            self._pieces = [piece for piece in self._pieces if piece in self._started]
            kept = 0
            for piece in reversed(list(self._started)):
                if piece.was_read and piece.outcome is not None:
                    kept += piece.end - piece.start
                    if kept > _MOST_KEPT_AFTER_READING:
                        self._drop(piece)


_all_ranges: "weakref.WeakSet[Ranges]" = weakref.WeakSet()


def _after_fork() -> None:
    for ranges in _all_ranges:
        ranges.after_fork()


at_fork(after_in_child=_after_fork)
