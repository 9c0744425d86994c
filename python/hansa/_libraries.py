"""All that Hansa replaces in other libraries, with the table of it at the end.

None has a hook for other kinds of file. transformers' public `state_dict=` cannot be combined with a folder,
and loses all that it would learn from one. So the functions that find and open weights are stood in for, and
everything else, from configs and tokenizers to devices and quantisers, stays the library's own work.
"""

import contextlib
import importlib
import json
import os
from typing import Any

from hansa._brief import shown
from hansa._errors import DataError, MissingFileError
from hansa._files import naming
from hansa._hub import SUFFIX, Repository, could_be_repository
from hansa._load import safe_open
from hansa._patching import Library, Request, finder, reader
from hansa._weights import Archive, Weights

_MODEL = "pretrained_model_name_or_path"


def _open(archive: Archive, framework: str = "pt", device: Any = "cpu", **_: Any) -> safe_open:
    return archive.open(device)


def _torchao_metadata(request: Request) -> Any:
    """Without it, quantised tensors would not be put together, and their layers would stay random."""
    files = request["checkpoint_files"]
    return request.pass_on(
        checkpoint_files=[file.under_plain_name() if isinstance(file, Archive) else file for file in files]
    )


def _transformers_checkpoint(request: Request) -> Any:
    name = request["transformers_explicit_filename"]
    # transformers refuses a config that names a pickle.
    is_refused = isinstance(name, str) and name.endswith(".bin") and name != "adapter_model.bin"
    if request["gguf_file"] or is_refused:
        return request.pass_on()
    found = request.load.find(
        request[_MODEL],
        request["download_kwargs"] or {},
        name=name,
        variant=request["variant"],
        use_safetensors=request["use_safetensors"],
    )
    if found is None:
        files, metadata = request.pass_on()
        return files and [request.load.read_by_us(file) for file in files], metadata
    files = map(request.load.read_by_us, found.files)
    # The first name decides how all are opened.
    return sorted(files, key=lambda file: not file.endswith(SUFFIX)), found.shard_metadata()


def _transformers_extra_file(request: Request) -> Any:
    """Some models keep a head in a file of its own, and go without it if that is not found."""
    found = None
    if not request["filename"].endswith(".json"):
        with contextlib.suppress(MissingFileError):
            found = request.load.find_file(request["path_or_repo_id"], request.arguments, request["filename"])
    return found or request.pass_on()


def _transformers_state_dict(
    checkpoint_file: Archive, map_location: Any = "cpu", weights_only: bool = True, *_: Any, **__: Any
) -> Any:
    if not checkpoint_file.is_safetensors and not checkpoint_file.load.packs:
        return checkpoint_file.read(map_location, weights_only)
    modeling = importlib.import_module("transformers.modeling_utils")
    lazy = checkpoint_file.slices()
    if map_location == "meta":
        types = modeling.str_to_torch_dtype
        return {
            name: modeling.torch.empty(each.get_shape(), dtype=types[each.get_dtype()], device="meta")
            for name, each in lazy.items()
        }
    return {name: each[...] for name, each in lazy.items()} if modeling.is_deepspeed_zero3_enabled() else lazy


def _transformers_read_late(request: Request) -> Any:
    """Its threads would read every tensor before the first is packed."""
    return request.pass_on(thread_pool=None)


def _transformers_pack_parameter(request: Request) -> None:
    from hansa._pack_model import pack_loaded

    request.pass_on()
    is_adapter = getattr(request["model"], "_hf_peft_config_loaded", False)
    if request["hf_quantizer"] is None and not is_adapter:
        module, _, key = request["target_name"].rpartition(".")
        pack_loaded(request["model"].get_submodule(module), key)


def _diffusers_file(request: Request) -> Any:
    name = request["weights_name"]
    if isinstance(request[_MODEL], Archive):
        return request[_MODEL]
    if name.endswith(".json"):
        return request.pass_on()
    found = request.load.find_file(request[_MODEL], request.arguments, name)
    return request.load.read_by_us(found or request.pass_on())


def _check_promised_tensors(found: Weights, promised: list[str]) -> None:
    """diffusers believes the index, and would leave a tensor that no shard has as its memory was."""
    archives = [file for file in found.files if isinstance(file, Archive) and file.is_safetensors]
    if not archives:
        return
    lacking = set(promised)
    for file in found.files:
        with file.open() if isinstance(file, Archive) else safe_open(file) as shard:
            lacking.difference_update(shard.keys())
    if lacking:
        raise DataError(
            f"{found.index_path!r}: no shard has the tensor {shown(min(lacking))}, which this index lists"
        )


