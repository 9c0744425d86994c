"""The table that compares this CPU's sets of kernels. A process uses only one, so each gets a process."""

import os
import statistics
import subprocess
import sys
import timeit
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hansa
from models import MODELS

COUNT = 32 << 20
ROUNDS = 9

Work = tuple[str, partial[Any]]


def codec_work(name: str, values: NDArray[Any], best: bool = False) -> Iterator[Work]:
    compress = partial(hansa.compress, values, best=best)
    yield f"compress {name}", compress
    yield f"decompress {name}", partial(hansa.decompress, compress(), out=values.copy())


def all_work() -> Iterator[Work]:
    """Each is on 64 MiB of bfloat16 weights, or as many of another type."""
    weights = MODELS[0].weights()[:COUNT].reshape(-1, 4096)
    out = weights.copy()
    yield from codec_work("bfloat16", weights)
    yield from codec_work("float32", MODELS[1].weights()[-COUNT:])
    yield from codec_work("float8_e4m3fn", hansa.quantize(weights, "float8_e4m3fn", scale="channel").elements)
    yield from codec_work("bfloat16, `--best`", weights, best=True)
    pdf, mantissa, fixed, var = encoded = hansa.hans_encode(weights)
    yield "HANS encode", partial(hansa.hans_encode, weights, out=encoded)
    yield "HANS decode", partial(hansa.hans_decode, mantissa, fixed, var, pdf, out=out)
    for name in "float32", "float8_e4m3fn", "hifloat8":
        converted = hansa.cast(weights, name)
        yield f"cast to {name}", partial(hansa.cast, weights, name, out=converted)
        yield f"cast from {name}", partial(hansa.cast, converted, "bfloat16", out=out)
    for scheme in "mxfp4", "hifloat4":
        quantized = hansa.quantize(weights, scheme)
        yield f"quantise to {scheme}", partial(hansa.quantize, weights, scheme, out=quantized)
        yield f"dequantise {scheme}", partial(hansa.dequantize, quantized, "bfloat16", out=out)
    yield "transpose", partial(hansa.copy, out.reshape(weights.T.shape), weights.T)
    mask = np.random.default_rng(0).integers(0, 2, weights.shape, np.bool_)
    yield "select", partial(hansa.select, weights, weights[::-1].copy(), mask, out=out)


def serve() -> None:
    """Takes a turn for each line that it reads: it names the next work, or times one call of it."""
    hansa.set_num_threads(1)
    input()
    for name, call in all_work():
        print(name, flush=True)
        for _ in range(ROUNDS):
            input()
            print(timeit.timeit(call, number=1), flush=True)
        input()


def take_turn(worker: subprocess.Popen[str]) -> str:
    assert worker.stdin and worker.stdout
    print(file=worker.stdin, flush=True)
    return worker.stdout.readline().strip()


def isas_table(_: Path) -> Iterator[list[str]]:
    isas = list(dict.fromkeys([hansa.isa(), hansa.isa().replace("avx512", "avx2"), "scalar"]))
    yield ["work", *isas]
    start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with ExitStack() as stack:
        workers = [
            stack.enter_context(start([sys.executable, __file__], env={**os.environ, "HANSA_ISA": isa}))
            for isa in isas
        ]
        while all(names := [take_turn(worker) for worker in workers]):
            rounds = [[float(take_turn(worker)) for worker in workers] for _ in range(ROUNDS)]
            medians = map(statistics.median, zip(*rounds, strict=True))
            yield [names[0], *(f"{COUNT / 1e9 / seconds:.3g}" for seconds in medians)]
    if any(worker.returncode for worker in workers):
        raise SystemExit("a process that times kernels failed")


if __name__ == "__main__":
    serve()
