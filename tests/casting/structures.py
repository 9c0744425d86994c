"""What transformers makes of each tensor in a model's file. The models are built without memory."""

import contextlib
import functools
import inspect
import re
from collections import defaultdict

import torch
import transformers
from transformers import conversion_mapping, core_model_loading
from transformers.integrations import finegrained_fp8
from transformers.models.auto import modeling_auto
from transformers.quantizers.base import MODULES_TO_PATCH_FOR_QUANTIZATION

# Enough to meet each kind of layer in a hybrid model.
LARGEST = {"num_hidden_layers": 8, "num_experts": 4, "num_local_experts": 4, "n_routed_experts": 4}


# Some default configs leave these out.
MISSING = {
    "head_dim": 64,
    "vocab_size": 128,
    "num_key_value_heads": 1,
    "n_routed_experts": 4,
    "n_shared_experts": 1,
    "num_experts_per_tok": 2,
    "pad_token_id": 0,
    "prediction_length": 8,
    "vocabulary_map": {"<image>": 1},
}


def class_names():
    """Every class that an Auto class can give, by model type."""
    found = defaultdict(set)
    for name, mapping in vars(modeling_auto).items():
        if name.startswith("MODEL_") and name.endswith("MAPPING_NAMES"):
            for model_type, classes in mapping.items():
                found[model_type].update([classes] if isinstance(classes, str) else classes)
    return {model_type: sorted(found[model_type]) for model_type in sorted(found)}


def _adjust(config, largest, missing):
    for name, value in vars(config).items():
        if isinstance(value, transformers.PreTrainedConfig):
            _adjust(value, largest, missing)
        elif name in largest and isinstance(value, int):
            vars(config)[name] = min(value, largest[name])
        elif value is None and name == "layer_types" and missing:
            vars(config)[name] = ["full_attention"] * config.num_hidden_layers
        elif value is None:
            vars(config)[name] = missing.get(name)
    return config


def _build(cls):
    with torch.device("meta"):
        for largest, missing in (LARGEST, {}), (LARGEST, MISSING):
            with contextlib.suppress(Exception):
                return cls(_adjust(cls.config_class(), largest, missing))
        return cls(cls.config_class())


@functools.cache
def _children_read_by(cls):
    methods = [inspect.unwrap(each) for each in vars(cls).values() if inspect.isfunction(each)]
    sources = [
        inspect.getsource(each)
        for each in methods
        if "init" not in each.__name__ and each.__code__.co_filename.endswith(".py")
    ]
    return set(re.findall(r"self\.([\w.]+)\.weight\b(?!\.device|\.shape)", "".join(sources)))


def _read_while_running(modules):
    return {
        f"{name}.{child}".lstrip(".")
        for name, each in modules.items()
        if not isinstance(each, transformers.PreTrainedModel)
        for child in _children_read_by(type(each))
    }


def _suits_fp8_experts(model, experts):
    """For FP8 in tiles, transformers puts a module of its own in the place of each called `experts`."""

    def shapes(module):
        return {name: each.shape for name, each in module.named_parameters() if "_scale" not in name}

    gate = getattr(type(experts), "_apply_gate", None)
    if gate and not gate.__module__.endswith("integrations.moe"):
        return False
    flags = {"has_bias": getattr(experts, "has_bias", False), "has_gate": getattr(experts, "has_gate", True)}
    try:
        with torch.device("meta"):
            config = getattr(experts, "config", model.config.get_text_config())
            return shapes(finegrained_fp8.FP8Experts(config, (128, 128), **flags)) == shapes(experts)
    except Exception:
        return False


def _acts_on_weights(converter):
    """transformers extends such a converter to a weight's scales, whichever layers are scaled."""
    return all(each.endswith(".weight") for each in converter._original_source_patterns)


def _is_replaced_for_compressed_tensors(module):
    return "compressed-tensors" in MODULES_TO_PATCH_FOR_QUANTIZATION.get(type(module).__name__, {}).get(
        "quantization_methods", ()
    )


def describe(class_name):
    """One entry for each way of saving it.

    Its `tensors` has for each name in the file the shape, the name once loaded, and the traits.
    """
    model = _build(getattr(transformers, class_name))
    modules = dict(model.named_modules(remove_duplicate=False))
    linear = {name: each for name, each in modules.items() if isinstance(each, torch.nn.Linear)}
    state, tied = model.state_dict(), model.all_tied_weights_keys
    untied = {name: each for name, each in state.items() if name not in tied}
    changes = conversion_mapping.get_model_conversion_mapping(model)
    renamings = [each for each in changes if isinstance(each, core_model_loading.WeightRenaming)]
    converters = [each for each in changes if isinstance(each, core_model_loading.WeightConverter)]
    direct = _read_while_running(modules)
    experts = {name: each for name, each in modules.items() if name.endswith(".experts")}
    odd_experts = {name for name, each in experts.items() if not _suits_fp8_experts(model, each)}

    def trace(name, tensor):
        loaded, converter = core_model_loading.rename_source_key(
            name, renamings, converters, model.base_model_prefix, state
        )
        layer = loaded.rpartition(".")[0]
        kind = type(modules.get(layer))
        # Falcon's layer only spells out the product.
        is_linear = kind is torch.nn.Linear or kind.__name__ == "FalconLinear"
        traits = {
            "linear": is_linear and loaded.endswith(".weight") and not converter,
            "expert": layer in experts and bool(converter) and tensor.ndim == 2,
            "converted": bool(converter) and name.endswith(".weight"),
            "tied": loaded in tied.values(),
            "direct": layer in direct
            or (is_linear and kind is not torch.nn.Linear)
            or layer.partition(".experts")[0] + ".experts" in odd_experts,
        }
        return list(tensor.shape), loaded, [trait for trait, has in traits.items() if has]

    def saved():
        stored = core_model_loading.revert_weight_conversion(model, untied)
        return {name: trace(name, each) for name, each in stored.items() if each.is_floating_point()}

    files = [saved()]
    # A model that was loaded from a file with older prefixes is saved with them again.
    if any(isinstance(each, core_model_loading.PrefixChange) for each in changes):
        model._weight_conversions = conversion_mapping.get_model_conversion_mapping(model, add_legacy=False)
        files.append(saved())
    facts = {
        "class": class_name,
        "config": model.config.to_dict(),
        "prefix": model.base_model_prefix,
        "linear": sorted(linear),
        "experts": sorted(experts),
        "changes": changes,
        "splits_weights": any(
            _acts_on_weights(each) and len(each.target_patterns) > 1 for each in converters
        ),
        "has_replaced_modules": any(map(_is_replaced_for_compressed_tensors, modules.values())),
        "float32_beside_float16": sorted(model._keep_in_fp32_modules or []),
        "float32": sorted(model._keep_in_fp32_modules_strict or []),
    }
    return [facts | {"tensors": tensors} for tensors in files]


def describe_all():
    """Gives each model type with those of its classes that can be built from their default configs."""
    for model_type, names in class_names().items():
        models = []
        for name in names:
            try:
                models += describe(name)
            except Exception as problem:
                print(f"cannot build {name}: {type(problem).__name__}", flush=True)
        # A mere pair of other models has no defaults, and needs no row.
        if models or not model_type.endswith(("encoder-decoder", "dual-encoder")):
            yield model_type, models
