"""The tables of copies, layouts and Select."""

import math
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import hansa
from rounds import MEBIBYTE, Table, as_torch, median_seconds, memcpy_of

Array = NDArray[Any]


def noise(dtype: str, *shape: int) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.random.default_rng(0).integers(0, 120, size, np.uint8).view(dtype).reshape(shape)


def patterns(scale: int) -> Iterator[tuple[str, Array]]:
    """Each view has about 64 MiB, times the square of the scale."""
    more = scale * scale
    sides = {
        "uint8": (8192, 8192, 8191, 8209),
        "float16": (8192, 4096, 5791, 5801),
        "float32": (4096, 4096, 4099, 4097),
        "float64": (4096, 2048, 2897, 2903),
    }
    for dtype, (rows, columns, odd_rows, odd_columns) in sides.items():
        yield f"transpose, {dtype}, power-of-two sides", noise(dtype, rows * scale, columns * scale).T
        yield f"transpose, {dtype}, odd sides", noise(dtype, odd_rows * scale | 1, odd_columns * scale | 1).T
    yield "NCHW to NHWC, float32, 256 x 56 x 56", noise("f4", 21 * more, 256, 56, 56).transpose(0, 2, 3, 1)
    yield "NHWC to NCHW, float32, 56 x 56 x 256", noise("f4", 21 * more, 56, 56, 256).transpose(0, 3, 1, 2)
    yield "RGB to planes, uint8, 1080p", noise("u1", 11 * more, 1080, 1920, 3).transpose(0, 3, 1, 2)
    yield "planes to RGB, uint8, 1080p", noise("u1", 11 * more, 3, 1080, 1920).transpose(0, 2, 3, 1)
    yield "attention heads, float16, 32 x 128", noise("f2", 4 * more, 2048, 32, 128).transpose(0, 2, 1, 3)
    yield "KV-cache slice, float16, 1024 of 4096 tokens", noise("f2", 8 * more, 32, 4096, 128)[:, :, :1024]
    yield "step 2, float32", noise("f4", more << 25)[::2]
    yield "5-D permutation, float32", noise("f4", 24 * scale, 28 * scale, 32, 20, 40).transpose(3, 0, 4, 2, 1)


def copy_ratios(view: Array) -> tuple[float, float, float, float]:
    """Our GB/s, and our speed over that of memcpy, PyTorch and NumPy."""
    out = np.empty(view.shape, view.dtype)
    seconds = median_seconds(
        {
            "memcpy": memcpy_of(view.nbytes),
            "torch": partial(as_torch(out).copy_, as_torch(view)),
            "numpy": partial(np.copyto, out, view),
            "hansa": partial(hansa.copy, out, view),
        },
        rounds=5,
    )
    out.fill(0)
    if not np.array_equal(hansa.copy(out, view), view):
        raise SystemExit("a copy is wrong")
    ours = seconds["hansa"]
    return (
        view.nbytes / 1e9 / ours,
        seconds["memcpy"] / ours,
        seconds["torch"] / ours,
        seconds["numpy"] / ours,
    )


def copy_table(_: Path) -> Table:
    yield ["pattern", "GB/s", "/ memcpy", "/ PyTorch", "/ NumPy", "/ the better"]
    for scale in 1, 2:
        rows = []
        for name, view in patterns(scale):
            figures = copy_ratios(view)
            rows.append([*figures, min(figures[2:])])
            if scale == 1:
                yield [name, *(f"{figure:.2f}" for figure in rows[-1])]
        for label, summary in ("geometric mean", statistics.geometric_mean), ("least", min):
            columns = zip(*rows, strict=True)
            yield [f"**{label}, {64 * scale * scale} MiB**", *(f"{summary(each):.2f}" for each in columns)]


def layouts_table(_: Path) -> Table:
    yield ["plain", "tiled", "to, GB/s", "/ memcpy", "from, GB/s", "/ memcpy"]
    cases = [
        ("float16", (8192, 4096), "ND", "FRACTAL_NZ"),
        ("float16", (5791, 5801), "ND", "FRACTAL_NZ"),
        ("int8", (8192, 8192), "ND", "FRACTAL_NZ"),
        ("float32", (4096, 4096), "ND", "FRACTAL_NZ"),
        ("float16", (42, 256, 56, 56), "NCHW", "NC1HWC0"),
        ("int8", (84, 256, 56, 56), "NCHW", "NC1HWC0"),
        ("float32", (21, 256, 56, 56), "NCHW", "NC1HWC0"),
    ]
    for dtype, shape, plain_format, tiled_layout in cases:
        plain = noise(dtype, *shape)
        tiled, restored = hansa.to_format(plain, plain_format, tiled_layout), np.empty_like(plain)
        seconds = median_seconds(
            {
                "memcpy": memcpy_of(plain.nbytes),
                "to": partial(hansa.to_format, plain, plain_format, tiled_layout, out=tiled),
                "from": partial(hansa.to_format, tiled, tiled_layout, plain_format, out=restored),
            },
            rounds=15,
        )
        if not np.array_equal(restored, plain):
            raise SystemExit(f"{tiled_layout} did not restore its input")
        copy = seconds.pop("memcpy")
        figures = [figure / time for time in seconds.values() for figure in (plain.nbytes / 1e9, copy)]
        yield [f"{dtype}{list(shape)}", tiled_layout, *(f"{figure:.2f}" for figure in figures)]


def select_table(_: Path) -> Table:
    yield ["values", "second source", "G/s", "/ copy bound", "/ torch.where"]
    for dtype in "float16", "float32":
        count = 64 * MEBIBYTE // np.dtype(dtype).itemsize
        first, out = noise(dtype, count), np.empty(count, dtype)
        mask = np.random.default_rng(1).integers(0, 2, count, np.uint8).view(bool)
        for label, second in ("scalar", np.array(-7, dtype)), ("tensor", first[::-1].copy()):
            where: Callable[..., object] = torch.where
            seconds = median_seconds(
                {
                    "bound": memcpy_of(sum(each.nbytes for each in (first, second, mask, out)) // 2),
                    "torch": partial(where, *map(as_torch, (mask, second, first)), out=as_torch(out)),
                    "hansa": partial(hansa.select, first, second, mask, out=out),
                },
                rounds=11,
            )
            if not np.array_equal(hansa.select(first, second, mask), np.where(mask, second, first)):
                raise SystemExit("a selection is wrong")
            figures = count / 1e9, seconds["bound"], seconds["torch"]
            yield [dtype, label, *(f"{figure / seconds['hansa']:.2f}" for figure in figures)]