def _diffusers_shards(request: Request) -> Any:
    name = os.path.basename(request["index_filename"])
    found = request.load.find(request[_MODEL], request.arguments, name=name)
    metadata = found and found.shard_metadata()
    if found and metadata:
        _check_promised_tensors(found, metadata["all_checkpoint_keys"])
    files, metadata = (found.files, metadata) if found and metadata else request.pass_on()
    return [request.load.read_by_us(file) for file in files], metadata


def _read_and_pack(archive: Archive) -> dict[str, Any]:
    """diffusers wants all of a file's tensors at once, so each is packed before its module is known."""
    from hansa._pack_model import pack_if_likely

    return {name: pack_if_likely(name, tensor[...]) for name, tensor in archive.slices().items()}


def _diffusers_state_dict(
    checkpoint_file: Archive, disable_mmap: Any = False, map_location: Any = "cpu"
) -> Any:
    packs = checkpoint_file.load.packs and checkpoint_file.is_safetensors and str(map_location) == "cpu"
    state = _read_and_pack(checkpoint_file) if packs else checkpoint_file.read(map_location)
    loading = importlib.import_module("diffusers.models.model_loading_utils")
    if not isinstance(state, dict) or not hasattr(loading, "_TorchStateDict"):
        return state
    if not checkpoint_file.is_safetensors:
        return loading._TorchStateDict(state)
    # A LoRA's settings are in its metadata.
    with checkpoint_file.open() as file:
        return loading._TorchStateDict(state, metadata=file.metadata())


def _components_of(repository: Repository, index_name: str) -> list[str]:
    path = os.path.join(repository.folder, index_name)
    if index_name not in repository.names_in(repository.folder):
        return []
    repository.fetch([path])
    try:
        with naming(path), open(path, "rb") as file:
            return [name for name, value in json.load(file).items() if isinstance(value, list)]
    except (ValueError, AttributeError) as error:
        raise DataError(f"{path!r}: this is not a valid index of a pipeline's components: {error}") from None


def _diffusers_download(request: Request) -> Any:
    """Its own would take the archives of every variant, and in a compressed cache the plain files."""
    name = request["pretrained_model_name"]
    if not could_be_repository(name):
        return request.pass_on()
    repository = request.load.repository(name, request.arguments)
    root = repository.folder
    folders = {
        each: os.path.join(root, each) for each in _components_of(repository, request["cls"].config_name)
    }
    if not any(map(repository.has_archives_in, (root, *folders.values()))):
        return request.pass_on()
    wanted = []
    for folder in root, *(folder for each, folder in folders.items() if each not in request.arguments):
        names = repository.names_in(folder)
        is_model = folder == root or any(each.endswith((SUFFIX, ".safetensors", ".bin")) for each in names)
        settings = [each for each in names if each.endswith((".json", ".py", ".jinja", "README.md"))]
        wanted += [os.path.join(folder, each) for each in (settings if is_model else names)]
    repository.fetch(wanted)
    return request.load.lend_folder(repository)


def _diffusers_variants(request: Request) -> Any:
    folder, variant = os.fspath(request["folder"]), request["variant"]
    repository = request.load.repository_behind(folder)
    if repository is None or variant is None:
        return request.pass_on()
    return {
        component: variant
        for component in request["config"]
        for name in repository.names_in(os.path.join(folder, component))
        if name.partition(".")[2].startswith((f"{variant}.", f"{variant}-"))
    }


def _peft_weights(request: Request) -> Any:
    """PEFT renames what it has read, so it must do the reading. It takes the archive for a Hub id, which the
    readers of the table then answer for."""
    names = "adapter_model.safetensors", "adapter_model.bin"
    found = request.load.find_file(request["model_id"], request.arguments, *names)
    if isinstance(found, Archive):
        return request.pass_on(model_id=found)
    if found is None:
        return request.pass_on()
    return request.pass_on(model_id=os.path.dirname(found), hf_hub_download_kwargs={})


def _module_weights(request: Request) -> Any:
    names = "model.safetensors", "pytorch_model.bin"
    found = request.load.find_file(request["model_name_or_path"], request.arguments, *names)
    if not isinstance(found, Archive):
        return request.pass_on()
    module, state = request["model"], found.read()
    if module is None:
        return state
    # safetensors keeps only one name of a tensor that has several.
    own = module.state_dict(keep_vars=True)
    stored = {id(own[name]): state[name] for name in own if name in state}
    module.load_state_dict(
        {name: stored[id(each)] for name, each in own.items() if id(each) in stored} | state
    )
    return module


