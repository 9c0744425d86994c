"""What the library reads a model or an archive from: a path, memory, a file object or a URL."""

import contextlib
import errno
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from hansa import _native
from hansa._calls import interruptibly
from hansa._errors import MissingFileError, deposit
from hansa._files import File, encoded_path, is_file_object, local_path, name_of_object, naming
from hansa._location import Location, StorageOptions
from hansa._ranges import Halted, Ranges
from hansa._stores import DescribedStore, Store, store_of_file
from hansa._tensor import as_bytes
from hansa._urls import Discretion
from hansa._views import address_of

_Result = TypeVar("_Result")


class _Halts:
    """The calls that are reading a file or its neighbours. Each has an event that asks it to stop."""

    def __init__(self) -> None:
        self._events: dict[int, list[threading.Event]] = {}

    def of_this_process(self) -> list[threading.Event]:
        return self._events.setdefault(os.getpid(), [])

    def is_any_set(self) -> bool:
        return any(event.is_set() for event in tuple(self.of_this_process()))


def _open_store(location: Location) -> Store:
    if not location.has_protocol("http", "s3"):
        return DescribedStore(location)
    # It brings asyncio, which most programs can do without.
    from hansa._http import open_over_http

    return open_over_http(location)


class Reader:
    """The library calls the `note_` methods, on any of its threads. They return 0 or an errno value."""

    def __init__(
        self, store: Store, discretion: Discretion, location: Location | None, halts: _Halts
    ) -> None:
        self.size, self.location, self.halts = store.size, location, halts
        self.ranges = Ranges(store, partial(discretion.run, store.fetch), halts.is_any_set)
        self._neighbours: dict[bytes, Reader] = {}

    @classmethod
    def at(cls, location: Location, halts: _Halts) -> "Reader":
        return cls(location.discretion.run(_open_store, location), location.discretion, location, halts)

    def note_read(self, offset: int, address: int, size: int) -> int:
        try:
            with _native.memory_at(address, size) as out:
                self.ranges.read_into(offset, out)
        except BaseException as error:
            return deposit(error)
        return 0

    def note_hint(self, offset: int, size: int) -> int:
        self.ranges.expect(offset, offset + size)
        return 0

    def note_neighbour(self, path: bytes) -> int:
        try:
            location = self.location and self.location.neighbour(os.fsdecode(path))
            if location is None:
                return errno.ENOENT
            if path not in self._neighbours:
                self._neighbours.setdefault(path, Reader.at(location, self.halts))
        except MissingFileError:
            return errno.ENOENT
        except BaseException as error:
            return deposit(error)
        return 0

    def neighbour(self, path: bytes) -> "tuple[Reader, int]":
        return self._neighbours[path], self._neighbours[path].size

    def rest(self) -> None:
        self.ranges.rest()
        for neighbour in tuple(self._neighbours.values()):
            neighbour.rest()


class Source:
    """`handle` is what the library opens, and `name` is fit for a message."""

    def __init__(self, name: str, handle: object, reader: Reader | None = None, owner: object = None) -> None:
        self.name, self.handle, self._owner = name, handle, owner
        self.readers: tuple[Reader, ...] = (reader,) if reader else ()

    @classmethod
    def _of_reader(cls, name: str, reader: Reader) -> "Source":
        return cls(name, _native.source_of_reader(reader, reader.size, reader.location is not None), reader)

    @classmethod
    def at(cls, location: Location) -> "Source":
        return cls._of_reader(location.discretion.name, Reader.at(location, _Halts()))

    @classmethod
    def of_bytes(cls, data: Any) -> "Source":
        array = as_bytes(data, "data")
        return cls("<bytes>", _native.source_of_memory(address_of(array), array.size, False, 0), owner=array)

    @classmethod
    def of(cls, file: "File | Source", options: StorageOptions | None = None) -> "Source":
        if isinstance(file, Source):
            return file
        if is_file_object(file, "read"):
            discretion = Discretion(name_of_object(file))
            store = discretion.run(store_of_file, file)
            return cls._of_reader(discretion.name, Reader(store, discretion, None, _Halts()))
        path = local_path(file)
        if path is None:
            return cls.at(Location.of_url(str(file), options))
        with naming(path):
            return cls(path, encoded_path(path))

    def original_size(self) -> int:
        """For an archive. A delta needs no base for this."""
        with naming(self.name):
            return run_reading(self.readers, lambda: _native.archive_open(self.handle))[1]


@contextlib.contextmanager
def reading(readers: Sequence[Reader], halt: threading.Event) -> Iterator[None]:
    """Surrounds a call into the library. Once `halt` is set, its reads fail with `Halted`."""
    for reader in readers:
        reader.halts.of_this_process().append(halt)
    try:
        yield
    finally:
        for reader in readers:
            events = reader.halts.of_this_process()
            events.remove(halt)
            if not events:
                reader.rest()


def run_reading(readers: Sequence[Reader], work: Callable[[], _Result]) -> _Result:
    """Runs a call that only reads, so that Ctrl-C stops it. `work` must hold the memory that it fills."""
    if not readers:
        return work()
    halt = threading.Event()

    def persist() -> _Result:
        while True:
            try:
                with reading(readers, halt):
                    return work()
            except Halted:
                # A read does not say whose it is, so one call's halt fails the others on its file too.
                if halt.is_set():
                    raise
            time.sleep(0.02)

    return interruptibly(persist, halt.set)
