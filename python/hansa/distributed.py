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
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from torch.distributed.checkpoint.metadata import Metadata, StorageMeta
from torch.distributed.checkpoint.planner import (
    LoadItemType,
    LoadPlan,
    LoadPlanner,
    ReadItem,
    SavePlan,
    SavePlanner,
    WriteItem,
)
from torch.distributed.checkpoint.storage import StorageReader, StorageWriter, WriteResult
from torch.futures import Future

from hansa import _native
from hansa._base import LinkingBase
from hansa._brief import shown
from hansa._calls import chain_length
from hansa._checkpoint_items import StoredItem, read_part, store_item, unpickle_part
from hansa._errors import DataError, Error, FileError, MissingFileError, UnsupportedError
from hansa._files import FileName, encoded_path, naming, path_of
from hansa._load import safe_open
from hansa._save import write_model

__all__ = ["HansaStorageReader", "HansaStorageWriter"]

# A checkpoint has the later version only if it needs it.
_PLAIN_VERSION, _PICKLED_VERSION = "1", "2"
_PICKLED = "torch.save"
_PYTORCHS_INDEX = "*.metadata"
_SHARD_NAME = re.compile(r"rank\d+-[0-9a-f]{32}\.safetensors\.hansa")

# A rank starts another file after this much, which bounds what it holds copies of.
_FILE_SIZE = 1 << 30

_Result = TypeVar("_Result")


def _finished(result: _Result) -> "Future[_Result]":
    future: Future[_Result] = Future()
    future.set_result(result)
    return future


def _index_path(folder: str, rank: int | None) -> str:
    return os.path.join(folder, "checkpoint.hansa" if rank is None else f"checkpoint-rank{rank}.hansa")


def _check_version(index: safe_open) -> None:
    version = (index.metadata() or {}).get("hansa_checkpoint")
    if version not in (_PLAIN_VERSION, _PICKLED_VERSION):
        raise UnsupportedError(
            f"the checkpoint has the version {shown(version)}, and this reads up to {_PICKLED_VERSION!r}"
        )


def _listed_shards(index_path: str) -> list[str]:
    with safe_open(index_path) as index:
        _check_version(index)
        listed = json.loads((index.metadata() or {})["shards"])
    return [name for name in listed if _SHARD_NAME.fullmatch(name)]


def _check_latest(index: Path) -> None:
    with naming(str(index)):
        for other in index.parent.glob(_PYTORCHS_INDEX):
            if other.stat().st_mtime_ns > index.stat().st_mtime_ns:
                raise DataError(
                    f"PyTorch's own storage has saved another checkpoint here since, {other.name!r}; "
                    "delete the one that you do not want"
                )


class _InFolder:
    def __init__(self, path: FileName) -> None:
        self._choose(path)
        self.reset()

    def _choose(self, path: FileName) -> None:
        self.path = path_of(path)
        if not self.validate_checkpoint_id(self.path):
            raise UnsupportedError(
                f"{self.path!r} is a URL, and a distributed checkpoint needs a local folder"
            )

    @property
    def checkpoint_id(self) -> str:
        """The folder."""
        return self.path

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        self._call_id = str(uuid.uuid4())
        if checkpoint_id:
            self._choose(checkpoint_id)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return "://" not in os.fspath(checkpoint_id)


