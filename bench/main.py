"""Prints the benchmark's tables as Markdown. bench/run sets everything up and calls this."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import lmz
import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import hansa
from activations import activations_table
from casts import casts_table, numpy_pairs_table, short_cast_table
from chart import draw_chart
from formats import formats_table
from generation import generation_table, packed_memory_table, perplexity_table
from isas import isas_table
from loading import loading_table, short_reads_table
from many_tensors import many_tensors_table
from models import MODELS, NARROWED_MODELS, Model
from mounts import mount_table
from moves import copy_table, layouts_table, select_table
from packed import packed_products_table, packed_size_table
from peers import as_bytes, hansa_codec, openzl_codec, zipnn_codec, zstd_codec
from quantised_copies import quantised_copies_table, quantised_folders_table
from races import ROUNDS, hansa_command, race, round_trip_by_command, smallest_size, timed
from remote import remote_table
from rounds import Table, print_table
from scaled import damage_table, quantize_table
from smallest import best_table, best_types_table, deltas_table, fine_tune_table
from targets import targets_table
from training import callback_table, training_table
from weight_updates import weight_updates_table


def size_table(build: Path) -> Table:
    yield ["model", "type", "MB", "Hansa", "ZipNN", "zstd -3", "OpenZL", "lmzip", "Hansa / ZipNN"]
    for model in (*MODELS, *NARROWED_MODELS):
        whole = model.path.stat().st_size
        with tempfile.TemporaryDirectory() as folder:
            ours, _ = round_trip_by_command(build, model.path, Path(folder))
            lmz.compress(str(model.path), f"{folder}/model.lmz")
            lmzip = Path(folder, "model.lmz").stat().st_size
        codecs = zipnn_codec(model.dtype), zstd_codec(), openzl_codec(model.dtype)
        sizes = [ours, *(smallest_size(codec, model) for codec in codecs), lmzip]
        shares = [f"{size / whole:.2%}" for size in sizes]
        yield [model.name, model.dtype.name, f"{whole / 1e6:.0f}", *shares, f"{ours / sizes[1]:.4f}"]


def lmzip_speeds(model: Model) -> tuple[float, float]:
    """lmzip works only on files, so it gets files in memory."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        original, archive, restored = str(model.path), f"{folder}/model.lmz", f"{folder}/restored"
        runs = []
        for _ in range(ROUNDS):
            encoding, _ = timed(partial(lmz.compress, dst=archive, workers=1), original, original)
            decoding, _ = timed(
                partial(lmz.decompress, dst=restored, workers=1, overwrite=True), archive, archive
            )
            runs.append((encoding, decoding))
    gigabytes = model.path.stat().st_size / 1e9
    encodings, decodings = zip(*runs, strict=True)
    return gigabytes / statistics.median(encodings), gigabytes / statistics.median(decodings)


def peers_table(_: Path) -> Table:
    yield ["model", "", "Hansa", "ZipNN", "zstd -3", "OpenZL", "lmzip", "Hansa / ZipNN"]
    for model in MODELS:
        codecs = hansa_codec(), zipnn_codec(model.dtype), zstd_codec(), openzl_codec(model.dtype)
        results = [*(result[1:] for result in race(codecs, model.matrix())), lmzip_speeds(model)]
        for step, action in enumerate(["compress", "decompress"]):
            speeds = [result[step] for result in results]
            yield [model.name, action, *(f"{speed:.2f}" for speed in speeds), f"{speeds[0] / speeds[1]:.1f}"]


def memory_table(build: Path) -> Table:
    yield ["model", "", "one thread", "/ memcpy", "two threads", "/ one thread", "/ two apart"]
    # glibc's memcpy changes its method for the largest sizes, so a smaller one is timed too.
    for model, suffix, arguments in (
        (MODELS[0], "", []),
        (MODELS[0], ", first 64 MiB", ["64"]),
        (MODELS[0], ", `--best`", ["best"]),
        (MODELS[1], "", []),
    ):
        output = subprocess.check_output([build / "bench/memory_speed", model.path, *arguments])
        one, two, apart = json.loads(output)
        for action in one:
            ratios = one[action] / one["memcpy"], two[action] / one[action], two[action] / apart[action]
            figures = one[action], ratios[0], two[action], *ratios[1:]
            yield [model.name + suffix, action, *(f"{figure:.2f}" for figure in figures)]


