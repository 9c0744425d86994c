"""Writes the golden files that do not exist yet, and notes their digests. It never changes an old one.

A new codec, record or convention adds its case here. Run this with `PYTHONPATH=tests build/venv/bin/python`.
HANSA_BUILD chooses the command that writes them. That of commit 05c67e7 wrote checkpoint-deltas, and
only one as old as commit b32f1c5 writes modelled chunks. llama.cpp must be on the PATH.
"""

import hashlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

import hansa
from gguf_files import BY_FIELDS, blocks_of, gguf_bytes, packed_codes
from helpers import info, run, safetensors_bytes, snapshot, stepped, uneven_weights, weights
from narrow_copies import PREDICTED, by_llama_cpp, interleaved, separated
from sync_runs import content as content_of
from sync_runs import first_version, step
from training_runs import adam_steps, write_run

RANDOM = np.random.default_rng(0)
BASE = {
    name: weights(2100 // np.dtype(dtype).itemsize, dtype, 5)
    for name, dtype in (("same", "f2"), ("byte", "i1"), ("half", "f2"), ("single", "f4"), ("double", "f8"))
}
BASE_TENSOR = weights((30, 50))
TRAINED = adam_steps(2, (48, 100), seed=3)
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


def leaning(shape):
    return weights(shape, np.float32) + np.linspace(-0.1, 0.1, shape[1], dtype=np.float32)


def pruned(values):
    return np.where(np.random.default_rng(3).random(values.shape) < 0.25, np.zeros_like(values), values)


def after_zeros(count):
    """The chunk that follows `count` elements starts inside a row."""
    zeros = np.zeros((count // 333 + 1, 333), ml_dtypes.bfloat16)
    return np.concatenate([zeros, uneven_weights((40, 333))])


def of_blocks(*names):
    return of_file(gguf_bytes({name: (name, blocks_of(name, 5500)) for name in names}))


def wide_tensors():
    types = {"brain": ml_dtypes.bfloat16, "half": np.float16, "single": np.float32}
    tensors = {name: weights((24, 256), dtype, 20 + i) for i, (name, dtype) in enumerate(types.items())}
    tensors["brain"] = weights((36, 256), seed=23)
    for values in tensors.values():
        values[9], values[10, :64], values[11] = 0, -0.0, np.abs(values[11])
        values[13] *= 1e-4
    return tensors


def narrowed_blocks(weighted):
    wide = wide_tensors()
    sources = [interleaved(wide["brain"], 6), separated(wide["half"], 8), wide["single"]]
    sources = [sources[0 if kind == "Q2_K" else (i + weighted) % 3] for i, kind in enumerate(PREDICTED)]
    tensors = {
        kind: by_llama_cpp(each, kind, weighted) for kind, each in zip(PREDICTED, sources, strict=True)
    }
    return of_file(gguf_bytes(tensors), "--base=base/wide.safetensors")


def narrowed_elements():
    wide = wide_tensors()
    tensors = {"b": wide["single"].astype(ml_dtypes.bfloat16), "f": wide["single"].astype(np.float16)}
    for name, scheme, options in (
        ("brain", "float8_e4m3fn", {"scale": "block", "block": (16, 128)}),
        ("half", "float8_e5m2", {"scale": "tensor"}),
        ("half", "mxfp8", {"rule": "ceil"}),
        ("single", "mxfp6", {}),
        ("single", "mxfp6_e3m2", {}),
        ("brain", "mxfp4_e1m2", {}),
        ("brain", "nvfp4", {}),
    ):
        made = hansa.quantize(wide[name], scheme, **options)
        tensors |= {scheme: made.elements, f"{scheme}_scale": made.scales}
    tensors["nvfp4_scale_2"] = np.float32(made.global_scale)
    for name in "brain", "half":
        scales = np.linspace(0.01, 0.02, len(wide[name]))[:, None].astype(wide[name].dtype)
        tensors |= {
            f"{name}8": (wide[name] / scales).astype(ml_dtypes.float8_e4m3fn),
            f"{name}8_scale": scales,
        }
    return of_file(plain_file(tensors), "--base=base/wide.safetensors")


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
        "scaled-matrix": of_tensor(with_escapes(uneven_weights((70, 128)))),
        "scaled-rows": of_tensor(uneven_weights((17, 512)).ravel()),
        "scaled-long": of_tensor(after_zeros(2**17)),
        "ladder-bfloat16": of_tensor(with_escapes(uneven_weights((100, 90))), best=True),
        "ladder-float16": of_tensor(uneven_weights((100, 90)).astype(np.float16), best=True),
        "ladder-float8": of_tensor(uneven_weights((150, 120), ml_dtypes.float8_e4m3fn), best=True),
        "ladder-signs": of_tensor(leaning((120, 70)), best=True),
        "ladder-no-rests": of_tensor(leaning((250, 70)).astype(ml_dtypes.float8_e5m2), best=True),
        "ladder-pruned": of_tensor(pruned(uneven_weights((150, 90))), best=True),
        "ladder-twice": of_file(plain_file({"a": tied, "b": tied.T * 4, "c": tied}), "--best"),
        "ladder-long": of_tensor(after_zeros(2**21), best=True),
        "delta-model": of_file(
            plain_file({name: stepped(BASE[name], share) for name, share in zip(BASE, shares, strict=True)}),
            "--base=base/model.safetensors",
        ),
        "delta-tensor": of_tensor(stepped(BASE_TENSOR, 0.05), base=BASE_TENSOR),
        "delta-unknown-type": of_file(
            unknown_type(stepped(BASE_TENSOR, 0.05)), "--base=base/unknown.safetensors"
        ),
        "delta-bytes": of_file(BASE_BYTES[:-9] + b"changed!!", "--base=base/bytes.bin"),
        "delta-residuals": of_file(plain_file(TRAINED[1]), "--base=base/trained.safetensors"),
        "blocks-of-32": of_blocks(*(name for name in BY_FIELDS if not name.endswith(("_K", "_XS")))),
        "blocks-of-256": of_blocks(*(name for name in BY_FIELDS if name.endswith(("_K", "_XS")))),
        "blocks-nibbles": of_tensor(packed_codes((33, 32))),
        "columns": of_blocks("IQ3_XXS"),
        "narrowed-blocks": narrowed_blocks(False),
        "narrowed-weighted": narrowed_blocks(True),
        "narrowed-elements": narrowed_elements(),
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


def add_pickled_checkpoint():
    """A tensor with this many axes is pickled as a subclass is, and needs no other package to load."""
    import torch
    import torch.distributed.checkpoint as dcp

    from hansa.distributed import HansaStorageWriter

    state = {"deep": torch.arange(3.0).reshape(*[1] * 31, 3), "flat": torch.arange(4.0)}
    dcp.save(state, storage_writer=HansaStorageWriter("checkpoint-pickled"))


def save_in_other_formats(folder, tensors):
    """Each file is written by its format's own package."""
    import gguf
    import onnx
    import torch

    torch.save({name: torch.from_numpy(values) for name, values in tensors.items()}, folder / "model.pt")
    np.save(folder / "model.npy", tensors["weight"])
    np.savez(folder / "model.npz", **tensors)

    writer = gguf.GGUFWriter(folder / "model.gguf", "llama")
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    x, y = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, length])
        for name, length in zip("xy", tensors["weight"].shape, strict=True)
    )
    node = onnx.helper.make_node("Gemm", ["x", "weight", "bias"], ["y"])
    initializers = [onnx.numpy_helper.from_array(values, name) for name, values in tensors.items()]
    graph = onnx.helper.make_graph([node], "layer", [x], [y], initializers)
    onnx.save(onnx.helper.make_model(graph), folder / "model.onnx")