class HansaStorageWriter(_InFolder, StorageWriter):
    """Writes a checkpoint into a folder that all ranks share.

    Files reach the disk before the index names them. A checkpoint that was there stays whole until then,
    and is deleted afterwards; `overwrite=False` refuses to replace one.

    With `base`, the folder of an earlier checkpoint, only what differs from that is stored. The new folder
    keeps hard links to what it needs, so it loads without a base, and the earlier one may be deleted. One
    checkpoint in each `chain` is stored whole.
    """

    def __init__(
        self, path: FileName, *, overwrite: bool = True, base: FileName | None = None, chain: int = 8
    ) -> None:
        super().__init__(path)
        self._base = None if base is None else path_of(base)
        self._chain = chain_length(chain)
        self._overwrite = overwrite
        self._rank = 0
        self._own_index: int | None = None

    def storage_meta(self) -> StorageMeta:
        return StorageMeta(checkpoint_id=self.path, save_id=self._call_id)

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
        if fnmatch.filter(names, _PYTORCHS_INDEX):
            raise FileError(
                f"{self.path!r} holds a checkpoint that PyTorch's own storage saved, and its reader would "
                "go on loading that; choose a new folder"
            )
        if not self._overwrite and os.path.exists(_index_path(self.path, self._own_index)):
            raise FileError(
                f"{self.path!r} already holds a checkpoint; choose a new folder, or pass overwrite=True"
            )
        return plan

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        return plans

    @contextlib.contextmanager
    def _removing_on_failure(self, files: Collection[str]) -> Iterator[None]:
        """A failure may come after the index is in place, so that has the last word on what is needed."""
        try:
            yield
        except BaseException:
            with contextlib.suppress(Error, OSError):
                needed: list[str] = []
                with contextlib.suppress(MissingFileError):
                    needed = _listed_shards(_index_path(self.path, self._own_index))
                for file in set(files).difference(needed):
                    Path(self.path, file).unlink(missing_ok=True)
            raise

    def _open_base(self) -> LinkingBase | None:
        if self._base is None:
            return None
        with naming(self.path):
            os.makedirs(self.path, exist_ok=True)
        return LinkingBase(self._base, self.path, self._chain)

    def _write_file(
        self, file: str, batch: list[tuple[WriteItem, StoredItem]], base: LinkingBase | None
    ) -> Iterator[WriteResult]:
        names = [f"{item.index.fqn}@{list(item.index.offset or ())}" for item, _ in batch]
        tensors = {name: stored.values for name, (_, stored) in zip(names, batch, strict=True)}
        write_model(tensors, os.path.join(self.path, file), None, compress=True, durable=True, base=base)
        for name, (item, stored) in zip(names, batch, strict=True):
            place = (file, name, _PICKLED) if stored.is_pickled else (file, name)
            yield WriteResult(item.index, stored.values.nbytes, place)

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> "Future[list[WriteResult]]":
        results: list[WriteResult] = []
        files: list[str] = []
        batch: list[tuple[WriteItem, StoredItem]] = []
        size, base = 0, self._open_base()
        with self._removing_on_failure(files):
            for item in plan.items:
                batch.append((item, store_item(item, planner)))
                size += batch[-1][1].values.nbytes
                if size >= _FILE_SIZE or item is plan.items[-1]:
                    files.append(f"rank{self._rank}-{uuid.uuid4().hex}.safetensors.hansa")
                    results += self._write_file(files[-1], batch, base)
                    batch, size = [], 0
        return _finished(results)

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        path = _index_path(self.path, self._own_index)
        replaced: list[str] = []
        with contextlib.suppress(Error):
            replaced = [os.path.join(self.path, name) for name in _listed_shards(path)]
        places = {result.index: result.storage_data for rank in results for result in rank}
        # Even a file whose items other ranks wrote too is listed, so that it goes with its checkpoint.
        shards = sorted({result.storage_data[0] for rank in results for result in rank})
        has_pickles = any(len(place) > 2 for place in places.values())
        fields = {
            "hansa_checkpoint": _PICKLED_VERSION if has_pickles else _PLAIN_VERSION,
            "shards": json.dumps(shards),
        }
        metadata.storage_data, metadata.storage_meta = places, self.storage_meta()
        with self._removing_on_failure(shards):
            write_model(
                {"metadata": np.frombuffer(pickle.dumps(metadata), np.uint8)},
                path,
                fields,
                compress=True,
                durable=True,
                replace=self._overwrite,
                superseded=replaced,
            )
        # Without collectives another rank may have made links for a file that it is still writing.
        if replaced and self._own_index is None:
            with contextlib.suppress(Error):
                _native.drop_unused_links(encoded_path(self.path))


class HansaStorageReader(_InFolder, StorageReader):
    """Reads such a checkpoint on any number of ranks. Each decodes only the chunks that hold its own part."""

    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        path = _index_path(self.path, kwargs.get("rank"))
        with safe_open(path) as index:
            _check_version(index)
            _check_latest(Path(path))
            metadata: Metadata = pickle.loads(index.get_tensor("metadata").tobytes())
        metadata.storage_meta = metadata.storage_meta or StorageMeta()
        metadata.storage_meta.load_id = self._call_id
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
        by_file: dict[str, list[ReadItem]] = {}
        for item in plan.items:
            by_file.setdefault(self._places[item.storage_index][0], []).append(item)
        for file, items in by_file.items():
            if not _SHARD_NAME.fullmatch(file):
                raise DataError(f"{shown(file)} is not the name of a shard")
            with safe_open(os.path.join(self.path, file), "pt") as shard:
                for item in items:
                    self._read_item(shard, item, planner)
        return _finished(None)

    def _read_item(self, shard: safe_open, item: ReadItem, planner: LoadPlanner) -> None:
        _, name, *marks = self._places[item.storage_index]
        stored = shard.get_slice(name)
        if item.type == LoadItemType.BYTE_IO:
            planner.load_bytes(item, io.BytesIO(stored[...].numpy()))
            return
        if _PICKLED in marks:
            values = unpickle_part(stored, item)
        else:
            values = read_part(stored, item, self._stored[item.storage_index.fqn].properties.dtype)
        target = planner.resolve_tensor(item).detach()
        if target.shape != values.shape:
            raise DataError(
                f"{shown(name)} has the shape {list(values.shape)}, but {list(target.shape)} is wanted"
            )
        target.copy_(values)
        planner.commit_tensor(item, target)