def zipnn_table(_: Path) -> Table:
    """The part of the peers' table that the targets need for each instruction set."""
    yield ["", "GB/s", "/ ZipNN"]
    ours, zipnn = race([hansa_codec(), zipnn_codec(MODELS[0].dtype)], MODELS[0].matrix())
    for step, action in enumerate(["compress", "decompress"], 1):
        yield [action, f"{ours[step]:.2f}", f"{ours[step] / zipnn[step]:.1f}"]


def types_table(_: Path) -> Table:
    yield ["values", "Hansa", "zstd -3", "compress", "/ zstd", "decompress", "/ zstd"]
    bfloat16 = MODELS[0].weights()[: 64 << 20]
    rows = MODELS[1].weights()[-(64 << 20) :].reshape(-1, 1024)
    unit_rows = rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-30)
    cases: dict[str, Callable[[], NDArray[Any]]] = {
        "float16": lambda: rows.astype(np.float16),
        "float16 that began as bfloat16": lambda: bfloat16.astype(np.float16),
        "float32 that holds bfloat16": lambda: bfloat16.astype(np.float32),
        "float64 that holds float32": lambda: rows[: 16 << 10].astype(np.float64),
        "float8_e4m3fn, scaled by row": lambda: (unit_rows * 448).astype(ml_dtypes.float8_e4m3fn),
        "int8, scaled by row": lambda: np.rint(unit_rows * 127).astype(np.int8),
    }
    for name, make in cases.items():
        ours, zstd = race([hansa_codec(), zstd_codec()], make())
        speeds = ours[1], ours[1] / zstd[1], ours[2], ours[2] / zstd[2]
        yield [name, f"{ours[0]:.1%}", f"{zstd[0]:.1%}", *(f"{speed:.1f}" for speed in speeds)]


def hans_speeds(values: NDArray[Any]) -> tuple[float, dict[str, float]]:
    """The share of the size that HANS keeps, and the median GB/s of each call. No call allocates."""
    pdf, *buffers = encoded = hansa.hans_encode(values)
    restored = np.empty_like(values)
    calls: dict[str, Callable[[], object]] = {
        "memcpy": lambda: np.copyto(as_bytes(restored), as_bytes(values)),
        "decode": lambda: hansa.hans_decode(buffers[0], buffers[1], buffers[2], pdf, out=restored),
        "encode": lambda: hansa.hans_encode(values, out=encoded),
        "with statistic": lambda: hansa.hans_encode(values, True, out=encoded),
    }
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(21):
        for name, call in calls.items():
            times[name].append(timeit.timeit(call, number=1))
    if not np.array_equal(as_bytes(restored), as_bytes(values)):
        raise SystemExit("HANS did not restore its input")
    header = as_bytes(buffers[1])[:512].view(np.uint32)
    kept = buffers[0].nbytes + header.nbytes + int(header[8:120].sum())
    return kept / values.nbytes, {
        name: values.nbytes / 1e9 / statistics.median(times[name]) for name in times
    }


def hans_table(_: Path) -> Table:
    yield [
        "model",
        "threads",
        "size",
        "memcpy",
        "decode",
        "/ memcpy",
        "encode",
        "/ memcpy",
        "with statistic",
        "/ memcpy",
    ]
    for model in MODELS[:2]:
        for threads in 1, 2:
            hansa.set_num_threads(threads)
            share, speeds = hans_speeds(model.weights())
            copy = speeds.pop("memcpy")
            figures = [copy, *(figure for speed in speeds.values() for figure in (speed, speed / copy))]
            yield [model.name, str(threads), f"{share:.1%}", *(f"{figure:.2f}" for figure in figures)]


