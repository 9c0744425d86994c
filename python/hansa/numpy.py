"""Takes the place of `safetensors.numpy`."""

from collections.abc import Mapping
from typing import Any

from hansa import _load, _save
from hansa._base import BaseSource
from hansa._files import File
from hansa._location import StorageOptions
from hansa._source import Source

__all__ = ["load", "load_file", "save", "save_file"]


def load_file(
    filename: File,
    *,
    backend: str = "mmap",
    base: BaseSource | None = None,
    storage_options: StorageOptions | None = None,
) -> dict[str, Any]:
    """Returns every tensor of a safetensors file or its archive, by name, as NumPy arrays."""
    return _load.load_file(filename, "np", backend=backend, base=base, storage_options=storage_options)


def load(data: bytes, *, base: BaseSource | None = None) -> dict[str, Any]:
    """Is `load_file` for a file's content, in any bytes-like object."""
    return _load.load_file(Source.of_bytes(data), "np", base=base)


def save_file(
    tensor_dict: Mapping[str, Any],
    filename: File,
    metadata: Mapping[str, str] | None = None,
    *,
    compress: bool | None = None,
    best: bool = False,
    base: BaseSource | None = None,
    storage_options: StorageOptions | None = None,
) -> None:
    """Is `hansa.save_file`, with the argument names of `safetensors.numpy`."""
    _save.save_file(
        tensor_dict,
        filename,
        metadata,
        compress=compress,
        best=best,
        base=base,
        storage_options=storage_options,
    )


def save(
    tensor_dict: Mapping[str, Any],
    metadata: Mapping[str, str] | None = None,
    *,
    compress: bool = True,
    best: bool = False,
    base: BaseSource | None = None,
) -> bytes:
    """Returns what `save_file` would write: an archive, or without `compress` the safetensors file itself."""
    return _save.save(tensor_dict, metadata, compress=compress, best=best, base=base)
