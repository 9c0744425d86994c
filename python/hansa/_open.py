"""An archive's original, as a file."""

import ctypes
import errno
import io
import operator
from functools import partial
from typing import Any, Literal, overload

from hansa import _native
from hansa._base import Base, BaseSource, base_of
from hansa._brief import shown
from hansa._errors import ArgumentError, DataError, Error, FileError, flag
from hansa._files import File, naming
from hansa._location import StorageOptions
from hansa._source import Source, run_reading
from hansa._targets import place_to_write
from hansa._writer import CompressingFile

# Enough chunks for two threads.
_READ_AHEAD = 1 << 20
_LEAST_READ_AHEAD = 16 << 10
# Python sees Ctrl-C between pieces of this size.
_LARGEST_READ = 128 << 20


class _Positioned(io.RawIOBase):
    mode = "rb"
    name: str
    _size: int
    _position = _run_start = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if whence not in (io.SEEK_SET, io.SEEK_CUR, io.SEEK_END):
            raise FileError(errno.EINVAL, "cannot seek to data or to a hole", self.name)
        position = operator.index(offset) + (0, self._position, self._size)[whence]
        if position < 0:
            raise FileError(errno.EINVAL, "cannot seek before the start", self.name)
        if position != self._position:
            self._position = self._run_start = position
        return position


class PlainRanges(_Positioned):
    """A remote file as it is stored."""

    def __init__(self, source: Source) -> None:
        (self._reader,) = source.readers
        self.name, self._size = source.name, self._reader.size

    def readinto(self, buffer: Any, /) -> int:
        start, ranges = self._position, self._reader.ranges
        out = memoryview(buffer).cast("B")[: max(self._size - start, 0)]
        run_reading([self._reader], lambda: ranges.read_into(start, out))
        self._position += len(out)
        return len(out)


class Original(_Positioned):
    """It reads ahead only as far as it has been read in order, so that a jump costs one chunk."""

    def __init__(self, source: Source, base: Base | None) -> None:
        self.name = source.name
        self.failure: Error | None = None
        self._base = base
        self._readers = source.readers + (base.readers if base else ())
        with naming(self.name):
            self._archive, self._size = run_reading(
                self._readers, lambda: _native.archive_open(source.handle, base and base.handle)
            )

    def close(self) -> None:
        super().close()
        self._archive = self._base = None
        self._readers = ()

    def read_at(self, offset: int, out: memoryview) -> int:
        # These keep all open, should another thread close the file.
        readers, base, archive = self._readers, self._base, self._archive
        if archive is None:
            raise ArgumentError("the file is closed")
        size = max(min(len(out), self._size - offset), 0)

        def read(done: int, _kept_open: object) -> None:
            first = ctypes.c_char.from_buffer(out, done)
            _native.archive_read(
                archive, offset + done, ctypes.addressof(first), min(size - done, _LARGEST_READ)
            )

        for done in range(0, size, _LARGEST_READ):
            try:
                run_reading(readers, partial(read, done, base))
            except Error:
                with naming(self.name):
                    raise
        return size

    def readinto(self, buffer: Any, /) -> int:
        out = memoryview(buffer).cast("B")
        if len(out) <= _READ_AHEAD:
            out = out[: max(self._position - self._run_start, _LEAST_READ_AHEAD)]
        while True:
            try:
                size = self.read_at(self._position, out)
                break
            except Error as error:
                # Damage further on must not keep the sound bytes before it from their reader.
                if not isinstance(error, DataError) or len(out) == 1:
                    self.failure = error
                    raise
                out = out[: len(out) // 2]
        self._position += size
        return size

    def readall(self) -> bytes:
        # Its value is given out with no copy.
        rest = io.BytesIO(bytes(max(self._size - self._position, 0)))
        with rest.getbuffer() as out:
            self._position += self.read_at(self._position, out)
        return rest.getvalue()


class OriginalFile(io.BufferedReader):
    def __init__(self, file: File | Source, base: Base | None) -> None:
        self.original = Original(Source.of(file), base)
        super().__init__(self.original, _READ_AHEAD)

    def readinto(self, buffer: Any, /) -> int:
        """A large part is decoded straight into the buffer."""
        out = memoryview(buffer)
        if out.nbytes < _READ_AHEAD // 4 or out.readonly or not out.c_contiguous:
            return super().readinto(buffer)
        position = self.tell()
        try:
            size = self.original.read_at(position, out.cast("B"))
        except Error as error:
            self.original.failure = error
            raise
        self.seek(position + size)
        return size


@overload
def open(
    file: File,
    mode: Literal["rb"] = "rb",
    *,
    base: BaseSource | None = None,
    storage_options: StorageOptions | None = None,
) -> io.BufferedReader: ...


@overload
def open(
    file: File,
    mode: Literal["wb"],
    *,
    base: BaseSource | None = None,
    best: bool = False,
    storage_options: StorageOptions | None = None,
) -> CompressingFile: ...


def open(
    file: File,
    mode: str = "rb",
    *,
    base: BaseSource | None = None,
    best: bool = False,
    storage_options: StorageOptions | None = None,
) -> io.BufferedIOBase:
    """Opens what an archive restores to, as a binary file. `file` and `base` are as in `safe_open`.

    With "rb" it can seek, and only the chunks that are read are decoded and checked. With "wb" what is
    written is compressed, with `base` and `best` as in `save_file`. The archive takes its name when the file
    is closed. If the `with` block raises, or the file is dropped unclosed, nothing is changed.
    """
    if mode not in ("rb", "br", "wb", "bw"):
        raise ArgumentError(f"mode must be 'rb' or 'wb', not {shown(mode)}")
    is_best = flag(best, "best")
    if "w" in mode:
        place = place_to_write(file, storage_options)
        return CompressingFile(place, base_of(base, file, storage_options), is_best)
    return OriginalFile(Source.of(file, storage_options), base_of(base, file, storage_options))
