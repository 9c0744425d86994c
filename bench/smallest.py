"""The tables of --best and deltas."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import hansa
from models import MODELS, Model
from peers import as_bytes, hansa_codec, zipnn_codec
from races import race, round_trip_by_command, smallest_size
from rounds import MEBIBYTE, Table, median_seconds, memcpy_of


def share(build: Path, path: Path, *options: object) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return round_trip_by_command(build, path, Path(folder), *options)[0] / path.stat().st_size


def best_table(build: Path) -> Table:
    yield ["model", "`--best`", "points below ZipNN", "compress", "/ ZipNN", "decompress", "/ ZipNN"]
    for model in MODELS:
        best = share(build, model.path, "--best")
        peer = smallest_size(zipnn_codec(model.dtype), model) / model.path.stat().st_size
        ours, zipnn = race([hansa_codec(best=True), zipnn_codec(model.dtype)], model.weights())
        figures = 100 * (peer - best), ours[1], ours[1] / zipnn[1], ours[2], ours[2] / zipnn[2]
        yield [model.name, f"{best:.2%}", *(f"{figure:.2f}" for figure in figures)]


def best_types_table(_: Path) -> Table:
    yield ["SmolLM2's matrices as", "default", "`--best`"]
    matrices = [tensor.astype(np.float32) for tensor in MODELS[0].tensors() if tensor.ndim == 2]
    for kind, largest in (
        (np.float16, 0),
        (np.float32, 0),
        (ml_dtypes.float8_e4m3fn, 448),
        (ml_dtypes.float8_e5m2, 57344),
    ):
        values = [
            (each * (largest / np.abs(each).max()) if largest else each).astype(kind) for each in matrices
        ]
        whole = sum(each.nbytes for each in values)
        sizes = (sum(len(hansa.compress(each, best=best)) for each in values) for best in (False, True))
        yield [
            np.dtype(kind).name + (", scaled by tensor" if largest else ""),
            *(f"{size / whole:.2%}" for size in sizes),
        ]


def stepped(weights: NDArray[Any]) -> NDArray[Any]:
    """Moves 2% of the values by one or two steps, as a round of reinforcement learning does."""
    random = np.random.default_rng(0)
    moved = weights.view(np.int16).copy()
    places = random.choice(moved.size, moved.size // 50, replace=False)
    moved[places] += random.choice(np.array([-2, -1, 1, 2], np.int16), places.size)
    return moved.view(weights.dtype)


def delta_row(old: NDArray[Any]) -> list[str]:
    new, held, out = stepped(old), old.copy(), old.copy()
    there, back = hansa.compress(new, base=old), hansa.compress(old, base=new)

    def there_and_back() -> None:
        hansa.decompress(there, base=held, out=held)
        hansa.decompress(back, base=held, out=held)

    seconds = median_seconds(
        {
            "memcpy": memcpy_of(old.nbytes),
            "encode": partial(hansa.compress, new, base=old),
            "apply": partial(hansa.decompress, there, base=old, out=out),
            "in place": there_and_back,
        },
        rounds=15,
    )
    if not (np.array_equal(as_bytes(out), as_bytes(new)) and np.array_equal(as_bytes(held), as_bytes(old))):
        raise SystemExit("a delta did not restore its input")
    seconds["in place"] /= 2
    copy = seconds.pop("memcpy")
    figures = old.nbytes / 1e9 / copy, *(copy / each for each in seconds.values())
    return [
        f"{old.nbytes / MEBIBYTE:.0f}",
        f"{len(there) / old.nbytes:.2%}",
        *(f"{each:.2f}" for each in figures),
    ]


def deltas_table(_: Path) -> Table:
    yield ["MiB", "size", "memcpy", "encode / memcpy", "apply / memcpy", "in place / memcpy"]
    weights = MODELS[0].weights()
    yield delta_row(weights[: 32 * MEBIBYTE])
    yield delta_row(weights)


def xor_then_zipnn(tuned: Path, base: Path) -> int:
    """The better of tensor by tensor and all at once. Tensors that the base lacks are taken as they are."""
    earlier = hansa.load_file(base)
    changes = [
        values.view(np.uint32) ^ earlier[name].view(np.uint32) if name in earlier else values.view(np.uint32)
        for name, values in hansa.load_file(tuned).items()
    ]
    codec = zipnn_codec(np.dtype(np.float32))
    ways = changes, [np.concatenate([each.ravel() for each in changes])]
    return min(sum(len(codec.compress(codec.prepare(each))) for each in way) for way in ways)


def fine_tune_table(build: Path) -> Table:
    yield ["model", "base", "alone", "as a delta", "XOR, then ZipNN", "zstd --patch-from"]
    base = Model("distilbert/distilbert-base-uncased", np.dtype(np.float32))
    tuned = Model(f"{base.repository}-finetuned-sst-2-english", base.dtype)
    patch = subprocess.check_output(
        ["zstd", "-qc", f"--patch-from={base.path.resolve()}", tuned.path.resolve()]
    )
    whole = tuned.path.stat().st_size
    shares = (
        share(build, tuned.path),
        share(build, tuned.path, "--base", base.path),
        xor_then_zipnn(tuned.path, base.path) / whole,
        len(patch) / whole,
    )
    yield ["its SST-2 fine-tune", base.name, *(f"{each:.2%}" for each in shares)]
    for model in MODELS:
        with tempfile.TemporaryDirectory() as folder:
            unchanged = share(build, model.path, "--base", shutil.copy(model.path, folder))
        yield [model.name, "a copy", f"{share(build, model.path):.2%}", f"{unchanged:.3%}", "", ""]
