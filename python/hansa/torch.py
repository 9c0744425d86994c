"""Takes the place of `safetensors.torch` for files, and compresses activations."""

from typing import Any

from hansa import _load
from hansa._activations import compress_activations
from hansa._base import BaseSource
from hansa._files import FileName
from hansa._save import save_file

__all__ = ["compress_activations", "load_file", "save_file"]


def load_file(
    filename: FileName, device: Any = "cpu", *, backend: str = "mmap", base: BaseSource | None = None
) -> dict[str, Any]:
    """Returns every tensor of a safetensors file or its archive, by name, as PyTorch tensors."""
    return _load.load_file(filename, "pt", device, backend=backend, base=base)
