"""Saving tensors as a compressed safetensors file."""

from collections.abc import Mapping, Sequence
from typing import Any

from hansa import _native
from hansa._base import Base, BaseSource
from hansa._brief import shown
from hansa._calls import Call
from hansa._errors import ArgumentError, encoded_text, flag
from hansa._files import FileName, encoded_path, naming, path_of
from hansa._views import operand_view, readable


def write_model(
    tensors: Mapping[str, Any],
    path: str,
    metadata: Mapping[str, str] | None,
    *,
    compress: bool,
    durable: bool,
    replace: bool = True,
    best: bool = False,
    base: BaseSource | None = None,
    superseded: Sequence[str] = (),
) -> None:
    """A `durable` file is synced, and gets any folders that it lacks."""
    if not isinstance(tensors, Mapping) or not isinstance(metadata, Mapping | None):
        raise ArgumentError("tensors must map names to tensors, and metadata strings to strings")
    pairs = metadata or {}
    texts = (
        *(encoded_text(name, "a tensor's name") for name in tensors),
        *(encoded_text(key, "a metadata key") for key in pairs),
        *(encoded_text(value, f"the metadata for {shown(key)}") for key, value in pairs.items()),
    )
    saved = [
        (tensor, operand_view(readable(tensor), f"tensor {shown(name)}")) for name, tensor in tensors.items()
    ]
    layouts = tuple(view.layout for _, view in saved)
    earlier = None if base is None else Base(base, saved)

    def save(options: Any, _kept_alive: object) -> None:
        _native.model_save(
            options,
            encoded_path(path),
            texts,
            layouts,
            metadata is not None,
            compress,
            best,
            earlier and earlier.handle,
            tuple(map(encoded_path, superseded)),
        )

    with naming(path):
        Call(force=replace, sync=durable, parents=durable).run(save, saved, stacklevel=4)


def save_file(
    tensors: Mapping[str, Any],
    filename: FileName,
    metadata: Mapping[str, str] | None = None,
    *,
    compress: bool | None = None,
    best: bool = False,
    base: BaseSource | None = None,
) -> None:
    """Saves tensors as safetensors does, but as an archive of that file, which is never made itself.

    By custom an archive's name ends in ".safetensors.hansa". A name that ends in ".safetensors" or ".sft"
    gets the plain file, as other programs expect, unless `compress` says otherwise. `best` is as in
    `hansa.compress`. With `base`, as in `safe_open`, only what differs from it is stored.

    The tensors may be of any kind, have any strides and share memory. An existing file is replaced once the
    new one is whole.
    """
    path = path_of(filename)
    has_plain_name = path.lower().endswith((".safetensors", ".sft"))
    compresses = not has_plain_name if compress is None else flag(compress, "compress")
    if not compresses and (flag(best, "best") or base is not None):
        raise ArgumentError(f"best and base need an archive, and {path!r} would be a plain file")
    write_model(
        tensors, path, metadata, compress=compresses, durable=False, best=flag(best, "best"), base=base
    )
