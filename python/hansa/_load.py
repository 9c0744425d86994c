"""Loading model files and their archives, with the calls of the safetensors package."""

import json
from collections.abc import Iterator
from typing import Any

from hansa._base import Base, BaseSource, base_of
from hansa._brief import shown
from hansa._cuda import gpu_named, has_cuda
from hansa._dtype import DType, dtype
from hansa._errors import ArgumentError, DataError, IndexingError, OutOfMemoryError, UnsupportedError
from hansa._files import File, naming
from hansa._indexing import is_basic, resolve
from hansa._location import StorageOptions
from hansa._model import Entry, Model
from hansa._results import Allocator, OnGpu, allocator_for, is_torch_allocator, new_result
from hansa._source import Source
from hansa._tensor import Tensor
from hansa._torch import torch_if_instance

_MOST_GROWTH = 64
_SPARE_SIZE = 1 << 30


def _batches(entries: list[Entry], most_size: int) -> Iterator[list[Entry]]:
    """Enough for threads to share, but little to describe, and little to hold on the way to a device."""
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        batch.append(entry)
        size += entry.result_size()
        if len(batch) == 4096 or size >= most_size or entry is entries[-1]:
            yield batch
            batch, size = [], 0


def _check_loadable(model: Model) -> None:
    """Refuses what would lose a tensor, or is no valid file of its format."""
    if model.format == "tensor":
        raise DataError("this is an archive of one tensor, not of a model; read it with hansa.decompress")
    if model.format == "bytes":
        raise DataError(
            model.why_unlisted
            or (
                "Hansa finds no tensors in this file: it is not a valid safetensors file, "
                "a model in another known format, or an archive of one"
            )
        )
    is_safetensors = model.format == "safetensors"
    if is_safetensors and model.other_members:
        raise DataError("the header has a member that is not an object, and so describes no tensor")
    names, end = set(), 0
    for entry in model.entries:
        if entry.name in names:
            raise DataError(f"two tensors are called {shown(entry.name)}")
        if is_safetensors and entry.size and entry.offset < end:
            raise DataError(f"tensor {shown(entry.name)} overlaps the one before it")
        names.add(entry.name)
        end = max(end, entry.offset + entry.size)


def _check_size(model: Model, size: int) -> None:
    """Tied and expanded tensors let a small file stand for any number of bytes."""
    if size > _MOST_GROWTH * model.size + _SPARE_SIZE:
        raise UnsupportedError(
            f"the result repeats stored values to {size} bytes, over {_MOST_GROWTH} times the file's size;"
            " read a part of it with get_slice"
        )


