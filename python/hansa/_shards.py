"""Finds a model's weight files in a folder where they may be archives."""

import json
import os
from typing import Any

from hansa._errors import DataError, MissingFileError
from hansa._files import naming

SUFFIX = ".hansa"


def stored_file(path: str) -> str | None:
    """A plain file comes first: it is what transformers would load, and may have been saved later."""
    return next((each for each in (path, path + SUFFIX) if os.path.isfile(each)), None)


def _check_beside(name: object) -> None:
    if not isinstance(name, str) or os.path.basename(name) != name or "\0" in name:
        raise DataError(f"weights must lie beside the file that names them, and {name!r} does not")


def _read_index(path: str) -> tuple[list[str], dict[str, Any]]:
    """Returns the shards' plain paths, and what transformers keeps of an index."""
    with naming(path), open(path, "rb") as file:
        try:
            index = json.load(file)
            shard_of = dict(index["weight_map"])
            kept = {
                **index.get("metadata", {}),
                "all_checkpoint_keys": list(shard_of),
                "weight_map": shard_of,
            }
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise DataError(f"this is not a valid index of shards: {error!r}") from None
        for shard in shard_of.values():
            _check_beside(shard)
    return [os.path.join(os.path.dirname(path), name) for name in sorted(set(shard_of.values()))], kept


def _find_of_kind(single: str | None, index: str | None) -> tuple[list[str], dict[str, Any] | None] | None:
    if single and os.path.isfile(single):
        return [single], None
    shards, kept = _read_index(index) if index and os.path.isfile(index) else ([], None)
    if single and stored_file(single) and not (shards and all(map(os.path.isfile, shards))):
        return [single + SUFFIX], None
    if missing := [os.path.basename(shard) + SUFFIX for shard in shards if not stored_file(shard)]:
        raise MissingFileError(f"shards that {index!r} lists are missing: {', '.join(map(repr, missing))}")
    return ([stored_file(shard) or shard for shard in shards], kept) if shards else None


def find_weights(
    folder: str, variant: str | None, use_safetensors: bool | None, named_in_config: str | None
) -> tuple[list[str], dict[str, Any] | None]:
    """Returns the files, by transformers' order of preference, and their index if they have one."""
    tag = f".{variant}" if variant else ""
    kinds: list[tuple[str | None, str | None]] = []
    if named_in_config is not None:
        _check_beside(named_in_config)
        kinds.append(
            (None, named_in_config) if named_in_config.endswith(".json") else (named_in_config, None)
        )
    else:
        if use_safetensors is not False:
            kinds.append((f"model{tag}.safetensors", f"model.safetensors.index{tag}.json"))
        if not use_safetensors:
            kinds.append((f"pytorch_model{tag}.bin", f"pytorch_model.bin.index{tag}.json"))
    for single, index in kinds:
        if found := _find_of_kind(
            single and os.path.join(folder, single), index and os.path.join(folder, index)
        ):
            return found
    names = [name for single, index in kinds for name in (single and single + SUFFIX, index) if name]
    raise MissingFileError(f"{folder!r} holds none of {', '.join(map(repr, names))}")