def write_repeated_model(path: Path, size: int) -> None:
    """One bfloat16 tensor of `size` bytes, made of real weights over and over."""
    weights = as_bytes(MODELS[0].weights())
    header = json.dumps(
        {"weight": {"dtype": "BF16", "shape": [size // 2], "data_offsets": [0, size]}}
    ).encode()
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for done in range(0, size, weights.size):
            file.write(weights[: size - done].data)


def command_table(build: Path) -> Table:
    """Writing files costs what the disk makes it cost, so the work alone is timed too, and a plain copy."""
    yield ["file", "compress to /dev/null", "verify", "compress", "decompress", "cp", "peak memory"]
    for size in 500_000_000, 5_000_000_000:
        with tempfile.TemporaryDirectory(dir=build) as folder:
            original = Path(folder, "model.safetensors")
            write_repeated_model(original, size)
            _, costs = round_trip_by_command(build, original, Path(folder))
            costs.insert(0, hansa_command(build, "compress", original, "-o", "/dev/null"))
            # The first may have to read the disk.
            verifying = [hansa_command(build, "verify", Path(folder, "archive.hansa")) for _ in range(2)]
            costs.insert(1, verifying[-1])
            copy = partial(subprocess.run, ["cp", "--reflink=never", original, f"{folder}/copy"], check=True)
            times = [*(seconds for seconds, _ in costs), timeit.timeit(copy, number=1)]
        peak = max(peak for _, peak in costs)
        yield [f"{size / 1e9:g} GB", *(f"{seconds:.2f} s" for seconds in times), f"{peak:.1f} MiB"]


def coders_table(build: Path) -> Table:
    """The other candidates are written for AVX2, so the cascade gets no more."""
    command = [build / "bench/entropy_coders", MODELS[0].path]
    output = subprocess.check_output(command, text=True, env={**os.environ, "HANSA_ISA": "avx2"})
    yield from (line.split("\t") for line in output.splitlines())


TABLES: dict[str, Callable[[Path], Table]] = {
    "size": size_table,
    "peers": peers_table,
    "zipnn": zipnn_table,
    "memory": memory_table,
    "types": types_table,
    "best": best_table,
    "best-types": best_types_table,
    "deltas": deltas_table,
    "fine-tune": fine_tune_table,
    "formats": formats_table,
    "quantised-copies": quantised_copies_table,
    "quantised-folders": quantised_folders_table,
    "hans": hans_table,
    "activations": activations_table,
    "command": command_table,
    "many-tensors": many_tensors_table,
    "coders": coders_table,
    "loading": loading_table,
    "mount": mount_table,
    "short-reads": short_reads_table,
    "remote": remote_table,
    "training": training_table,
    "callback": callback_table,
    "weight-updates": weight_updates_table,
    "packed-size": packed_size_table,
    "packed-products": packed_products_table,
    "generation": generation_table,
    "packed-memory": packed_memory_table,
    "perplexity": perplexity_table,
    "copy": copy_table,
    "layouts": layouts_table,
    "select": select_table,
    "casts": casts_table,
    "numpy-casts": numpy_pairs_table,
    "quantize": quantize_table,
    "damage": damage_table,
    "short-cast": short_cast_table,
    "isas": isas_table,
}


def main(build: str, *names: str) -> None:
    known = [*TABLES, "targets"]
    if unknown := set(names) - set(known):
        raise SystemExit(f"no table is called {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    results: dict[str, list[Sequence[str]]] = {}
    for name in names or known:
        table = targets_table(Path(build), results) if name == "targets" else TABLES[name](Path(build))
        results[name] = print_table(name, table)
    if results.keys() >= {"size", "peers"}:
        draw_chart(results, Path(build, "chart.svg"))
        print(f"The chart is in {build}/chart.svg", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
