"""Takes the place of `safetensors.numpy` for files."""

from collections.abc import Mapping
from typing import Any

from hansa import _load, _save
from hansa._base import BaseSource
from hansa._files import FileName

__all__ = ["load_file", "save_file"]


def load_file(filename: FileName, *, backend: str = "mmap", base: BaseSource | None = None) -> dict[str, Any]:
    """Returns every tensor of a safetensors file or its archive, by name, as NumPy arrays."""
    return _load.load_file(filename, "np", backend=backend, base=base)


def save_file(
    tensor_dict: Mapping[str, Any],
    filename: FileName,
    metadata: Mapping[str, str] | None = None,
    *,
    compress: bool | None = None,
    best: bool = False,
    base: BaseSource | None = None,
) -> None:
    """Is `hansa.save_file`, with the argument names of `safetensors.numpy`."""
    _save.save_file(tensor_dict, filename, metadata, compress=compress, best=best, base=base)
