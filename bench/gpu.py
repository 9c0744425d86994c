"""Prints the GPU's tables of docs/benchmarks.md. scripts/check-gpu runs it.

The first argument is a folder with SmolLM2-135M-Instruct. Any others choose tables.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers

import hansa
import hansa.torch
from activations import real_tokens
from rounds import MEBIBYTE, Call, Table, print_table

SIZE = 256 * MEBIBYTE


def gpu_seconds(calls: Mapping[str, Call], rounds: int = 15, repeats: int = 10) -> dict[str, float]:
    """Medians, in turns, from before the first call until the GPU has finished the last."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds + 1):
        for name, call in calls.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            torch.cuda.synchronize()
            times[name].append((time.perf_counter() - start) / repeats)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def copy_moving(size: int) -> Call:
    """A copy on the device that reads and writes so many bytes in all."""
    source = torch.randint(256, (size // 2,), dtype=torch.uint8, device="cuda")
    return partial(torch.empty_like(source).copy_, source)


def weights_of(folder: Path) -> Any:
    tensors = hansa.torch.load_file(folder / "model.safetensors", "cuda")
    return torch.cat([each.flatten() for each in tensors.values()])[: SIZE // 2].clone()


def check_same(restored: Any, original: Any) -> None:
    if not torch.equal(restored.view(torch.int16), original.view(torch.int16)):
        raise SystemExit("the values did not come back")


def codecs_table(folder: Path) -> Table:
    yield ["work", "µs", "GB/s", "/ a copy of the tensor"]
    x = weights_of(folder)
    outs = [torch.empty_like(x) for _ in range(3)]
    pdf, mantissa, fixed, var = buffers = hansa.hans_encode(x)
    archive = hansa.compress(x)
    resident = torch.frombuffer(archive, dtype=torch.uint8).cuda()
    seconds = gpu_seconds(
        {
            "copy": copy_moving(2 * SIZE),
            "HANS encode, counting the pdf": partial(hansa.hans_encode, x, True, out=buffers),
            "HANS encode with a given pdf": partial(hansa.hans_encode, x, out=buffers),
            "HANS decode": partial(hansa.hans_decode, mantissa, fixed, var, pdf, out=outs[0]),
            "archive decode": partial(hansa.decompress, resident, out=outs[1]),
            "archive decode from the host's memory": partial(hansa.decompress, archive, out=outs[2]),
        }
    )
    for out in outs:
        check_same(out, x)
    for name, each in seconds.items():
        yield [name, f"{each * 1e6:.0f}", f"{SIZE / each / 1e9:,.0f}", f"{seconds['copy'] / each:.2f}"]


def casts_table(folder: Path) -> Table:
    wide_types = "bfloat16", "float16", "float32"
    yield ["narrow type", *(f"{way} {wide}" for way in ("from", "to") for wide in wide_types)]
    # Scaled to the range of the 4-bit type, so that every type sees many of its codes.
    x = weights_of(folder) * 8
    for narrow in "float8_e4m3fn", "float8_e5m2", "hifloat8", "float4_e2m1fn":
        ratios: dict[str, list[str]] = {"from": [], "to": []}
        for wide in wide_types:
            values = x.to(getattr(torch, wide))
            codes, out = hansa.cast(values, narrow), torch.empty_like(values)
            seconds = gpu_seconds(
                {
                    "copy": copy_moving(values.nbytes + codes.nbytes),
                    "from": partial(hansa.cast, values, narrow, out=codes),
                    "to": partial(hansa.cast, codes, wide, out=out),
                },
                rounds=7,
                repeats=20,
            )
            for way, cells in ratios.items():
                cells.append(f"{seconds['copy'] / seconds[way]:.2f}")
        yield [narrow, *ratios["from"], *ratios["to"]]


FIRST_LOAD_PROGRAM = """
import importlib, sys, time, torch
load_file = importlib.import_module(sys.argv[1]).load_file
torch.zeros(1, device="cuda").item()
start = time.perf_counter()
tensors = load_file(sys.argv[2], "cuda")
torch.cuda.synchronize()
print(time.perf_counter() - start)
"""


def loading_table(folder: Path) -> Table:
    yield ["file", "MB", "", "Hansa, archive", "Hansa, plain", "safetensors", "safetensors / Hansa, archive"]
    tensors = hansa.torch.load_file(folder / "model.safetensors", "cuda")
    x = weights_of(folder)
    large = {str(number): x.roll(1000 * number)[: 1 << 26] for number in range(16)}
    for name, content in ("SmolLM2-135M-Instruct", tensors), ("its weights in 16 large tensors", large):
        with tempfile.TemporaryDirectory() as scratch:
            plain, archive = f"{scratch}/model.safetensors", f"{scratch}/model.safetensors.hansa"
            for path in plain, archive:
                hansa.torch.save_file(content, path)
            for key, each in hansa.torch.load_file(archive, "cuda").items():
                check_same(each, content[key])
            calls: dict[str, Call] = {
                "archive": partial(hansa.torch.load_file, archive, "cuda"),
                "plain": partial(hansa.torch.load_file, plain, "cuda"),
                "mmap": partial(safetensors.torch.load_file, plain, "cuda"),
                "pread": partial(safetensors.torch.load_file, plain, "cuda", backend="pread"),
            }
            later = gpu_seconds(calls, rounds=5, repeats=1)
            first = [
                float(subprocess.check_output([sys.executable, "-c", FIRST_LOAD_PROGRAM, *arguments]))
                for arguments in (
                    ("hansa.torch", archive),
                    ("hansa.torch", plain),
                    ("safetensors.torch", plain),
                )
            ]
        size = f"{sum(each.nbytes for each in content.values()) / 1e6:,.0f}"
        rows = {
            "first call": first,
            "later calls": [later["archive"], later["plain"], min(later["mmap"], later["pread"])],
        }
        for which, times in rows.items():
            yield [
                name,
                size,
                which,
                *(f"{each * 1e3:.0f} ms" for each in times),
                f"{times[2] / times[0]:.1f}",
            ]


def wide_model() -> Any:
    """Four layers of the shape that Llama 3 8B has, with random weights."""
    library: Any = transformers
    config = library.LlamaConfig(
        hidden_size=4096,
        intermediate_size=14336,
        num_attention_heads=32,
        num_key_value_heads=8,
        num_hidden_layers=4,
        vocab_size=49152,
        max_position_embeddings=1 << 15,
    )
    with torch.device("cuda"):
        return library.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def training_row(model: Any, tokens: Any) -> list[str]:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6, fused=True)
    held: dict[str, int] = {}
    peaks: dict[str, int] = {}

    def step(name: str, context: Callable[[], Any]) -> None:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        with context():
            loss = model(tokens, labels=tokens, use_cache=False).loss
        held[name] = torch.cuda.memory_allocated() - before
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        peaks[name] = torch.cuda.max_memory_allocated() - before

    contexts: dict[str, Any] = {"plain": contextlib.nullcontext, "ours": hansa.torch.compress_activations}
    seconds = gpu_seconds({name: partial(step, name, each) for name, each in contexts.items()}, 3, 2)
    return [
        " x ".join(map(str, tokens.shape)),
        f"{held['plain'] / 1e9:.1f} GB",
        f"{1 - held['ours'] / held['plain']:.1%}",
        f"{1 - peaks['ours'] / peaks['plain']:.1%}",
        f"{seconds['plain'] * 1e3:.0f} ms",
        f"{seconds['ours'] / seconds['plain'] - 1:.1%}",
    ]


def training_table(folder: Path) -> Table:
    yield ["model", "tokens", "activations", "less", "less at the peak", "a step", "more"]
    small: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
    small.cuda().train()
    for shape in (16, 2048), (4, 8192):
        yield ["SmolLM2-135M-Instruct", *training_row(small, real_tokens(folder, *shape).cuda())]
    wide = wide_model()
    for shape in (4, 2048), (1, 32768):
        yield ["4 layers of Llama 3 8B", *training_row(wide, real_tokens(folder, *shape).cuda())]


TABLES = {"codecs": codecs_table, "casts": casts_table, "loading": loading_table, "training": training_table}


def main(folder: str, *names: str) -> None:
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {hansa.get_num_threads()} threads")
    for name in names or TABLES:
        print_table(name, TABLES[name](Path(folder)))
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main(*sys.argv[1:])