def save_as_safetensors(path, tensors):
    path.write_bytes(
        safetensors_bytes({name: ("F32", values.shape, values.tobytes()) for name, values in tensors.items()})
    )


def add_checkpoint_deltas(out, work):
    """Deltas of whole files in other formats, and a folder, against one folder of bases."""
    before = {"weight": weights((20, 30), np.float32, 6), "bias": weights(30, np.float32, 7)}
    after = {name: stepped(values, 0.05) for name, values in before.items()}
    base, files, folder = out / "base", work / "files", work / "folder"
    for path in base, files, out / "files", folder / "head":
        path.mkdir(parents=True)

    save_in_other_formats(base, before)
    save_in_other_formats(files, after)
    for path in files.iterdir():
        archive = out / "files" / f"{path.name}.hansa"
        run("compress", path, "-o", archive, "--base", base / path.name)
        assert "base" in info(archive), archive

    save_as_safetensors(base / "model.safetensors", before)
    save_as_safetensors(folder / "model.safetensors", after)
    save_as_safetensors(folder / "head/model.safetensors", {"head": weights((10, 30), np.float32, 8)})
    (folder / "pytorch_model.bin").write_bytes((files / "model.pt").read_bytes())
    (folder / "config.json").write_text('{"hidden_size": 30}\n')
    (folder / "head/config.json").write_text('{"num_labels": 10}\n')
    run("compress", folder, "-o", out / "folder", "--base", base)
    assert "base" in info(out / "folder/pytorch_model.bin.hansa")
    assert "base" not in info(out / "folder/head/model.safetensors.hansa")

    originals = {f"base/{name}": content for name, content in snapshot(base).items()} | snapshot(work)
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in originals.items() if content}
    (out / "digests.json").write_text(json.dumps(digests, indent=1, sort_keys=True) + "\n")


