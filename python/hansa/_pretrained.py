"""Loading a compressed folder with transformers.

It has no hook for other kinds of file. Its public `state_dict=` cannot be combined with a folder, and loses
all that it would learn from one. So the functions that find and open weights are replaced during the call.
"""

import contextlib
import importlib
import json
import os
import threading
from collections.abc import Iterator
from typing import Any

from hansa import _native
from hansa._base import Base, BaseSource, base_of
from hansa._brief import shown
from hansa._calls import Call
from hansa._errors import ArgumentError, DataError, MissingFileError, UnsupportedError
from hansa._files import FileName, encoded_path, naming, path_of
from hansa._load import safe_open
from hansa._open import OriginalFile

SUFFIX = ".hansa"
_REPLACED = ("_get_resolved_checkpoint_files", "cached_file", "load_state_dict")
_standing_in = threading.RLock()


def _unpickle(path: str, map_location: Any, weights_only: bool, base: Base | None) -> Any:
    torch = importlib.import_module("torch")
    with OriginalFile(path, base) as file:
        try:
            return torch.load(file, map_location, weights_only=weights_only)
        finally:
            # PyTorch hides a failed read behind errors of its own.
            if file.original.failure:
                raise file.original.failure


def _find_weights(
    folder: str,
    base: Base | None,
    variant: str | None = None,
    use_safetensors: bool | None = None,
    name: object = None,
) -> tuple[list[str], str | None]:
    """Returns the files, and their index if they have one."""
    if not isinstance(name, str | None) or "\0" in (name or ""):
        raise DataError(f"{folder!r}: the config names weights that no file can be called")
    found = Call().run(
        _native.find_weights,
        encoded_path(folder),
        encoded_path(variant) if variant else None,
        None if name is None else encoded_path(name),
        base and base.handle,
        use_safetensors is False,
        bool(use_safetensors),
    )
    paths = [os.fsdecode(path) for path, _ in found]
    return (sorted(paths[1:]), paths[0]) if found[0][1] else (paths, None)


def _as_transformers_keeps(index_path: str) -> dict[str, Any]:
    with naming(index_path), open(index_path, "rb") as file:
        index = json.load(file)
    metadata = index["metadata"] if isinstance(index.get("metadata"), dict) else {}
    return {**metadata, "all_checkpoint_keys": list(index["weight_map"]), "weight_map": index["weight_map"]}


class _StandIns:
    """For any other folder or file, each calls the function that it replaces."""

    def __init__(self, module: Any, folder: str, base: Base | None) -> None:
        self._module, self._folder, self._base = module, folder, base
        self.originals = {name: getattr(module, name) for name in _REPLACED}

    def _get_resolved_checkpoint_files(self, *args: Any, **kwargs: Any) -> Any:
        if str(kwargs.get("pretrained_model_name_or_path")) != self._folder:
            return self.originals["_get_resolved_checkpoint_files"](*args, **kwargs)
        files, index = _find_weights(
            os.path.join(self._folder, (kwargs.get("download_kwargs") or {}).get("subfolder", "")),
            self._base,
            kwargs.get("variant"),
            kwargs.get("use_safetensors"),
            kwargs.get("transformers_explicit_filename"),
        )
        # The first name decides how all are opened.
        return sorted(files, key=lambda file: not file.endswith(SUFFIX)), index and _as_transformers_keeps(
            index
        )

    def cached_file(self, folder: Any, name: str, **kwargs: Any) -> Any:
        if str(folder) == self._folder and not name.endswith(".json"):
            parent, last = os.path.split(os.path.join(folder, kwargs.get("subfolder") or "", name))
            with contextlib.suppress(MissingFileError):
                return _find_weights(parent, self._base, name=last)[0][0]
        return self.originals["cached_file"](folder, name, **kwargs)

    def load_state_dict(
        self, file: Any, map_location: Any = "cpu", weights_only: bool = True, **kwargs: Any
    ) -> Any:
        path = os.fspath(file)
        if not path.endswith(SUFFIX):
            return self.originals["load_state_dict"](file, map_location, weights_only, **kwargs)
        if not path.endswith(".safetensors" + SUFFIX):
            return _unpickle(path, map_location, weights_only, self._base)
        with safe_open(path, "pt", base=self._base) as opened:
            lazy = {name: opened.get_slice(name) for name in opened.keys()}  # noqa: SIM118
        if map_location == "meta":
            torch, types = self._module.torch, self._module.str_to_torch_dtype
            return {
                name: torch.empty(each.get_shape(), dtype=types[each.get_dtype()], device="meta")
                for name, each in lazy.items()
            }
        if self._module.is_deepspeed_zero3_enabled():
            return {name: each[...] for name, each in lazy.items()}
        return lazy


@contextlib.contextmanager
def _reading_archives(folder: str, base: Base | None) -> Iterator[None]:
    module = importlib.import_module("transformers.modeling_utils")
    if not all(hasattr(module, name) for name in (*_REPLACED, "convert_and_load_state_dict_in_model")):
        raise UnsupportedError("this version of transformers is not supported; version 5 is")
    with _standing_in:
        stand_ins = _StandIns(module, folder, base)
        vars(module).update({name: getattr(stand_ins, name) for name in _REPLACED})
        try:
            yield
        finally:
            vars(module).update(stand_ins.originals)


def from_pretrained(
    model_class: Any, folder: FileName, *model_args: Any, base: BaseSource | None = None, **kwargs: Any
) -> Any:
    """Loads a transformers model from a folder that `hansa compress` made, single or sharded.

    `model_class` is an Auto class or a model's own, and the other arguments are those of its
    `from_pretrained`. Each tensor is decoded into memory when the model needs it. A delta needs its `base`,
    as in `safe_open`.
    """
    if not hasattr(model_class, "from_pretrained"):
        raise ArgumentError(f"expected a model class such as AutoModelForCausalLM, not {shown(model_class)}")
    path = path_of(folder)
    if not os.path.isdir(path):
        raise MissingFileError(f"{path!r} is not a folder")
    with _reading_archives(path, base_of(base)):
        return model_class.from_pretrained(path, *model_args, **kwargs)
