"""Keeping the tensors that autograd saves HANS-compressed until the backward pass needs them.

What is compressed is a whole storage, and only once autograd alone holds it. So a tensor that several
operations save is compressed once, views keep their strides, and weights and whatever else stays in memory
anyway are left alone.
"""

import collections
import contextlib
import functools
import itertools
import sys
import threading
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from hansa import _native
from hansa._cuda import GpuCall
from hansa._errors import ArgumentError, DataError, whole_number
from hansa._hans import HansCall, hans_sizes
from hansa._torch import import_torch
from hansa._views import view_of

_ROW, _LEAST_COUNT, _MOST_CORES = 64, 32768, 56
# Each core leaves about 4 KiB of its stream unused, which is under 0.5% of so many values.
_CORE_COUNT = 1 << 19
# The buffers of a piece start at a size that suits any values. This bounds what that takes for a while.
_PIECE_COUNT = 1 << 27
# Counting all rows would add a third to the time of encoding, and save nothing.
_SAMPLE_ROWS = 1024
# The host may be so many pieces ahead of the GPU, which then still has work while the host waits for a size.
_MOST_UNTRIMMED = 3
# Of the storages that others still hold, only the latest are watched. Older ones seldom come free.
_WATCHED = 32
_HEADER_WORDS = 128


@functools.cache
def _failure_flag() -> Any:
    """The GPU sets it in place of an error that the host would have to wait for."""
    torch = import_torch()
    with torch.inference_mode(False):
        return torch.zeros(1, dtype=torch.int32, device="cpu", pin_memory=True)


def _run_hans(encodes: bool, cores: int, *operands: Any) -> None:
    device = operands[0].device if operands[0].is_cuda else None
    layouts = tuple(view_of(operand, device).layout for operand in operands)
    call = HansCall(encodes, layouts, encodes, True, cores, _SAMPLE_ROWS)
    if device is None:
        _native.hans_run(call)
    else:
        GpuCall(device).run(_native.cuda_hans_run, call, _failure_flag().data_ptr())


