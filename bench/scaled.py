"""The tables of the scaled formats."""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torchao.prototype.mx_formats.mx_tensor import to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale

import hansa
from models import MODELS
from races import hansa_command
from rounds import MEBIBYTE, Call, Table, as_torch, median_seconds, memcpy_of

SCALED_TYPES = [
    (name, scale) for name in ("float8_e4m3fn", "hifloat8") for scale in ("tensor", "channel", "block")
]


def torchao_nvfp4(values: Any) -> Any:
    return nvfp4_quantize(values, per_tensor_scale=per_tensor_amax_to_scale(values.abs().max()))


def quantize_row(values: Any, scheme: str, scale: str | None) -> list[str]:
    peers: dict[str, Call] = {
        "mxfp8": partial(to_mx, as_torch(values), torch.float8_e4m3fn, 32),
        "mxfp4": partial(to_mx, as_torch(values), torch.float4_e2m1fn_x2, 32),
        "nvfp4": partial(torchao_nvfp4, as_torch(values)),
    }
    q = hansa.quantize(values, scheme, scale=scale)
    moved = values.nbytes + q.elements.nbytes + q.scales.nbytes
    # A scale for the whole tensor is known only when all of it has been read once.
    reread = values.nbytes if scale == "tensor" or scheme == "nvfp4" else 0
    calls: dict[str, Call] = {
        "in bound": memcpy_of((moved + reread) // 2),
        "in": partial(hansa.quantize, values, scheme, scale=scale, out=q),
        "out bound": memcpy_of(moved // 2),
        "out": partial(hansa.dequantize, q, values.dtype.name, out=values.copy()),
    }
    seconds = median_seconds(calls, rounds=15)
    ratio = ""
    if scheme in peers:
        race = median_seconds(
            {"peer": peers[scheme], "ours": partial(hansa.quantize, values, scheme)}, rounds=3
        )
        ratio = f"{race['peer'] / race['ours']:.0f}"
    figures = [
        f"{work / seconds[way]:.2f}"
        for way in ("in", "out")
        for work in (values.size / 1e9, seconds[f"{way} bound"])
    ]
    return [*figures[:2], ratio, *figures[2:]]


def quantize_table(_: Path) -> Table:
    yield ["format", "G/s", "/ copy bound", "/ torchao", "dequantise, G/s", "/ copy bound"]
    blocks = [(name, None) for name in ("mxfp8", "mxfp6", "mxfp4", "nvfp4", "hifloat4")]
    for model, suffix in (MODELS[0], ""), (MODELS[1], ", float32"):
        values = model.weights()[: 64 * MEBIBYTE // model.dtype.itemsize].reshape(-1, 4096)
        for scheme, scale in (*SCALED_TYPES, *blocks):
            name = f"{scheme}, by {scale}" if scale else scheme
            yield [name + suffix, *quantize_row(values, scheme, scale)]


def damage_table(build: Path) -> Table:
    yield [
        "`--to`",
        "size",
        "SNR, dB",
        "worst tensor",
        "largest error",
        "clipped",
        "to zero",
        "seconds",
        "MiB",
    ]
    targets = [
        "float16",
        "float8_e4m3fn",
        "hifloat8",
        *(f"{name} --scale {scale}" for name, scale in SCALED_TYPES),
    ]
    targets += [
        "float8_e5m2 --scale channel",
        "mxfp8",
        "mxfp8 --rule ceil",
        "mxfp6",
        "mxfp4",
        "mxfp4 --rule ceil",
        "nvfp4",
        "hifloat4",
    ]
    source = MODELS[0].path
    for target in targets:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "model.safetensors")
            arguments = ["cast", str(source), "-o", str(out), "--to", *target.split()]
            report = json.loads(subprocess.check_output([build / "hansa", "-q", "--json", *arguments]))
            seconds, mebibytes = hansa_command(build, *arguments)
            share = out.stat().st_size / source.stat().st_size
        summary = report["summary"]
        counts = (f"{summary[key] / summary['values']:.2%}" for key in ("overflowed", "underflowed"))
        qualities = (f"{each['snr_db']:.1f}" for each in (summary, report["tensors"][0]))
        yield [
            f"`{target}`",
            f"{share:.0%}",
            *qualities,
            f"{summary['max_error']:.2g}",
            *counts,
            f"{seconds:.1f}",
            f"{mebibytes:.0f}",
        ]
