"""Holds the configs that Hansa writes against the layers that transformers builds, for every architecture.

Only names matter here, so each tensor is one tile of zeros. A random share of the layers is kept.
"""

import json
import random
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from compressed_tensors.utils.match import match_name
from transformers.quantizers.quantizers_utils import should_convert_module

import hansa
from casting import structures


def renamed(entry, changes):
    """transformers applies its renamings to the list in an FP8 config, patterns included."""
    entry += "."
    for change in changes:
        entry, _ = change.rename_source_key(entry)
    return entry.removesuffix(".")


def is_ignored(layer, settings):
    if settings["quant_method"] == "fp8":
        return not should_convert_module(layer, settings["modules_to_not_convert"])
    return any(match_name(layer, each) for each in settings["ignore"])


def faults(model, folder, scale, kept_share):
    """`model` is as structures.describe() gives it."""
    tensors = {name: facts for name, facts in model["tensors"].items() if len(facts[0]) in (2, 3)}
    source, out = Path(folder, "in"), Path(folder, "out")
    source.mkdir(exist_ok=True)
    hansa.save_file(
        {name: np.zeros([1, 128, 128][-len(shape) :], np.float16) for name, (shape, *_) in tensors.items()},
        source / "model.safetensors",
    )
    (source / "config.json").write_text(
        json.dumps(model["config"] | {"quantization_config": None}, default=str)
    )
    keep = random.Random(0).sample(sorted(tensors), min(int(kept_share * len(tensors)), 30))
    try:
        report = hansa.cast_path(
            source,
            out,
            "float8_e4m3fn",
            scale=scale,
            keep=[f"^{re.escape(each)}$" for each in keep],
            force=True,
        )
    except hansa.UnsupportedError:
        return
    settings = json.loads((out / "config.json").read_text()).get("quantization_config")
    if settings and scale == "block":
        settings["modules_to_not_convert"] = [
            renamed(each, model["changes"]) for each in settings["modules_to_not_convert"]
        ]
    scaled = set()
    for each in report["tensors"]:
        _, loaded, traits = tensors[each["name"]]
        scaled.add(loaded.rpartition(".")[0])
        if (
            not {"linear", "expert"} & {*traits}
            or "tied" in traits
            or (scale == "block" and "direct" in traits)
        ):
            yield f"{each['name']} is scaled, but is {traits}"
    for layer in model["linear"] + (model["experts"] if scale == "block" else []) if settings else ():
        if is_ignored(layer, settings) == (layer in scaled):
            yield f"{layer} is {'scaled, and ignored' if layer in scaled else 'neither scaled nor ignored'}"


def all_faults(model):
    with tempfile.TemporaryDirectory() as folder:
        for scale, kept_share in ("channel", 0), ("channel", 0.2), ("block", 0.2):
            yield from faults(model, folder, scale, kept_share)


def main(described):
    count = failed = 0
    for _, models in described:
        for model in models:
            try:
                fault = next(all_faults(model), None)
            except re.error as problem:
                fault = f"a pattern is invalid: {problem}"
            count += 1
            if fault:
                failed += 1
                print(f"{model['class']}: {fault}", flush=True)
    print(f"{count - failed} of {count} kinds of file get a config that fits their class")
    return failed > 0 or not count


if __name__ == "__main__":
    sys.exit(main(structures.describe_all()))
