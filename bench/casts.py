"""The tables of Cast."""

import itertools
import math
import subprocess
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import en_dtypes
import ml_dtypes
import numkong
import numpy as np
from numpy.typing import NDArray

import hansa
from rounds import MEBIBYTE, Call, Table, as_torch, median_seconds, memcpy_of

WIDE = ["float32", "bfloat16", "float16"]
NARROW = ["hifloat8", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"]
HOT_PAIRS = [
    *itertools.permutations(WIDE, 2),
    *itertools.product(WIDE, [*NARROW, "int8", "int32"]),
    *itertools.product([*NARROW, "int8", "int32"], WIDE),
]
NUMKONG_NAMES = {"float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2", "bfloat16": "bf16"}


def numpy_type(name: str) -> Any:
    return en_dtypes.hifloat8 if name == "hifloat8" else getattr(ml_dtypes, name, name)


def values_of(name: str, count: int, spread: float) -> NDArray[Any]:
    """Bell-shaped. The same 4 Mi values repeat, which is far more than a branch predictor remembers."""
    values = np.random.default_rng(0).standard_normal(min(count, 4 << 20), np.float32) * spread
    return np.resize((abs(values) if "uint" in name else values).astype(numpy_type(name)), count)


def for_hansa(array: NDArray[Any]) -> Any:
    """The peers hold 4-bit values one to a byte, and we pack them."""
    return hansa.cast(array, array.dtype) if hansa.dtype(array.dtype).bits < 8 else array


def contenders(source: str, target: str, size: int) -> tuple[int, int, dict[str, Call]]:
    """For an input of `size` bytes: its count, the bytes that we move, and everyone who has the pair."""
    count = size * 8 // hansa.dtype(source).bits
    values = values_of(source, count, 30 if "int" in source + target else 1.5)
    out = np.zeros(count, numpy_type(target))
    ours = for_hansa(values), for_hansa(out)
    calls: dict[str, Call] = {"hansa": partial(hansa.cast, ours[0], target, out=ours[1])}
    names = {source, target}
    owner = "en-dtypes" if "hifloat8" in names else "ml_dtypes" if names & set(dir(ml_dtypes)) else "NumPy"
    if names != {"hifloat8", "bfloat16"}:
        calls[owner] = partial(np.copyto, out, values, "unsafe")
    if not names & {"hifloat8", "float4_e2m1fn"}:
        calls["PyTorch"] = partial(as_torch(out).copy_, as_torch(values))
        kinds: list[Any] = [NUMKONG_NAMES.get(name, name) for name in (source, target)]
        tensors = [
            numkong.from_pointer(array.ctypes.data, array.shape, kind, owner=array)
            for array, kind in zip((values, out), kinds, strict=True)
        ]
        calls["NumKong"] = partial(numkong.astype, tensors[0], kinds[1], out=tensors[1])
    return count, ours[0].nbytes + ours[1].nbytes, calls


def casts_table(_: Path) -> Table:
    yield ["from", "to", "G/s", "/ copy bound", "best peer", "/ that", "in cache, G/s", "/ PyTorch"]
    for source, target in HOT_PAIRS:
        count, traffic, calls = contenders(source, target, 64 * MEBIBYTE)
        seconds = median_seconds({**calls, "bound": memcpy_of(traffic // 2)}, rounds=5)
        ours, bound = seconds.pop("hansa"), seconds.pop("bound")
        best = min(seconds, key=seconds.__getitem__, default="")
        row = [source, target, f"{count / 1e9 / ours:.2f}", f"{bound / ours:.2f}", best]
        row.append(f"{seconds[best] / ours:.1f}" if best else "")

        count, traffic, calls = contenders(source, target, 128 << 10)
        seconds = median_seconds({name: calls[name] for name in calls.keys() & {"hansa", "PyTorch"}}, 15, 30)
        ratio = f"{seconds['PyTorch'] / seconds['hansa']:.1f}" if "PyTorch" in seconds else ""
        yield [*row, f"{count / 1e9 / seconds['hansa']:.2f}", ratio]


def numpy_pairs_table(_: Path) -> Table:
    """The larger of input and output has 64 MiB."""
    names = [np.dtype(code).name for code in "?bBhHiIlLefdFD"]
    ratios = {}
    warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
    for source in names:
        whole = values_of(source, 64 * MEBIBYTE // np.dtype(source).itemsize, 30)
        for target in names:
            out = np.zeros(min(whole.size, 64 * MEBIBYTE // np.dtype(target).itemsize), target)
            values = whole[: out.size]
            calls: dict[str, Call] = {
                "numpy": partial(np.copyto, out, values, "unsafe"),
                "hansa": partial(hansa.cast, values, target, out=out),
            }
            with np.errstate(invalid="ignore"):
                seconds = median_seconds(calls, rounds=5)
            ratios[f"{source} to {target}"] = seconds["numpy"] / seconds["hansa"]
    yield ["pair", "/ NumPy"]
    for pair in sorted(ratios, key=ratios.__getitem__)[:5]:
        yield [pair, f"{ratios[pair]:.2f}"]
    from_complex = (ratio for pair, ratio in ratios.items() if pair.startswith("complex"))
    yield ["**the slowest from a complex type**", f"{min(from_complex):.2f}"]
    mean = math.exp(sum(map(math.log, ratios.values())) / len(ratios))
    yield [f"**geometric mean of all {len(ratios)}**", f"{mean:.2f}"]


def short_cast_table(build: Path) -> Table:
    output = subprocess.check_output([build / "bench/short_cast"], text=True)
    yield from (line.split("\t") for line in output.splitlines())
