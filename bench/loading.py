"""The tables of loading a model from a file."""

import math
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

import hansa
from models import MODELS
from rounds import MEBIBYTE, Call, Table, median_seconds

PEAK_PROGRAM = """
import re, sys, torch, hansa
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
hansa.set_num_threads(2)
before = peak()
tensors = hansa.load_file(sys.argv[1], "pt")
print(peak() - before - sum(tensor.nbytes for tensor in tensors.values()))
"""


def second_calls(calls: dict[str, Call]) -> dict[str, float]:
    """Medians, in turns. The first of two calls takes back the memory that the host has reclaimed."""
    rounds = [
        {name: timeit.repeat(call, number=1, repeat=2)[1] for name, call in calls.items()} for _ in range(9)
    ]
    return {name: statistics.median(times[name] for times in rounds) for name in calls}


def from_disk(calls: dict[str, Call], files: list[Path]) -> dict[str, float]:
    """As second_calls(), but the files leave the page cache before the second."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(7):
        for name, call in calls.items():
            call()
            for path in files:
                with path.open("rb") as file:
                    os.fsync(file.fileno())
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            times[name].append(timeit.timeit(call, number=1))
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def mapped_and_copied(path: Path) -> dict[str, Any]:
    return {name: tensor.clone() for name, tensor in safetensors.torch.load_file(path).items()}


def loading_table(build: Path) -> Table:
    yield [
        "model",
        "Hansa",
        "pread",
        "map and copy",
        "the better / Hansa",
        "the same from disk",
        "peak over the tensors",
        "one row / its tensor",
    ]
    for model in MODELS:
        hansa.set_num_threads(2)
        torch.set_num_threads(2)
        with tempfile.NamedTemporaryFile(dir=build) as archive:
            hansa.save_file(hansa.load_file(model.path), archive.name)
            with hansa.safe_open(archive.name, "pt") as file:
                largest = max(map(file.get_slice, file.keys()), key=lambda each: math.prod(each.get_shape()))
            loads: dict[str, Call] = {
                "hansa": partial(hansa.load_file, archive.name, "pt"),
                "pread": partial(safetensors.torch.load_file, model.path, backend="pread"),
                "map": partial(mapped_and_copied, model.path),
            }
            cold = from_disk(loads, [Path(archive.name), model.path])
            seconds = second_calls(
                {
                    **loads,
                    "tensor": partial(largest.__getitem__, ...),
                    "row": partial(largest.__getitem__, largest.get_shape()[0] // 3),
                }
            )
            extra = int(subprocess.check_output([sys.executable, "-c", PEAK_PROGRAM, archive.name]))
        size = largest[...].nbytes
        yield [
            model.name,
            *(f"{seconds[name] * 1e3:.0f} ms" for name in ("hansa", "pread", "map")),
            *(f"{min(each['pread'], each['map']) / each['hansa']:.2f}" for each in (seconds, cold)),
            f"{extra / MEBIBYTE:.0f} MiB",
            f"{seconds['row'] / seconds['tensor']:.1%} of {size / 1e6:.0f} MB",
        ]


def read_in_pieces(path: Path, size: int) -> None:
    piece = bytearray(size)
    with hansa.open(path) as file:
        while file.readinto(piece):
            pass


def short_reads_table(_: Path) -> Table:
    sizes = {"4 KiB": 4 << 10, "64 KiB": 64 << 10, "1 MiB": MEBIBYTE}
    yield ["model", *sizes, "4 KiB / 1 MiB"]
    for model in MODELS[:2]:
        with tempfile.TemporaryDirectory() as folder:
            archive = Path(folder, "model.hansa")
            hansa.compress_path(model.path, archive)
            seconds = median_seconds(
                {name: partial(read_in_pieces, archive, size) for name, size in sizes.items()}
            )
        speeds = [f"{model.path.stat().st_size / each / 1e9:.2f}" for each in seconds.values()]
        yield [model.name, *speeds, f"{seconds['1 MiB'] / seconds['4 KiB']:.2f}"]