_TRANSFORMERS = ("transformers.modeling_utils",)
_TRANSFORMERS_TORCHAO = ("transformers.quantizers.quantizer_torchao",)
_DIFFUSERS = ("diffusers.models.modeling_utils",)
_DIFFUSERS_LORA = ("diffusers.loaders.lora_base",)
_DIFFUSERS_READING = ("diffusers.models.model_loading_utils", "diffusers.loaders.single_file_utils")
_DIFFUSERS_PIPELINE = ("diffusers.pipelines.pipeline_utils",)
_DIFFUSERS_TORCHAO = ("diffusers.quantizers.torchao.torchao_quantizer",)
_PEFT = ("peft.utils.save_and_load",)

LIBRARIES = (
    Library(
        "transformers",
        "5.27",
        (
            finder(
                _TRANSFORMERS,
                "_get_resolved_checkpoint_files",
                f"{_MODEL} variant gguf_file use_safetensors transformers_explicit_filename download_kwargs",
                _transformers_checkpoint,
            ),
            finder(_TRANSFORMERS, "cached_file", "path_or_repo_id filename", _transformers_extra_file),
            reader(
                _TRANSFORMERS, "load_state_dict", "checkpoint_file map_location", _transformers_state_dict
            ),
            finder(
                _TRANSFORMERS_TORCHAO,
                "TorchAoHfQuantizer.set_metadata",
                "checkpoint_files",
                _torchao_metadata,
            ),
            reader(_TRANSFORMERS + _TRANSFORMERS_TORCHAO, "safe_open", "", _open),
        ),
        # Since version 5 a state dict may hold slices, which are read when the model needs them.
        needs=((*_TRANSFORMERS, "convert_and_load_state_dict_in_model"),),
    ),
    Library(
        "diffusers",
        "0.44",
        (
            finder(
                _DIFFUSERS + _DIFFUSERS_LORA, "_get_model_file", f"{_MODEL} weights_name", _diffusers_file
            ),
            finder(_DIFFUSERS, "_get_checkpoint_shard_files", f"{_MODEL} index_filename", _diffusers_shards),
            reader(
                _DIFFUSERS + _DIFFUSERS_LORA + _DIFFUSERS_READING,
                "load_state_dict",
                "checkpoint_file disable_mmap map_location",
                _diffusers_state_dict,
            ),
            finder(
                _DIFFUSERS_PIPELINE,
                "DiffusionPipeline.download",
                "pretrained_model_name",
                _diffusers_download,
            ),
            finder(
                _DIFFUSERS_PIPELINE, "_identify_model_variants", "folder variant config", _diffusers_variants
            ),
            finder(
                _DIFFUSERS_TORCHAO, "TorchAoHfQuantizer.set_metadata", "checkpoint_files", _torchao_metadata
            ),
            reader(_DIFFUSERS_TORCHAO, "safe_open", "", _open),
        ),
    ),
    Library(
        "peft",
        "0.22",
        (
            finder(
                (*_PEFT, "peft.peft_model", "peft.utils.hotswap"),
                "load_peft_weights",
                "model_id hf_hub_download_kwargs",
                _peft_weights,
            ),
            reader(_PEFT, "file_exists", "repo_id", lambda *_, **__: True),
            reader(_PEFT, "hf_hub_download", "repo_id", lambda repo_id, *_, **__: repo_id),
            reader(_PEFT, "safe_load_file", "device", Archive.read),
        ),
    ),
    Library(
        "sentence_transformers",
        "6.3",
        (
            finder(
                ("sentence_transformers.base.modules.module",),
                "Module.load_torch_weights",
                "model_name_or_path subfolder model",
                _module_weights,
            ),
        ),
    ),
)

_TRANSFORMERS_LOADING = ("transformers.core_model_loading",)

# What `packed=True` replaces as well.
PACKING = (
    Library(
        "transformers",
        "5.27",
        (
            finder(_TRANSFORMERS_LOADING, "spawn_materialize", "thread_pool", _transformers_read_late),
            finder(
                _TRANSFORMERS_LOADING,
                "set_param_for_module",
                "model target_name hf_quantizer",
                _transformers_pack_parameter,
            ),
        ),
    ),
)
