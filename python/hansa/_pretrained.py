"""Loading a compressed folder with transformers, through the state dict that it accepts in place of files."""

import io
import json
import os
from typing import Any

from hansa._errors import ArgumentError, DataError, MissingFileError
from hansa._files import FileName, naming, path_of
from hansa._load import TensorSlice, safe_open
from hansa._model import Model, OriginalFile

_SUFFIX = ".hansa"
_CONFIG_OPTIONS = ("trust_remote_code", "code_revision", "cache_dir", "token", "local_files_only")


def _stored(path: str) -> str | None:
    return next((each for each in (path + _SUFFIX, path) if os.path.isfile(each)), None)


def _read_index(path: str) -> dict[str, str]:
    """Returns the shard of each tensor."""
    with naming(path), open(path, "rb") as file:
        try:
            shards = dict(json.load(file)["weight_map"])
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise DataError(f"this is not a valid index of shards: {error!r}") from None
        for shard in shards.values():
            if not isinstance(shard, str) or os.path.basename(shard) != shard or "\0" in shard:
                raise DataError(f"a shard must lie beside its index, and {shard!r} does not")
    return shards


def _find_weights(
    folder: str, variant: str | None, use_safetensors: bool | None
) -> tuple[list[str], set[str]]:
    """Returns the files, in transformers' order of preference, and the tensors that they must hold."""
    tag = f".{variant}" if variant else ""
    kinds = [("model", "safetensors")] * (use_safetensors is not False) + [("pytorch_model", "bin")] * (
        not use_safetensors
    )
    for stem, extension in kinds:
        if single := _stored(os.path.join(folder, f"{stem}{tag}.{extension}")):
            return [single], set()
        index = os.path.join(folder, f"{stem}.{extension}.index{tag}.json")
        if os.path.isfile(index):
            shards = _read_index(index)
            found = {name: _stored(os.path.join(folder, name)) for name in sorted(set(shards.values()))}
            if missing := [name + _SUFFIX for name, path in found.items() if path is None]:
                raise MissingFileError(
                    f"{folder!r} lacks shards that its index lists: {', '.join(map(repr, missing))}"
                )
            return [path for path in found.values() if path], set(shards)
    names = " or ".join(f"{stem}{tag}.{extension}{_SUFFIX}" for stem, extension in kinds)
    raise MissingFileError(f"{folder!r} holds no {names}, and no index of shards")


def _read_weights(path: str, weights_only: bool) -> dict[str, Any]:
    if path.removesuffix(_SUFFIX).endswith(".bin"):
        import torch

        with io.BufferedReader(OriginalFile(Model(path)), 1 << 18) as original:
            return dict(torch.load(original, map_location="cpu", weights_only=weights_only))
    with safe_open(path, "pt") as file:
        return {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118


def _first_float_type(weights: dict[str, Any]) -> Any:
    """What transformers takes for a model whose config names no type."""
    import torch

    names = {"F64": torch.float64, "F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
    types = (
        names.get(each.get_dtype()) if isinstance(each, TensorSlice) else each.dtype
        for each in weights.values()
    )
    return next((each for each in types if each in names.values()), torch.float32)


def _concrete_class(model_class: Any, config: Any, options: dict[str, Any]) -> Any:
    """An Auto class needs a path, so it makes an empty model to show which class it would choose."""
    import torch
    import transformers

    if issubclass(model_class, transformers.PreTrainedModel):
        return model_class
    with torch.device("meta"):
        return type(model_class.from_config(config, trust_remote_code=options.get("trust_remote_code")))


def from_pretrained(model_class: Any, folder: FileName, *model_args: Any, **kwargs: Any) -> Any:
    """Loads a transformers model from a folder that `hansa compress` made, single or sharded.

    `model_class` is an Auto class or a model's own, and the other arguments are those of its `from_pretrained`.
    Each tensor is decoded into memory when the model needs it. Nothing is written or patched.
    """
    if not (isinstance(model_class, type) and hasattr(model_class, "from_pretrained")):
        raise ArgumentError(f"expected a model class such as AutoModelForCausalLM, not {model_class!r}")
    import transformers

    root = path_of(folder)
    if not os.path.isdir(root):
        raise MissingFileError(f"{root!r} is not a folder")
    path = os.path.join(root, kwargs.pop("subfolder", "")).rstrip("/") or "/"
    files, listed = _find_weights(path, kwargs.pop("variant", None), kwargs.pop("use_safetensors", None))
    weights: dict[str, Any] = {}
    for file in files:
        weights |= _read_weights(file, kwargs.get("weights_only", True))
    if lost := sorted(listed - weights.keys()):
        raise DataError(f"no shard in {path!r} holds {lost[0]!r}, which the index lists")

    options = {name: kwargs[name] for name in _CONFIG_OPTIONS if name in kwargs}
    config = kwargs["config"] = kwargs.get("config") or path
    if not isinstance(config, transformers.PreTrainedConfig):
        config_class = getattr(model_class, "config_class", None) or transformers.AutoConfig
        config = config_class.from_pretrained(config, **options)
    wanted = kwargs.pop("torch_dtype", None)
    wanted = kwargs.get("dtype") or wanted or "auto"
    kwargs["dtype"] = (config.dtype or _first_float_type(weights)) if wanted == "auto" else wanted
    if "generation_config" not in kwargs and os.path.isfile(os.path.join(path, "generation_config.json")):
        kwargs["generation_config"] = transformers.GenerationConfig.from_pretrained(path)

    concrete = _concrete_class(model_class, config, options)
    kwargs.pop("code_revision", None)
    loaded = concrete.from_pretrained(None, *model_args, state_dict=weights, **kwargs)
    model = loaded[0] if kwargs.get("output_loading_info") else loaded
    model.name_or_path = model.config.name_or_path = root
    return loaded
