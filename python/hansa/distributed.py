"""Storage for `torch.distributed.checkpoint` in which each rank compresses its own shards.

    dcp.save(state, storage_writer=HansaStorageWriter(folder))
    dcp.load(state, storage_reader=HansaStorageReader(folder))

As with PyTorch's own storage, the metadata and any value that is not a tensor are pickled.
Load only what you trust.
"""

import contextlib
import fnmatch
import io
import json
import os
import pickle
import re
import uuid
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
import torch
from torch.distributed.checkpoint.metadata import Metadata, StorageMeta
from torch.distributed.checkpoint.planner import (
    LoadItemType,
    LoadPlan,
    LoadPlanner,
    ReadItem,
    SavePlan,
    SavePlanner,
    WriteItem,
    WriteItemType,
)
from torch.distributed.checkpoint.storage import StorageReader, StorageWriter, WriteResult
from torch.futures import Future

from hansa._brief import shown
from hansa._errors import DataError, Error, FileError, UnsupportedError
from hansa._files import FileName, naming, path_of
from hansa._load import safe_open
from hansa._save import write_model

__all__ = ["HansaStorageReader", "HansaStorageWriter"]

_VERSION = "1"
_SHARD_NAME = re.compile(r"rank\d+-[0-9a-f]{32}\.safetensors\.hansa")

# A rank starts another file after this much, which bounds what it copies from a device at once.
_FILE_SIZE = 1 << 30

# Other types are stored as bytes, along one more axis.
_NUMBER_TYPES = {
    getattr(torch, name)
    for names in (
        "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 complex64",
        "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz",
    )
    for name in names.split()
}

_Result = TypeVar("_Result")


def _finished(result: _Result) -> "Future[_Result]":
    future: Future[_Result] = Future()
    future.set_result(result)
    return future


def _index_path(folder: str, rank: int | None) -> str:
    return os.path.join(folder, "checkpoint.hansa" if rank is None else f"checkpoint-rank{rank}.hansa")


def _check_version(index: safe_open) -> None:
    version = (index.metadata() or {}).get("hansa_checkpoint")
    if version != _VERSION:
        raise UnsupportedError(
            f"the checkpoint has the version {shown(version)}, and this reads {_VERSION!r}"
        )


def _listed_shards(index: safe_open) -> list[str]:
    _check_version(index)
    return [name for name in json.loads((index.metadata() or {})["shards"]) if _SHARD_NAME.fullmatch(name)]


def _storable(item: WriteItem, planner: SavePlanner) -> Any:
    data = planner.resolve_data(item)
    if item.type == WriteItemType.BYTE_IO:
        assert isinstance(data, io.BytesIO)
        return np.frombuffer(data.getvalue(), np.uint8)
    assert isinstance(data, torch.Tensor)
    tensor = data.detach().cpu()
    if tensor.dtype in _NUMBER_TYPES:
        return tensor
    flat = tensor.resolve_conj().contiguous().reshape(-1)
    return flat.view(torch.uint8).reshape(*tensor.shape, tensor.element_size())


class _InFolder:
    def __init__(self, path: FileName) -> None:
        self._choose(path)

    def _choose(self, path: FileName) -> None:
        self.path = path_of(path)
        if not self.validate_checkpoint_id(self.path):
            raise UnsupportedError(f"{self.path!r} is an address, and only a folder will do")

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        if checkpoint_id:
            self._choose(checkpoint_id)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return "://" not in os.fspath(checkpoint_id)