class _Destination:
    """Where results go: a framework, and a device of it."""

    def __init__(self, framework: str, device: Any) -> None:
        self._allocate = allocator_for(framework)
        self._device = device if isinstance(device, int) or str(device) != "cpu" else None
        if self._device is not None and not is_torch_allocator(self._allocate):
            raise ArgumentError(f"the device {shown(device)} needs framework='pt'")
        # Whole tensors are read straight into a GPU that the kernels run on. All else goes through the CPU.
        gpu = None if self._device is None else gpu_named(device)
        self.gpu = gpu if gpu is not None and has_cuda(gpu.index) else None

    def _gpu_for(self, model: Model) -> Any:
        """A remote file is read on another thread, which does not have the caller's GPU."""
        return None if model.readers else self.gpu

    def batch_size(self, model: Model) -> int:
        """A remote file's line would stand idle between batches."""
        has_no_stopover = self._gpu_for(model) is not None or (model.readers and self._device is None)
        return 8 << 30 if has_no_stopover else 256 << 20

    def read_whole(self, model: Model, entries: list[Entry]) -> list[Any]:
        """The entries follow each other in the file."""
        gpu = self._gpu_for(model) if all(entry.is_plain for entry in entries) else None
        with naming(model.path):
            _check_size(model, sum(entry.result_size() for entry in entries))
            allocate = self._allocate if gpu is None else OnGpu(gpu)
            outs = [self.new(entry, entry.shape, allocate) for entry in entries]
            model.read_many(entries[0], outs, gpu)
        return outs if gpu is not None else [self.deliver(out) for out in outs]

    def new(self, entry: Entry, shape: tuple[int, ...], allocate: Allocator | None = None) -> Any:
        kind, allocate = entry.checked_dtype(), allocate or self._allocate
        if (
            kind.name == "float4_e2m1fn"
            and is_torch_allocator(self._allocate)
            and shape
            and shape[-1] % 2 == 0
        ):
            pairs = new_result(allocate, dtype("uint8"), False, (*shape[:-1], shape[-1] // 2))
            return pairs.view(torch_if_instance(pairs).float4_e2m1fn_x2)
        return new_result(allocate, kind, False, shape)

    def deliver(self, result: Any) -> Any:
        if self._device is None:
            return result
        if isinstance(result, Tensor):
            raise UnsupportedError(
                f"PyTorch cannot hold this {result.dtype} tensor, so it cannot go to a device"
            )
        try:
            return result.to(self._device)
        except (AssertionError, RuntimeError, TypeError) as error:
            if isinstance(error, torch_if_instance(result).cuda.OutOfMemoryError):
                raise OutOfMemoryError(f"out of memory on the device {shown(self._device)}") from error
            raise UnsupportedError(f"cannot use the device {shown(self._device)}: {error}") from error


def _pick(tensor: Tensor, index: Any) -> Tensor:
    if tensor.dtype.bits != 8:
        raise TypeError(f"a list or a mask cannot index packed {tensor.dtype} values")
    codes = tensor.buffer.reshape(tensor.shape)[index]
    return Tensor(codes.flatten(), tensor.dtype, codes.shape)


class TensorSlice:
    """A tensor in a file. Indexing it reads, decodes and checks only the chunks that hold the result.

    Integers, slices with any step, an ellipsis and None are read lazily. A list or a mask reads it all.
    """

    __module__ = "hansa"

    def __init__(self, model: Model, entry: Entry, destination: _Destination) -> None:
        self._model, self._entry, self._destination = model, entry, destination

    def get_shape(self) -> list[int]:
        """Returns the whole tensor's shape."""
        return list(self._entry.shape)

    def get_dtype(self) -> str:
        """Returns the type as the header spells it, such as "BF16", or "U8" if safetensors lacks it.

        Other formats' types are spelt as in safetensors where it has them, and blocks by name, as "Q4_K".
        """
        return self._entry.type_name

    @property
    def dtype(self) -> DType:
        """The type that indexing gives."""
        return dtype(self._entry.code)

    def __getitem__(self, index: Any) -> Any:
        if not is_basic(index):
            whole = self[...]
            try:
                return _pick(whole, index) if isinstance(whole, Tensor) else whole[index]
            except (IndexError, TypeError, RuntimeError) as error:
                raise IndexingError(str(error)) from None
        ranges, shape = resolve(index, self._entry.shape)
        if shape == self._entry.shape and all(each[2] == 1 for each in ranges):
            return self._destination.read_whole(self._model, [self._entry])[0]
        with naming(self._model.path):
            _check_size(self._model, self._entry._replace(shape=shape).result_size())
            result = self._destination.new(self._entry, shape)
            self._model.read(self._entry, ranges, result)
        return self._destination.deliver(result)

    def __repr__(self) -> str:
        return (
            f"<hansa.TensorSlice {shown(self._entry.name)} {shown(self._entry.type_name)} {self.get_shape()}>"
        )


class safe_open:
    """Opens a model file or its archive, and reads tensors when asked. Many threads may share it.

    The file may be safetensors, torch.save, GGUF, .npy, .npz or ONNX. Nothing in it is ever unpickled or run.
    It is given by its path, as a binary file object, or by a URL with fsspec's `storage_options`. Only the
    ranges that are needed are fetched.

    `framework` is "np" or "pt", and `device` one of PyTorch's. Each result owns its memory. `backend` is
    accepted as in safetensors, and changes nothing: the file is always read, never mapped.

    A delta needs its `base`: a file, an archive, a folder of them, or a mapping of names to tensors.
    """

    __module__ = "hansa"

    def __init__(
        self,
        filename: File | Source,
        framework: str = "np",
        device: Any = "cpu",
        *,
        backend: str = "mmap",
        base: BaseSource | Base | None = None,
        storage_options: StorageOptions | None = None,
    ) -> None:
        if backend not in ("mmap", "pread"):
            raise ArgumentError(f"backend must be 'mmap' or 'pread', not {shown(backend)}")
        self._destination = _Destination(framework, device)
        model = Model(Source.of(filename, storage_options))
        self._model: Model | None = model
        model.set_base(base_of(base, filename, storage_options))
        self._entries = {entry.name: entry for entry in model.entries}
        with naming(model.path):
            _check_loadable(model)

    def __enter__(self) -> "safe_open":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Lets the file go. Slices that were taken from it keep it open."""
        self._model = None

    def _open_model(self) -> Model:
        model = self._model
        if model is None:
            raise ArgumentError("the file is closed")
        return model

    def keys(self) -> list[str]:
        """Returns the tensors' names, sorted."""
        return sorted(self.offset_keys())

    def offset_keys(self) -> list[str]:
        """Returns the tensors' names in the order of their bytes."""
        return [entry.name for entry in self._open_model().entries]

    def metadata(self) -> dict[str, str] | None:
        """Returns the header's metadata, or None if it has none."""
        model = self._open_model()
        try:
            found = json.loads(model.metadata or "null")
        except (ValueError, RecursionError) as error:
            raise DataError(f"{model.path!r}: the metadata is invalid: {error}") from None
        if not isinstance(found, dict | None):
            raise DataError(f"{model.path!r}: the metadata is not an object")
        return found

    def get_slice(self, name: str) -> TensorSlice:
        """Returns a tensor that is read only when it is indexed."""
        model = self._open_model()
        if not isinstance(name, str) or name not in self._entries:
            raise ArgumentError(
                f"{model.path!r} has no tensor called {shown(name)}; keys() lists its tensors"
            )
        return TensorSlice(model, self._entries[name], self._destination)

    def get_tensor(self, name: str) -> Any:
        """Returns a whole tensor."""
        return self.get_slice(name)[...]

    def get_tensors(self) -> dict[str, Any]:
        """Returns every tensor, by name. That is faster than one at a time: threads share the work."""
        model = self._open_model()
        with naming(model.path):
            if model.other_members:
                cause = f"{model.other_members} of its tensors are deflated, pickled or missing"
                raise UnsupportedError(f"{model.why_unlisted or cause}; read the others with safe_open")
            _check_size(model, sum(entry.result_size() for entry in model.entries))
        tensors: dict[str, Any] = {}
        for batch in _batches(model.entries, self._destination.batch_size(model)):
            outs = self._destination.read_whole(model, batch)
            tensors |= {entry.name: out for entry, out in zip(batch, outs, strict=True)}
        return tensors


def load_file(
    filename: File | Source,
    framework: str = "np",
    device: Any = "cpu",
    *,
    backend: str = "mmap",
    base: BaseSource | None = None,
    storage_options: StorageOptions | None = None,
) -> dict[str, Any]:
    """Returns every tensor of a model file or its archive, by name. The arguments are `safe_open`'s."""
    with safe_open(
        filename, framework, device, backend=backend, base=base, storage_options=storage_options
    ) as file:
        return file.get_tensors()
