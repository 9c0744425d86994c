"""An archive's original, as a file."""

import ctypes
import errno
import io
import operator
from typing import Any

from hansa import _native
from hansa._base import Base, BaseSource, base_of
from hansa._brief import shown
from hansa._errors import ArgumentError, DataError, Error, FileError
from hansa._files import FileName, encoded_path, naming, path_of

# Enough chunks for two threads.
_READ_AHEAD = 1 << 20
_LEAST_READ_AHEAD = 16 << 10
# Python sees Ctrl-C between pieces of this size.
_LARGEST_READ = 128 << 20


class Original(io.RawIOBase):
    """It reads ahead only as far as it has been read in order, so that a jump costs one chunk."""

    mode = "rb"

    def __init__(self, path: str, base: Base | None) -> None:
        self.name = path
        self.failure: Error | None = None
        self._base = base
        self._position = self._run_start = 0
        with naming(path):
            self._archive, self._size = _native.archive_open(encoded_path(path), base and base.handle)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        super().close()
        self._archive = self._base = None

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if whence not in (io.SEEK_SET, io.SEEK_CUR, io.SEEK_END):
            raise FileError(errno.EINVAL, "cannot seek to data or to a hole", self.name)
        position = operator.index(offset) + (0, self._position, self._size)[whence]
        if position < 0:
            raise FileError(errno.EINVAL, "cannot seek before the start", self.name)
        if position != self._position:
            self._position = self._run_start = position
        return position

    def read_at(self, offset: int, out: memoryview) -> int:
        # These keep both open, should another thread close the file.
        archive, _base = self._archive, self._base
        if archive is None:
            raise ArgumentError("the file is closed")
        size = max(min(len(out), self._size - offset), 0)
        for done in range(0, size, _LARGEST_READ):
            address = ctypes.addressof(ctypes.c_char.from_buffer(out, done))
            try:
                _native.archive_read(archive, offset + done, address, min(size - done, _LARGEST_READ))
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
    def __init__(self, path: str, base: Base | None) -> None:
        self.original = Original(path, base)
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


def open(file: FileName, mode: str = "rb", *, base: BaseSource | None = None) -> io.BufferedReader:
    """Opens what an archive restores to, as a binary file that can seek.

    Only the chunks that are read are decoded and checked. A delta needs its `base`, as in `safe_open`.
    """
    if mode not in ("rb", "br"):
        raise ArgumentError(f"mode must be 'rb', not {shown(mode)}")
    return OriginalFile(path_of(file), base_of(base))
