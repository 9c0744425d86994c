"""Writes the golden files that do not exist yet, and notes their digests. It never changes an old one.

A new codec, record or convention adds its case here. Run this with `PYTHONPATH=tests build/venv/bin/python`.
"""

import hashlib
import json
import os
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

import hansa
from helpers import run, safetensors_bytes, stepped, uneven_weights, weights

RANDOM = np.random.default_rng(0)
BASE = {
    name: weights(2100 // np.dtype(dtype).itemsize, dtype, 5)
    for name, dtype in (("same", "f2"), ("byte", "i1"), ("half", "f2"), ("single", "f4"), ("double", "f8"))
}
BASE_TENSOR = weights((30, 50))
BASE_BYTES = b"PK some header" + weights(1500, np.float32).tobytes()


def of_file(data, *options):
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        return run("compress", file.name, "-o", "-", *options).stdout, data


def plain_file(tensors, metadata=None):
    with tempfile.NamedTemporaryFile() as file:
        hansa.save_file(tensors, file.name, metadata, compress=False)
        return Path(file.name).read_bytes()


def unknown_type(values):
    return safetensors_bytes({"weight": ("X16", values.shape, values.tobytes())})


def of_tensor(values, **options):
    return bytes(hansa.compress(values, **options)), values.tobytes()


def with_escapes(values):
    values[7, :5] = [0, 0, 1e30, 1e-30, -0.0]
    return values


def past_the_first_model():
    """Its model starts inside a row."""
    zeros = np.zeros((2**21 // 333 + 1, 333), ml_dtypes.bfloat16)
    return np.concatenate([zeros, uneven_weights((40, 333))])


def archives():
    tied = uneven_weights((100, 90))
    small = weights((20, 60))
    shares = 0, 0.02, 0.002, 1, 1
    return {
        "empty": of_file(b""),
        "stored": of_tensor(RANDOM.integers(0, 256, 300, np.uint8)),
        "constant": of_tensor(np.full((3, 50_000), 1.5, np.float32)),
        "zstd": of_file(b"A file that holds no numbers goes to zstd. " * 40),
        "planes-bfloat16": of_tensor(weights((101, 97))),
        "planes-float16": of_tensor(weights(2001, np.float16)),
        "planes-float32": of_tensor(weights(2001).astype(np.float32)),
        "planes-float64": of_tensor(weights(501, np.float64)),
        "planes-int8": of_tensor(np.rint(weights(3001, np.float32) * 1500).astype(np.int8)),
        "planes-int32": of_tensor(RANDOM.integers(-100, 100, 2001, np.int32)),
        "planes-zstd": of_tensor(np.arange(4001)),
        "tensor-scalar": of_tensor(np.array(2.5)),
        "tensor-packed": of_tensor(hansa.Tensor(bytes(range(8)), "float4_e2m1fn", (3, 5))),
        "tensor-unpacked": of_tensor(np.arange(-4, 4).astype(ml_dtypes.int4)),
        "safetensors": of_file(
            plain_file({"a": small, "größe": np.arange(5), "none": np.zeros((0, 3))}, {"format": "pt"})
        ),
        "other-format": of_file(b"PK\3\4 odd" + weights(20_000).tobytes() + b"trailer" * 20),
        "duplicate": of_file(plain_file({"a": small, "b": small})),
        "modelled-bfloat16": of_tensor(with_escapes(uneven_weights((100, 90))), best=True),
        "modelled-float8": of_tensor(uneven_weights((150, 120), ml_dtypes.float8_e4m3fn), best=True),
        "modelled-signs": of_tensor(
            weights((120, 70), np.float32) + np.linspace(-0.1, 0.1, 70, dtype=np.float32), best=True
        ),
        "modelled-duplicate": of_file(plain_file({"a": tied, "b": tied}), "--best"),
        "modelled-twice": of_file(plain_file({"a": tied, "b": tied.T * 4, "c": tied}), "--best"),
        "modelled-long": of_tensor(past_the_first_model(), best=True),
        "delta-model": of_file(
            plain_file({name: stepped(BASE[name], share) for name, share in zip(BASE, shares, strict=True)}),
            "--base=base/model.safetensors",
        ),
        "delta-tensor": of_tensor(stepped(BASE_TENSOR, 0.05), base=BASE_TENSOR),
        "delta-unknown-type": of_file(
            unknown_type(stepped(BASE_TENSOR, 0.05)), "--base=base/unknown.safetensors"
        ),
        "delta-bytes": of_file(BASE_BYTES[:-9] + b"changed!!", "--base=base/bytes.bin"),
    }


def casts():
    """What `hansa cast` writes, and what that gives when it is cast to float32."""
    model = plain_file({"layer.weight": uneven_weights((4, 192)), "layer.bias": weights(4)})
    scaled = (
        f"{name} --scale {group}"
        for name in ("e4m3fn", "hifloat8")
        for group in ("tensor", "channel", "block")
    )
    for target in ("hifloat8", "float4_e1m2", "mxfp8", "mxfp6", "mxfp4", "nvfp4", "hifloat4", *scaled):
        stored = run("cast", "-", "-o", "-", "--to", *target.split(), input=model).stdout
        yield (
            target.replace(" --scale ", "-"),
            stored,
            run("cast", "-", "-o", "-", "--to", "f32", input=stored).stdout,
        )


def add_checkpoint():
    import torch
    import torch.distributed.checkpoint as dcp

    from hansa.distributed import HansaStorageWriter

    state = {
        "weight": torch.arange(600.0).reshape(20, 30),
        "wide": torch.tensor([1 + 2j], dtype=torch.complex128),
        "step": 7,
    }
    dcp.save(state, storage_writer=HansaStorageWriter("checkpoint"))


def main():
    os.chdir(Path(__file__).parent)
    listing = Path("digests.json")
    digests = json.loads(listing.read_text()) if listing.exists() else {}

    def add(name, stored, content):
        if name not in digests:
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_bytes(stored)
            digests[name] = hashlib.sha256(content).hexdigest()

    add("base/model.safetensors", plain_file(BASE), plain_file(BASE))
    add("base/unknown.safetensors", unknown_type(BASE_TENSOR), unknown_type(BASE_TENSOR))
    add("base/tensor.hansa", *of_tensor(BASE_TENSOR))
    add("base/bytes.bin", BASE_BYTES, BASE_BYTES)
    for name, (stored, content) in archives().items():
        add(f"archives/{name}.hansa", stored, content)
    for name, stored, content in casts():
        add(f"casts/{name}.safetensors", stored, content)
    if not Path("checkpoint").exists():
        add_checkpoint()
    listing.write_text(json.dumps(digests, indent=1) + "\n")


if __name__ == "__main__":
    main()