class HansaStorageWriter(_InFolder, StorageWriter):
    """Writes a checkpoint into a folder that all ranks share.

    Files reach the disk before the index names them. A checkpoint that was there stays whole until then,
    and is deleted afterwards; `overwrite=False` refuses to replace one.
    """

    def __init__(self, path: FileName, *, overwrite: bool = True) -> None:
        super().__init__(path)
        self._overwrite = overwrite
        self._rank = 0
        self._own_index: int | None = None

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        self._rank = kwargs.get("rank") or 0
        self._own_index = None if kwargs.get("use_collectives", True) else self._rank

    def prepare_local_plan(self, plan: SavePlan) -> SavePlan:
        with naming(self.path):
            names = os.listdir(self.path) if os.path.lexists(self.path) else []
        # PyTorch tries both kinds of index when it loads, and could end up with the older one.
        other_kind = "checkpoint-rank*.hansa" if self._own_index is None else "checkpoint.hansa"
        if fnmatch.filter(names, other_kind):
            raise FileError(
                f"{self.path!r} holds a checkpoint saved with another use_collectives; choose a new folder"
            )
        if not self._overwrite and os.path.exists(_index_path(self.path, self._own_index)):
            raise FileError(f"{self.path!r} already holds a checkpoint")
        return plan

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        return plans

    def _write_file(self, batch: list[tuple[WriteItem, Any]]) -> Iterator[WriteResult]:
        file = f"rank{self._rank}-{uuid.uuid4().hex}.safetensors.hansa"
        names = [f"{item.index.fqn}@{list(item.index.offset or ())}" for item, _ in batch]
        tensors = {name: tensor for name, (_, tensor) in zip(names, batch, strict=True)}
        write_model(tensors, os.path.join(self.path, file), None, compress=True, durable=True)
        for name, (item, tensor) in zip(names, batch, strict=True):
            yield WriteResult(item.index, tensor.nbytes, (file, name))

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> "Future[list[WriteResult]]":
        results: list[WriteResult] = []
        batch: list[tuple[WriteItem, Any]] = []
        size = 0
        for item in plan.items:
            batch.append((item, _storable(item, planner)))
            size += batch[-1][1].nbytes
            if size >= _FILE_SIZE or item is plan.items[-1]:
                results += self._write_file(batch)
                batch, size = [], 0
        return _finished(results)

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        path = _index_path(self.path, self._own_index)
        replaced: list[str] = []
        with contextlib.suppress(Error), safe_open(path) as old:
            replaced = [os.path.join(self.path, name) for name in _listed_shards(old)]
        metadata.storage_data = {result.index: result.storage_data for rank in results for result in rank}
        metadata.storage_meta = StorageMeta(checkpoint_id=self.path, save_id=str(uuid.uuid4()))
        shards = sorted({file for file, _ in metadata.storage_data.values()})
        pickled = np.frombuffer(pickle.dumps(metadata), np.uint8)
        fields = {"hansa_checkpoint": _VERSION, "shards": json.dumps(shards)}
        write_model({"metadata": pickled}, path, fields, compress=True, durable=True, superseded=replaced)


class HansaStorageReader(_InFolder, StorageReader):
    """Reads such a checkpoint on any number of ranks. Each decodes only the chunks that hold its own part."""

    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        with safe_open(_index_path(self.path, kwargs.get("rank"))) as index:
            _check_version(index)
            metadata: Metadata = pickle.loads(index.get_tensor("metadata").tobytes())
        return metadata

    def set_up_storage_reader(
        self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any
    ) -> None:
        self._places = metadata.storage_data
        self._stored: dict[str, Any] = metadata.state_dict_metadata

    def prepare_local_plan(self, plan: LoadPlan) -> LoadPlan:
        return plan

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        return plans

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> "Future[None]":
        by_file: dict[str, list[tuple[str, ReadItem]]] = {}
        for item in plan.items:
            file, name = self._places[item.storage_index]
            by_file.setdefault(file, []).append((name, item))
        for file, items in by_file.items():
            if not _SHARD_NAME.fullmatch(file):
                raise DataError(f"{shown(file)} is not the name of a shard")
            with safe_open(os.path.join(self.path, file), "pt") as shard:
                for name, item in items:
                    self._read_item(shard, name, item, planner)
        return _finished(None)

    def _read_item(self, shard: safe_open, name: str, item: ReadItem, planner: LoadPlanner) -> None:
        if item.type == LoadItemType.BYTE_IO:
            planner.load_bytes(item, io.BytesIO(shard.get_tensor(name).numpy()))
            return
        box = tuple(
            slice(start, start + length)
            for start, length in zip(item.storage_offsets, item.lengths, strict=True)
        )
        values = shard.get_slice(name)[box]
        if values.dim() > len(box):
            values = values.view(self._stored[item.storage_index.fqn].properties.dtype).squeeze(-1)
        target = planner.resolve_tensor(item).detach()
        if target.shape != values.shape:
            raise DataError(
                f"{shown(name)} has the shape {list(values.shape)}, but {list(target.shape)} is wanted"
            )
        target.copy_(values)
        planner.commit_tensor(item, target)
