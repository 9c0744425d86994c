"""Saving tensors as a compressed safetensors file."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from hansa import _native
from hansa._base import Base, BaseSource, base_of
from hansa._brief import shown
from hansa._calls import Call
from hansa._errors import ArgumentError, encoded_text, flag
from hansa._files import File, encoded_path, naming
from hansa._location import StorageOptions
from hansa._source import reading
from hansa._targets import name_of_place, open_target, place_to_write
from hansa._views import operand_view, readable


def write_model(
    tensors: Mapping[str, Any],
    place: Any,
    metadata: Mapping[str, str] | None,
    *,
    compress: bool,
    durable: bool,
    replace: bool = True,
    best: bool = False,
    base: BaseSource | Base | None = None,
    superseded: Sequence[str] = (),
    storage_options: StorageOptions | None = None,
) -> None:
    """`place` is from `place_to_write`. A `durable` file is synced, and gets any folders that it lacks."""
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
    earlier = base_of(base, name_of_place(place), storage_options, saved)
    call = Call(force=replace, sync=durable, parents=durable)

    def save(options: Any, given: object, _kept_alive: object) -> None:
        destination = options, given, best, earlier and earlier.handle
        paths = tuple(map(encoded_path, superseded))
        with reading(earlier.readers if earlier else (), call.halt):
            _native.model_save(destination, texts, layouts, metadata is not None, compress, paths)

    with naming(name_of_place(place)):
        target = open_target(place, earlier, call.halt)
        try:
            call.run(save, target or encoded_path(place), saved, stacklevel=4)
            if target:
                target.commit()
        except BaseException:
            if target:
                target.discard()
            raise


def save_file(
    tensors: Mapping[str, Any],
    filename: File,
    metadata: Mapping[str, str] | None = None,
    *,
    compress: bool | None = None,
    best: bool = False,
    base: BaseSource | None = None,
    storage_options: StorageOptions | None = None,
) -> None:
    """Saves tensors as safetensors does, but as an archive of that file, which is never made itself.

    By custom an archive's name ends in ".safetensors.hansa". A name that ends in ".safetensors" or ".sft"
    gets the plain file, as other programs expect, unless `compress` says otherwise. `best` is as in
    `hansa.compress`. With `base`, as in `safe_open`, only what differs from it is stored.

    The tensors may be of any kind, have any strides and share memory. An existing file is replaced once the
    new one is whole. `filename` may also be a binary file object, or a URL with fsspec's `storage_options`.
    """
    place = place_to_write(filename, storage_options)
    path = name_of_place(place)
    has_plain_name = path.lower().endswith((".safetensors", ".sft"))
    compresses = not has_plain_name if compress is None else flag(compress, "compress")
    if not compresses and (flag(best, "best") or base is not None):
        raise ArgumentError(
            f"best and base need an archive, and {path!r} would be a plain file; "
            "pass compress=True, or end its name in .hansa"
        )
    write_model(
        tensors,
        place,
        metadata,
        compress=compresses,
        durable=False,
        best=flag(best, "best"),
        base=base,
        storage_options=storage_options,
    )


def save(
    tensors: Mapping[str, Any],
    metadata: Mapping[str, str] | None = None,
    *,
    compress: bool = True,
    best: bool = False,
    base: BaseSource | None = None,
) -> bytes:
    """Returns what `save_file` would write: an archive, or without `compress` the safetensors file itself."""
    file = io.BytesIO()
    save_file(tensors, file, metadata, compress=flag(compress, "compress"), best=best, base=base)
    return file.getvalue()
