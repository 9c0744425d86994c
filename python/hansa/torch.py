"""Takes the place of `safetensors.torch`, packs models, and compresses activations."""

from collections.abc import Mapping
from typing import Any

from hansa import _load, _tied
from hansa._activations import compress_activations
from hansa._base import BaseSource
from hansa._errors import ArgumentError, flag
from hansa._files import File
from hansa._location import StorageOptions
from hansa._pack_report import PackReport, warn_of_surprises
from hansa._save import save, save_file
from hansa._source import Source
from hansa._torch import torch_if_module

__all__ = [
    "PackReport",
    "compress_activations",
    "load",
    "load_file",
    "load_model",
    "pack_model",
    "save",
    "save_file",
    "save_model",
]


def load_file(
    filename: File,
    device: Any = "cpu",
    *,
    backend: str = "mmap",
    base: BaseSource | None = None,
    storage_options: StorageOptions | None = None,
) -> dict[str, Any]:
    """Returns every tensor of a safetensors file or its archive, by name, as PyTorch tensors."""
    return _load.load_file(
        filename, "pt", device, backend=backend, base=base, storage_options=storage_options
    )


def load(data: bytes, *, base: BaseSource | None = None) -> dict[str, Any]:
    """Is `load_file` for a file's content, in any bytes-like object."""
    return _load.load_file(Source.of_bytes(data), "pt", base=base)


def save_model(
    model: Any,
    filename: File,
    metadata: Mapping[str, str] | None = None,
    force_contiguous: bool = True,
    *,
    compress: bool | None = None,
    best: bool = False,
    base: BaseSource | None = None,
    storage_options: StorageOptions | None = None,
) -> None:
    """Saves a module's state as `save_file` does, but tied tensors under only one of their names.

    The metadata maps each name that was left out to the one that was kept. `force_contiguous` changes
    nothing, since any strides can be saved.
    """
    flag(force_contiguous, "force_contiguous")
    if not isinstance(metadata, Mapping | None):
        raise ArgumentError("metadata must map strings to strings")
    state = _tied.state_of(model)
    left_out = _tied.stand_ins(state)
    save_file(
        {name: tensor for name, tensor in state.items() if name not in left_out},
        filename,
        {**left_out, **(metadata or {})} if left_out else metadata,
        compress=compress,
        best=best,
        base=base,
        storage_options=storage_options,
    )


def load_model(
    model: Any,
    filename: File,
    strict: bool = True,
    device: Any = "cpu",
    *,
    backend: str = "mmap",
    base: BaseSource | None = None,
    storage_options: StorageOptions | None = None,
) -> tuple[set[str], list[str]]:
    """Loads a file into a module. Of tied tensors the file needs only one.

    Returns the names that the file lacks, and those that the module has no place for. With `strict`, any such
    name raises `hansa.MismatchError`.
    """
    is_strict = flag(strict, "strict")
    tensors = load_file(filename, device, backend=backend, base=base, storage_options=storage_options)
    return _tied.load_into(model, tensors, is_strict)


def pack_model(model: Any) -> PackReport:
    """Packs the bfloat16 weights of the model's linear layers and embeddings, in place and without loss.

    They then take about 75% of their memory. Tied weights stay tied, gradients flow as they did,
    and `state_dict()` gives the original values. The report names what stayed as it was, and why.
    """
    if not torch_if_module(model):
        raise ArgumentError(f"expected a torch.nn.Module, not {type(model).__name__}")
    from hansa import _pack_model

    report = _pack_model.pack_model(model)
    warn_of_surprises(report)
    return report
