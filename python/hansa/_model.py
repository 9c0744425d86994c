"""An open model file, compressed or plain."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from hansa import _native
from hansa._brief import shown
from hansa._cuda import GpuCall
from hansa._dtype import DType, dtype
from hansa._errors import DataError, UnsupportedError
from hansa._files import naming
from hansa._indexing import Range
from hansa._source import Reader, Source, run_reading
from hansa._views import view_of

if TYPE_CHECKING:
    from hansa._base import Base


class Entry(NamedTuple):
    number: int
    name: str
    code: int
    type_name: str
    shape: tuple[int, ...]
    offset: int
    size: int
    may_expand: bool  # It has strides, or is varints.
    is_big_endian: bool
    block: tuple[int, int]

    @property
    def is_plain(self) -> bool:
        """Whether reading it gives its bytes as they lie."""
        return not self.may_expand and not self.is_big_endian

    def with_blocks_as_bytes(self) -> "Entry":
        length, size = self.block
        return self._replace(shape=(*self.shape[:-1], self.shape[-1] // length * size)) if length else self

    def result_size(self) -> int:
        return (math.prod(self.shape) * dtype(self.code).bits + 7) // 8 if self.may_expand else self.size

    def checked_dtype(self) -> DType:
        """The header must not make us allocate more than the file holds, unless it may expand."""
        kind = dtype(self.code)
        if not kind.bits:
            raise UnsupportedError(f"tensor {shown(self.name)} has the unknown type {shown(self.type_name)}")
        if (math.prod(self.shape) * kind.bits + 7) // 8 != self.result_size():
            raise DataError(
                f"tensor {shown(self.name)} is {kind}{list(self.shape)}, but has {self.size} bytes"
            )
        return kind


class Model:
    """The file closes when nothing refers to this, so a read on another thread can always finish."""

    def __init__(self, source: Source) -> None:
        self.path = source.name
        # Those of the file and its base, unless the library reads both itself.
        self.readers: tuple[Reader, ...] = source.readers
        self._source = source
        with naming(self.path):
            self.handle = run_reading(self.readers, lambda: _native.model_open(source.handle))
        self._describe()

    def _describe(self) -> None:
        facts = _native.model_describe(self.handle)
        self.format, self.metadata, self.other_members, self.why_unlisted, self.size = facts[:5]
        self.is_delta, entries = facts[5:]
        self.entries = [
            Entry(number, *fields).with_blocks_as_bytes() for number, fields in enumerate(entries)
        ]

    def set_base(self, base: "Base | None") -> None:
        self._base = base
        self.readers = self._source.readers + (base.readers if base else ())
        with naming(self.path):
            run_reading(self.readers, lambda: _native.model_set_base(self.handle, base and base.handle))
        # A delta of a whole file lists its tensors only now.
        if self.format == "bytes":
            self._describe()

    def read(self, entry: Entry, ranges: tuple[Range, ...], out: Any) -> None:
        view = view_of(out)
        run_reading(self.readers, lambda: _native.model_read(self.handle, entry.number, ranges, view.layout))

    def read_many(self, first: Entry, outs: list[Any], gpu: Any) -> None:
        """The outs are on `gpu`, unless that is None."""
        views = [view_of(out, gpu) for out in outs]

        def read(*stream: int) -> None:
            _native.model_read_many(self.handle, first.number, tuple(view.layout for view in views), *stream)

        if gpu is None:
            run_reading(self.readers, read)
        else:
            GpuCall(gpu).run(read)