class _Piece:
    """Up to _PIECE_COUNT values as HANS buffers."""

    def __init__(self, values: Any) -> None:
        torch = import_torch()
        self.count: int = values.numel()
        self._cores = min(max(self.count // _CORE_COUNT, 1), _MOST_CORES)
        sizes = hans_sizes(self.count, values.dtype, reshuff=True, max_cores=self._cores)
        self._pdf = values.new_empty(256, dtype=torch.int32)
        self._mantissa, self._fixed, self._var = (values.new_empty(size // values.itemsize) for size in sizes)
        _run_hans(True, self._cores, values, self._pdf, self._mantissa, self._fixed, self._var)
        self._header = self._fixed[: 4 * _HEADER_WORDS // values.itemsize].view(torch.int32)
        self._header = self._header.to("cpu", non_blocking=True)
        self._stream = torch.cuda.current_stream(values.device) if values.is_cuda else None
        self._header_arrived = self._stream and self._stream.record_event()

    def is_sized(self) -> bool:
        return self._header_arrived is None or bool(self._header_arrived.query())

    def trim(self) -> int:
        """Cuts the buffers to what the header says that they hold. Returns the bytes that are left."""
        if self._header_arrived is not None:
            self._header_arrived.synchronize()
        header, self._header = self._header.tolist(), None
        fixed_size, var_size = 4 * _HEADER_WORDS + sum(header[8 : 8 + self._cores]), _ROW * header[4]
        with _on_stream(self._stream):
            self._fixed = self._fixed[: fixed_size // self._fixed.itemsize].clone()
            self._var = self._var[: var_size // self._var.itemsize].clone()
        return int(self._pdf.nbytes + self._mantissa.nbytes) + int(fixed_size + var_size)

    def restore(self, out: Any) -> None:
        _run_hans(False, self._cores, self._mantissa, self._fixed, self._var, self._pdf, out)


def _on_stream(stream: Any) -> Any:
    is_current = stream is None or stream == import_torch().cuda.current_stream(stream.device)
    return contextlib.nullcontext() if is_current else import_torch().cuda.stream(stream)


class _Alias(NamedTuple):
    """A saved tensor, cut from its graph. PyTorch does not check the version of what a hook has packed."""

    tensor: Any
    version: int

    def is_stale(self) -> bool:
        return bool(self.tensor._version != self.version)


class _Storage:
    """The memory of one or more saved tensors: plain, then perhaps compressed, and then plain again."""

    def __init__(self, tensor: Any) -> None:
        self.memory = tensor.untyped_storage()
        self.dtype, self.device = tensor.dtype, tensor.device
        self.stream = import_torch().cuda.current_stream(self.device) if tensor.is_cuda else None
        self.aliases: list[_Alias] = []
        self._pieces: list[_Piece] = []
        self._rest: Any = None
        self._restored: _Alias | None = None

    def holders(self) -> tuple[int, int]:
        """Counts the tensors that are not ours, and the references to the storage's one Python object."""
        tensors = import_torch()._C._storage_Use_Count(self.memory._cdata) - len(self.aliases)
        return tensors, sys.getrefcount(self.memory)

    def compress(self) -> Iterator[_Piece]:
        """It stays plain unless this runs to its end."""
        values = import_torch().empty(0, dtype=self.dtype, device=self.device).set_(self.memory)
        if self.stream is not None:
            values.record_stream(self.stream)
        pieces, done = [], 0
        while (count := min(values.numel() - done, _PIECE_COUNT) // _ROW * _ROW) >= _LEAST_COUNT:
            pieces.append(_Piece(values[done : done + count]))
            done += count
            yield pieces[-1]
        self._pieces, self._rest = pieces, values[done:].clone()
        self.memory, self.aliases = None, []

    def restored(self) -> _Alias:
        """The plain form then replaces the compressed one, so that the two are not held side by side."""
        if self._restored is None:
            with _on_stream(self.stream):
                counts = [*(piece.count for piece in self._pieces), self._rest.numel()]
                values = self._rest.new_empty(sum(counts))
                *parts, rest = values.split(counts)
                for piece, part in zip(self._pieces, parts, strict=True):
                    piece.restore(part)
                rest.copy_(self._rest)
            self._restored, self._pieces, self._rest = _Alias(values, values._version), [], None
        return self._restored


@functools.cache
def _holders_when_ours_alone() -> tuple[int, int]:
    """PyTorch's own share of the counts differs between its versions."""
    alias = _Alias(import_torch().empty(1, device="cpu"), 0)
    storage = _Storage(alias.tensor)
    storage.aliases.append(alias)
    return storage.holders()


class _Saved(NamedTuple):
    storage: _Storage
    number: int  # among the storage's aliases
    dtype: Any
    geometry: tuple[Any, ...]


def _checked(alias: _Alias) -> Any:
    if alias.is_stale():
        raise RuntimeError(
            "one of the variables needed for gradient computation has been modified by an inplace operation: "
            f"a tensor of shape {list(alias.tensor.shape)} is at version {alias.tensor._version}; expected "
            f"version {alias.version} instead"
        )
    return alias.tensor


class compress_activations:
    """A context in which the tensors that autograd saves are kept HANS-compressed. Gradients do not change.

    It takes float16, bfloat16 and float32 tensors on the CPU or a GPU, whose memory has at least `min_size`
    bytes. Afterwards `original_size` is the bytes that it compressed, and `stored_size` what they became.
    """

    __module__ = "hansa.torch"

    original_size: int
    stored_size: int

    def __init__(self, *, min_size: int = 1 << 20) -> None:
        torch = import_torch()
        if whole_number(min_size, "min_size") < 0:
            raise ArgumentError(f"min_size is {min_size}, and cannot be negative")
        self.original_size = self.stored_size = 0
        self._least_sizes = {
            kind: max(min_size, _LEAST_COUNT * kind.itemsize)
            for kind in (torch.float16, torch.bfloat16, torch.float32)
        }
        self._plain: dict[int, weakref.ref[_Storage]] = {}
        self._untrimmed: collections.deque[_Piece] = collections.deque()
        # The backward pass has a thread for each device.
        self._lock = threading.RLock()

    def __enter__(self) -> "compress_activations":
        torch, hooks = import_torch(), [self._pack, self._unpack]
        # torch.compile would trace them. Telling it not to imports it, which takes a second.
        if "torch._dynamo" in sys.modules:
            hooks = [torch.compiler.disable(hook) for hook in hooks]
        self._hooks = torch.autograd.graph.saved_tensors_hooks(*hooks)
        self._hooks.__enter__()
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        self._hooks.__exit__()
        del self._hooks
        with self._lock:
            try:
                if kind is None:
                    self._compress_released(len(self._plain))
                    self._trim(0)
            finally:
                self._plain.clear()
                self._untrimmed.clear()

    def _takes(self, tensor: Any) -> bool:
        torch = import_torch()
        return bool(
            type(tensor) is torch.Tensor
            and tensor.dtype in self._least_sizes
            and tensor.layout == torch.strided
            and not (tensor.is_nested or tensor.is_neg() or tensor._is_zerotensor())
            and not isinstance(tensor._base, torch.nn.Parameter)
            and (tensor.is_cpu or (tensor.is_cuda and not torch.cuda.is_current_stream_capturing()))
            and tensor.untyped_storage().nbytes() >= self._least_sizes[tensor.dtype]
            and tensor.untyped_storage().nbytes() % tensor.itemsize == 0
        )

    def _pack(self, tensor: Any) -> _Alias | _Saved:
        alias = _Alias(tensor.detach(), tensor._version)
        if not self._takes(tensor):
            return alias
        if tensor.is_cuda:
            _native.cuda_check(tensor.device.index)
        with self._lock:
            key = tensor.untyped_storage()._cdata
            known = self._plain.pop(key, None)
            storage = (known and known()) or _Storage(tensor)
            self._plain[key] = weakref.ref(storage)
            if tensor.is_cuda and import_torch().cuda.current_stream(tensor.device) != storage.stream:
                # The first stream cannot tell when this one is done with it. One more holder keeps it plain.
                return alias
            storage.aliases.append(alias)
            self._compress_released(_WATCHED)
        geometry = tensor.shape, tensor.stride(), tensor.storage_offset()
        return _Saved(storage, len(storage.aliases) - 1, tensor.dtype, geometry)

    def _compress_released(self, watched: int) -> None:
        for key in list(itertools.islice(reversed(self._plain), watched)):
            storage = self._plain[key]()
            if storage is not None and storage.holders() != _holders_when_ours_alone():
                continue
            del self._plain[key]
            if storage is None or any(alias.is_stale() for alias in storage.aliases):
                continue
            with _on_stream(storage.stream):
                for piece in storage.compress():
                    self.original_size += piece.count * storage.dtype.itemsize
                    self._untrimmed.append(piece)
                    self._trim(_MOST_UNTRIMMED)

    def _trim(self, most_left: int) -> None:
        while self._untrimmed and (len(self._untrimmed) > most_left or self._untrimmed[0].is_sized()):
            self.stored_size += self._untrimmed.popleft().trim()

    def _unpack(self, packed: _Alias | _Saved) -> Any:
        if isinstance(packed, _Alias):
            return _checked(packed)
        torch, storage = import_torch(), packed.storage
        with self._lock:
            if storage.aliases:
                return _checked(storage.aliases[packed.number])
            tensor = _checked(storage.restored()).view(packed.dtype).as_strided(*packed.geometry)
        if storage.stream is not None:
            # Decoding is not waited for, so this is about an earlier tensor.
            if _failure_flag().item():
                _failure_flag().zero_()
                raise DataError("a compressed activation was damaged in the GPU's memory")
            if (stream := torch.cuda.current_stream(storage.device)) != storage.stream:
                stream.wait_stream(storage.stream)
                tensor.record_stream(stream)
        return tensor
