"""What the command and Python tests share."""

import json
import os
import re
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np

ROOT = Path(__file__).parent.parent
BUILD = Path(os.environ.get("HANSA_BUILD", ROOT / "build")).resolve()
HANSA = BUILD / "hansa"


def run(*arguments, expect=0, **options):
    options.setdefault("stdout", subprocess.PIPE)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run([HANSA, *map(str, arguments)], stderr=subprocess.PIPE, timeout=300, **options)
    result.stderr = result.stderr.decode()
    assert result.returncode == expect, result.stderr
    return result


def refused(*arguments, **options):
    """Returns the message of a run that must fail."""
    return run(*arguments, expect=1, **options).stderr


def may_mount():
    try:
        os.close(os.open("/dev/fuse", os.O_RDWR))
    except OSError:
        return False
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    is_root, is_admin = status["Uid"].split()[1] == "0", int(status["CapEff"], 16) >> 21 & 1
    return is_admin or not is_root


def example(page, language, number=0):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)[number]


def info(path):
    return json.loads(run("info", path, "--json").stdout)


def weights(shape, dtype=ml_dtypes.bfloat16, seed=0):
    return (np.random.default_rng(seed).standard_normal(shape, np.float32) * 0.02).astype(dtype)


def uneven_weights(shape, dtype=ml_dtypes.bfloat16):
    """Rows and columns differ in scale, as in trained models."""
    random = np.random.default_rng(1)
    rows, columns = (np.exp2(random.uniform(-2, 2, count)) for count in (shape[0], np.prod(shape[1:])))
    return (weights(shape, np.float32) * np.outer(rows * 50, columns).reshape(shape)).astype(dtype)


def stepped(values, share):
    """Moves a share of the values by one or two steps."""
    random = np.random.default_rng(2)
    bits = values.copy(order="C").view(f"i{values.itemsize}")
    chosen = random.random(bits.shape) < share
    bits[chosen] += random.choice(np.array([-2, -1, 1, 2], bits.dtype), chosen.sum())
    return bits.view(values.dtype)


def header_of(tensors):
    """`tensors` maps each name to (type name, shape, bytes)."""
    header, offset = {}, 0
    for name, (dtype, shape, data) in tensors.items():
        header[name] = {"dtype": dtype, "shape": list(shape), "data_offsets": [offset, offset + len(data)]}
        offset += len(data)
    return header


def with_length(text):
    return len(text).to_bytes(8, "little") + text


def safetensors_bytes(tensors, edit=lambda text: text):
    text = json.dumps(header_of(tensors), ensure_ascii=False).encode()
    return with_length(edit(text)) + b"".join(data for _, _, data in tensors.values())


def two_tensors(count=200_000, seed=0):
    return {
        "first.weight": ("BF16", [count], weights(count, seed=seed).tobytes()),
        "second.weight": ("BF16", [count], weights(count, seed=seed + 1).tobytes()),
    }


def snapshot(folder):
    """Every name under a folder, with a file's bytes."""
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def write_sharded_model(folder):
    Path(folder).mkdir()
    shards = {name: f"model-0000{i + 1}-of-00002.safetensors" for i, name in enumerate(two_tensors(1))}
    for name, tensor in two_tensors(5000).items():
        Path(folder, shards[name]).write_bytes(safetensors_bytes({name: tensor}))
    Path(folder, "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    Path(folder, "config.json").write_text('{"layers": 2}')
