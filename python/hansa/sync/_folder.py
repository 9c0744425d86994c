"""Updates through a folder that receivers poll."""

import errno
import math
import re
from typing import Any, NamedTuple

from hansa._errors import (
    ArgumentError,
    DataError,
    ExistingFileError,
    MissingFileError,
    WrongBaseError,
    at_file,
    whole_number,
)
from hansa._files import FileName
from hansa._location import StorageOptions
from hansa._tensor import as_bytes
from hansa.sync._message import info
from hansa.sync._receiver import Follower, check_receiver
from hansa.sync._sender import Sender, check_sender
from hansa.sync._shelves import UNFINISHED, Shelf, shelf_at

_NAME = re.compile(
    rf"(\d{{4,19}})-([0-9a-f]{{16}})-(\d{{9,19}})\.(update|snapshot)({re.escape(UNFINISHED)})?", re.A
)

# How often a receiver lists the folder again because a file was cleared away under it.
_MOST_ATTEMPTS = 8


class _Run(NamedTuple):
    """Each sender takes the next generation, since no version or clock says which run is the latest."""

    generation: int
    name: str

    def file(self, version: int, kind: str) -> str:
        return f"{self.generation:04}-{self.name}-{version:09}.{kind}"


class _Listing:
    def __init__(self, files: list[str]) -> None:
        found = filter(None, map(_NAME.fullmatch, files))
        self.files = {each[0]: (_Run(int(each[1]), each[2]), int(each[3])) for each in found}

    def versions(self, run: _Run, kind: str) -> list[int]:
        return sorted(version for file, (_, version) in self.files.items() if file == run.file(version, kind))

    def latest_run(self) -> _Run | None:
        """One counts once it has a snapshot."""
        return max((run for file, (run, _) in self.files.items() if file.endswith(".snapshot")), default=None)

    def reach(self, run: _Run, version: int) -> int:
        """The last version that updates lead to."""
        while run.file(version + 1, "update") in self.files:
            version += 1
        return version


class _Poll:
    def __init__(self, shelf: Shelf, receiver: Follower, until: int | None) -> None:
        self._shelf, self._receiver, self._until = shelf, receiver, math.inf if until is None else until
        self.has_written = False

    def _apply(self, file: str) -> None:
        data = self._shelf.read(file)
        try:
            self.has_written |= self._receiver.apply(data)
        except DataError as error:
            raise at_file(error, self._shelf.name_of(file)) from None

    def _follow(self, listing: _Listing, run: _Run, version: int) -> None:
        for each in range(version + 1, int(min(listing.reach(run, version), self._until)) + 1):
            self._apply(run.file(each, "update"))

    def _has_reached(self, run: _Run, version: float) -> bool:
        return self._receiver.run == run.name and self._receiver.version >= version

    def _start_again(self, listing: _Listing, run: _Run, snapshots: list[int]) -> None:
        try:
            self._apply(run.file(snapshots[-1], "snapshot"))
        except DataError as error:
            if isinstance(error, WrongBaseError) or len(snapshots) == 1:
                raise
            self._start_again(listing, run, snapshots[:-1])
            if not self._has_reached(run, snapshots[-1]):
                raise
        self._follow(listing, run, self._receiver.version)

    def catch_up(self) -> None:
        listing = _Listing(self._shelf.files())
        run = listing.latest_run()
        if run is None or self._has_reached(run, self._until):
            return
        snapshots = [each for each in listing.versions(run, "snapshot") if each <= self._until]
        if not snapshots:
            cause = f"version {self._until} is older than any that is here; ask for a later one"
            raise at_file(ArgumentError(cause), self._shelf.name)
        try:
            if self._receiver.run == run.name:
                self._follow(listing, run, self._receiver.version)
            elif self._receiver.run is None:
                # A server that has just started may well hold the run's first weights.
                self._follow(listing, run, snapshots[0])
            if self._has_reached(run, snapshots[-1]):
                return
        except WrongBaseError:
            pass
        except DataError:
            # Only a later snapshot leads past a damaged update.
            if self._has_reached(run, snapshots[-1]):
                raise
        self._start_again(listing, run, snapshots)


class Folder:
    """A folder or an fsspec URL, in which one sender publishes and any number of receivers poll.

    A snapshot is written once in `snapshot_every` versions. The last two stay, with the updates since the
    older one. Other files in the folder are left alone.
    """

    __module__ = "hansa.sync"

    def __init__(
        self, path: FileName, *, snapshot_every: int = 50, storage_options: StorageOptions | None = None
    ) -> None:
        self._every = whole_number(snapshot_every, "snapshot_every")
        if self._every < 1:
            raise ArgumentError(f"snapshot_every must be at least 1, not {self._every}")
        self._shelf = shelf_at(path, storage_options)

    def _claim(self, sender: Sender, listing: _Listing) -> _Run:
        """The sender remembers its generation, since a newer one clears all its files away."""
        runs = [run for run, _ in listing.files.values()]
        fresh = max((run.generation for run in runs), default=0) + 1
        generation = max((run.generation for run in runs if run.name == sender.run), default=fresh)
        own = _Run(sender._generations.setdefault(self._shelf.identity, generation), sender.run)
        if any(run > own for run in runs):
            cause = "a newer sender publishes here; stop this one, or give it a folder of its own"
            raise at_file(ExistingFileError(errno.EEXIST, cause), self._shelf.name)
        return own

    def _write(self, listing: _Listing, run: _Run, version: int, kind: str, data: bytes) -> None:
        self._shelf.write(run.file(version, kind), data)
        listing.files[run.file(version, kind)] = run, version

    def _clear(self, listing: _Listing, own: _Run) -> None:
        oldest = listing.versions(own, "snapshot")[-2:][0]
        for file, (run, version) in listing.files.items():
            if (
                run < own
                or version < oldest
                or file.endswith(UNFINISHED)
                or file == own.file(oldest, "update")
            ):
                self._shelf.remove(file)

    def publish(self, sender: Sender, update: Any = None) -> None:
        """Writes `update`, and a snapshot if one is due, and clears old files away.

        Afterwards any receiver can reach the update's version, even if earlier updates were never written.
        With no update, as when a sender starts, it writes what is needed to reach the sender's version.
        """
        found = check_sender(sender, update)
        listing = _Listing(self._shelf.files())
        run = self._claim(sender, listing)
        if found:
            data = update if isinstance(update, bytes) else as_bytes(update, "the update").tobytes()
            self._write(listing, run, found.version, "snapshot" if found.is_snapshot else "update", data)
        # A thread that uploads in the background may be some versions behind the sender.
        version = found.version if found else sender.version
        last = max(listing.versions(run, "snapshot"), default=None)
        if last is None or version - last >= self._every or listing.reach(run, last) < version:
            snapshot = sender.snapshot()
            self._write(listing, run, info(snapshot).version, "snapshot", snapshot)
        self._clear(listing, run)

    def poll(self, receiver: Follower, *, until: int | None = None) -> bool:
        """Brings a `Receiver` or a `Relay` to the latest version. Returns whether its weights changed.

        It takes a snapshot if updates do not lead there. It does not wait, and the folder need not exist yet.
        With `until` it goes no further than that version, so that the ranks of one server stay in step.
        """
        check_receiver(receiver)
        poll = _Poll(self._shelf, receiver, None if until is None else whole_number(until, "until"))
        for attempts_left in reversed(range(_MOST_ATTEMPTS)):
            try:
                poll.catch_up()
                break
            except MissingFileError:
                if not attempts_left:
                    raise
        return poll.has_written

    def __repr__(self) -> str:
        return f"<hansa.sync.Folder {self._shelf.name!r}>"