def add_folder(out, work):
    """A compressed folder with its manifest."""
    (work / "sub").mkdir()
    save_as_safetensors(work / "model.safetensors", {"weight": weights((20, 30), np.float32, 9)})
    (work / "config.json").write_text('{"hidden_size": 30}\n')
    (work / "sub/größe 100%.txt").write_text("odd name\n")
    run("compress", work, "-o", out)


def add_shared_folder(out, work):
    """Each kind of loan, and a link within the folder."""
    (work / "sub").mkdir()
    matrix, other = weights((96, 100), seed=10), weights(2500, seed=11)
    tuned = stepped(other, 0.05)
    files = {
        "a": {"matrix": matrix, "other": other, "own transpose": matrix.T},
        "b": {"same": matrix, "tuned": tuned, "dense": stepped(matrix, 1)},
        "sub/c": {"both": matrix.T.astype(np.float32), "twice borrowed": tuned.astype(np.float32)},
    }
    for name, tensors in files.items():
        (work / f"{name}.safetensors").write_bytes(plain_file(tensors))
    (work / "sub/link.safetensors").symlink_to("../a.safetensors")
    run("compress", work, "-o", out / "folder", "--share")
    digests = {f"{name}.safetensors": hashlib.sha256(plain_file(files[name])).hexdigest() for name in files}
    (out / "digests.json").write_text(json.dumps(digests, indent=1) + "\n")


def add_series(out, work):
    """The third checkpoint of a run, alone."""
    write_run(work / "run", 3, (24, 160))
    originals = snapshot(work / "run/checkpoint-30")
    run("series", work / "run", "--all")
    shutil.copytree(work / "run/checkpoint-30", out / "folder")
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in sorted(originals.items())}
    (out / "digests.json").write_text(json.dumps(digests, indent=1) + "\n")


def updates():
    for kind in "values", "steps":
        state = first_version() | {"zeros": np.zeros(500, "f4"), "tiled": np.tile(weights(50), 20)}
        if kind == "values":
            state["long"] = np.zeros((2 << 20) + 300, "u1")
        state["noise"] = np.random.default_rng(1).integers(0, 256, 40, "u1")
        sender = hansa.sync.Sender(state, relative=kind == "steps", version=7)
        yield f"{kind}-0.snapshot", sender.snapshot(), b"".join(content_of(state).values())
        for number, share in (1, 0.02), (2, 0.7):
            step({name: array for name, array in state.items() if name != "long"}, number, share)
            if kind == "values":
                state["long"][-150 * number :: 40] += 1
                state["long"][1_500_000] += 1
            yield f"{kind}-{number}.update", sender.update(state), b"".join(content_of(state).values())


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
    add("base/trained.safetensors", plain_file(TRAINED[0]), plain_file(TRAINED[0]))
    add("base/wide.safetensors", plain_file(wide_tensors()), plain_file(wide_tensors()))
    add("base/bytes.bin", BASE_BYTES, BASE_BYTES)
    for name, (stored, content) in archives().items():
        add(f"archives/{name}.hansa", stored, content)
    for name, stored, content in casts():
        add(f"casts/{name}.safetensors", stored, content)
    if not Path("updates").exists():
        for name, stored, weights_after in updates():
            add(f"updates/{name}", stored, weights_after)
    if not Path("checkpoint").exists():
        add_checkpoint()
    if not Path("checkpoint-pickled").exists():
        add_pickled_checkpoint()
    if not Path("checkpoint-deltas").exists():
        with tempfile.TemporaryDirectory() as work:
            add_checkpoint_deltas(Path("checkpoint-deltas"), Path(work))
    if not Path("checkpoint-folder").exists():
        with tempfile.TemporaryDirectory() as work:
            add_folder(Path("checkpoint-folder"), Path(work))
    if not Path("checkpoint-shared").exists():
        with tempfile.TemporaryDirectory() as work:
            add_shared_folder(Path("checkpoint-shared"), Path(work))
    if not Path("checkpoint-series").exists():
        with tempfile.TemporaryDirectory() as work:
            add_series(Path("checkpoint-series"), Path(work))
    listing.write_text(json.dumps(digests, indent=1) + "\n")


if __name__ == "__main__":
    main()
