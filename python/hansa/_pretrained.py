"""Loading a compressed model with the library that it was saved by."""

import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from hansa._base import BaseSource, base_of
from hansa._brief import shown
from hansa._errors import ArgumentError, Error, MissingFileError, UnsupportedError, flag
from hansa._files import path_of
from hansa._hub import SUFFIX, could_be_repository, says_no_repository
from hansa._libraries import LIBRARIES, PACKING
from hansa._pack_report import PackReport, warn_of_surprises
from hansa._patching import Target, patched, targets_in
from hansa._torch import import_torch, torch_if_module
from hansa._weights import Archive, Load

_PATH = (str, bytes, os.PathLike)


def _libraries_of(loader: Any) -> set[str]:
    """Those of ours that define it, or a class that it derives from."""
    owner = getattr(loader, "__self__", loader)
    kinds = (loader, *(owner if isinstance(owner, type) else type(owner)).__mro__)
    packages = {str(getattr(kind, "__module__", "")).partition(".")[0] for kind in kinds}
    return packages & {library.name for library in LIBRARIES}


def _function_of(loader: Any) -> Callable[..., Any]:
    function = getattr(loader, "from_pretrained", loader if _libraries_of(loader) else None)
    if not callable(function):
        raise ArgumentError(f"expected a model class such as AutoModelForCausalLM, not {shown(loader)}")
    return function  # type: ignore[no-any-return]


def _model_name(loader: Any, given: Any, load: Load) -> str:
    path = path_of(given)
    if os.path.isdir(path) or could_be_repository(given):
        return path
    # Such as `from_single_file` and `load_lora_weights`.
    if os.path.isfile(path) and not isinstance(loader, type) and "diffusers" in _libraries_of(loader):
        return Archive.of(load, path) if path.endswith(SUFFIX) else path
    raise MissingFileError(f"{path!r} is not a folder; give the folder that holds the model")


def _place_arguments(loader: Any, args: list[Any], kwargs: dict[str, Any], load: Load) -> str | None:
    """Checks the argument that names the model, and returns it."""
    is_pipeline = getattr(loader, "__name__", "") == "pipeline" and not isinstance(loader, type)
    keyword = "model" if is_pipeline else "model_id"
    if is_pipeline and "task" in kwargs:
        kwargs[keyword] = name = _model_name(loader, args.pop(0), load)
        return name
    # PEFT takes the base model first, and transformers.pipeline the task.
    at = int(is_pipeline or bool(torch_if_module(args[0])))
    if at == 0 or (at < len(args) and isinstance(args[at], _PATH)):
        args[at] = name = _model_name(loader, args[at], load)
        return name
    if isinstance(kwargs.get(keyword), _PATH):
        kwargs[keyword] = name = _model_name(loader, kwargs[keyword], load)
        return name
    return None


def _targets(own: set[str], load: Load, misfits: list[UnsupportedError]) -> Iterator[Target]:
    """A model may have parts that another library loads. That one need fit only if there are such parts."""
    for library in (*LIBRARIES, *PACKING) if load.packs else LIBRARIES:
        may_be_imported = library.name == "transformers" and importlib.util.find_spec(library.name)
        if library.name in sys.modules or may_be_imported:
            try:
                yield from targets_in(library)
            except UnsupportedError as misfit:
                if library.name in own:
                    raise
                misfits.append(misfit)


def _pack_result(result: Any, loader: Any) -> PackReport:
    """A pipeline holds its models, and a call such as `load_adapter` changes the one that it belongs to."""
    from hansa._pack_model import pack_model

    if torch_if_module(result):
        return pack_model(result)
    models: dict[str, Any] = {}
    for holder in *(result if isinstance(result, tuple) else [result]), getattr(loader, "__self__", None):
        parts = {"model": holder} if torch_if_module(holder) else getattr(holder, "__dict__", {})
        models |= {name: part for name, part in parts.items() if torch_if_module(part)}
    holder = import_torch().nn.Module()
    holder._modules.update(models)
    return pack_model(holder)


def from_pretrained(
    model_class: Any,
    folder: Any,
    *model_args: Any,
    base: BaseSource | None = None,
    packed: bool = False,
    **kwargs: Any,
) -> Any:
    """Loads a model from a folder that `hansa compress` made, or from a Hub repository that holds one.

    `model_class` is a class of transformers, diffusers, PEFT or Sentence Transformers, or one of their
    functions that load, such as `transformers.pipeline` or a model's `load_adapter`. The other arguments are
    its own, so `PeftModel` takes the base model and then the adapter's folder. Tensors are decoded into
    memory, never onto the disk. A delta needs its `base`, as in `safe_open`.

    With `packed`, the folder may also be plain, and each layer is packed as it is read. The result is as
    after `hansa.torch.pack_model`.
    """
    function, args = _function_of(model_class), [folder, *model_args]
    load = Load(base_of(base), flag(packed, "packed"))
    name = _place_arguments(model_class, args, kwargs, load)
    misfits: list[UnsupportedError] = []
    try:
        with patched(lambda: _targets(_libraries_of(model_class), load, misfits), load):
            result = function(*args, **kwargs)
    except Exception as error:
        if load.failure is error or (load.failure is None and isinstance(error, Error)):
            raise
        if load.failure:
            raise load.failure from None
        if name and not os.path.exists(name) and says_no_repository(error, name):
            raise MissingFileError(
                f"{name!r} is not a folder, nor a repository of the Hub; for a private one, give a token"
            ) from error
        if misfits and isinstance(error, OSError | ValueError):
            raise UnsupportedError(f"{error} That may be because {misfits[0]}") from error
        raise
    if load.failure:
        raise load.failure
    if packed:
        warn_of_surprises(_pack_result(result, model_class))
    return result
