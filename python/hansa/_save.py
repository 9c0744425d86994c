"""Saving tensors as a compressed safetensors file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hansa import _native
from hansa._errors import ArgumentError, flag
from hansa._files import FileName, naming, path_of, replacing
from hansa._torch import torch_if_instance
from hansa._views import operand_view


def _encoded(text: object, what: str) -> bytes:
    if not isinstance(text, str):
        raise ArgumentError(f"{what} must be a string, not {text!r}")
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise ArgumentError(f"{what}, {text!r}, is not valid Unicode") from None


def _readable(tensor: Any) -> Any:
    if isinstance(tensor, np.ndarray) and not tensor.dtype.isnative:
        return tensor.astype(tensor.dtype.newbyteorder())
    return tensor.cpu() if torch_if_instance(tensor) and not (tensor.is_cpu or tensor.is_meta) else tensor


def write_model(
    tensors: Mapping[str, Any],
    path: str,
    metadata: Mapping[str, str] | None,
    *,
    compress: bool,
    durable: bool,
) -> None:
    if not isinstance(tensors, Mapping) or not isinstance(metadata, Mapping | None):
        raise ArgumentError("tensors must map names to tensors, and metadata strings to strings")
    pairs = metadata or {}
    texts = (
        *(_encoded(name, "a tensor's name") for name in tensors),
        *(_encoded(key, "a metadata key") for key in pairs),
        *(_encoded(value, f"the metadata for {key!r}") for key, value in pairs.items()),
    )
    views = [operand_view(_readable(tensor), f"tensor {name!r}") for name, tensor in tensors.items()]
    with naming(path), replacing(path, durable) as descriptor:
        _native.model_save(
            descriptor, texts, tuple(view.layout for view in views), metadata is not None, compress
        )


def save_file(
    tensors: Mapping[str, Any],
    filename: FileName,
    metadata: Mapping[str, str] | None = None,
    *,
    compress: bool | None = None,
) -> None:
    """Saves tensors as safetensors does, but as an archive of that file, which is never made itself.

    By custom an archive's name ends in ".safetensors.hansa". A name that ends in ".safetensors" or ".sft"
    gets the plain file, as other programs expect, unless `compress` says otherwise.

    The tensors may be of any kind, have any strides and share memory. An existing file is replaced once the
    new one is whole.
    """
    path = path_of(filename)
    has_plain_name = path.lower().endswith((".safetensors", ".sft"))
    compresses = not has_plain_name if compress is None else flag(compress, "compress")
    write_model(tensors, path, metadata, compress=compresses, durable=False)
