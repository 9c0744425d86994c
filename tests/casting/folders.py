"""Small models on disk, for the tests of casts."""

import json
import os
from pathlib import Path

import numpy as np

import hansa
from helpers import refused, run

LAYER = "model.layers.0.mlp.up_proj"


def write_model(tensors, config=None, folder="in", metadata=None, name="model.safetensors"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    hansa.save_file(tensors, Path(folder, name), metadata)
    if config is not None:
        Path(folder, "config.json").write_text(json.dumps(config))


def cast(*options, source="in", out="out"):
    return json.loads(run("cast", source, "-o", out, "-f", "--json", "--to", *options).stdout)


def dequantised(source="in"):
    cast("float32", source=source, out="back")
    return hansa.load_file("back/model.safetensors" if os.path.isdir(source) else "back")


def refusal(*options, source="in"):
    message = refused("cast", source, "-o", "refused", "--to", *(options or ["bfloat16"]))
    assert not os.path.exists("refused")
    return message


def config_of(folder="out"):
    return json.loads(Path(folder, "config.json").read_text())


def reasons(report):
    return {each["name"].removesuffix(".weight"): each["reason"] for each in report["kept"]}


def marker(**fields):
    return np.frombuffer(json.dumps(fields).encode(), np.uint8)
