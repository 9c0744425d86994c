"""The tables of whole models that run from packed weights."""

import json
import math
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

import llama_cpp
import torch
import transformers

import hansa
from gguf_models import downloaded, write_bfloat16
from models import BFLOAT16_MODEL
from packed import real_matrices
from rounds import Table

Auto: Any = transformers.AutoModelForCausalLM
NEW_TOKENS = 32

# In a process of its own, with nothing else imported.
PEAK_PROGRAM = """
import sys, torch, hansa
from transformers import AutoModelForCausalLM as Auto, LlamaForCausalLM
print(open("/proc/self/status").read())
folder, form = sys.argv[1:]
model = hansa.from_pretrained(Auto, folder, packed=True) if form == "packed" else Auto.from_pretrained(folder)
model.generate(torch.arange(8)[None], min_new_tokens=32, max_new_tokens=32, do_sample=False)
print(open("/proc/self/status").read())
"""


def write_large_model(folder: Path) -> None:
    """The layers of Llama 3.2 1B, with SmolLM2's vocabulary and values."""
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
    heads = {"num_attention_heads": 32, "num_key_value_heads": 8}
    shutil.copytree(downloaded(BFLOAT16_MODEL), folder, ignore=shutil.ignore_patterns("*.safetensors"))
    config = json.loads((folder / "config.json").read_text()) | sizes | heads
    (folder / "config.json").write_text(json.dumps(config))
    with torch.device("meta"):
        model = Auto.from_config(transformers.AutoConfig.from_pretrained(folder))
    shapes = {name: weight.shape for name, weight in model.named_parameters()}
    tensors = dict(zip(shapes, real_matrices(list(shapes.values())), strict=True))
    hansa.save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def tokens_a_second(model: Any) -> float:
    start = time.perf_counter()
    model.generate(
        torch.arange(8)[None], min_new_tokens=NEW_TOKENS, max_new_tokens=NEW_TOKENS, do_sample=False
    )
    return NEW_TOKENS / (time.perf_counter() - start)


def peak_megabytes(folder: Path, form: str) -> list[float]:
    """After the imports, and at the end."""
    command = [sys.executable, "-c", PEAK_PROGRAM, str(folder), form]
    status = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
    return [int(peak) * 1024 / 1e6 for peak in re.findall(r"VmHWM:\s*(\d+)", status)]


def llama_cpp_speed(path: Path, threads: int) -> float:
    """pip builds these bindings for the CPU. conda-forge's llama.cpp has no SIMD, and is ten times slower."""
    model = llama_cpp.Llama(str(path), n_threads=threads, n_threads_batch=threads, verbose=False)
    speeds = []
    for _ in range(4):
        model.reset()
        start = time.perf_counter()
        list(islice(model.generate(range(8), top_k=1), NEW_TOKENS))
        speeds.append(NEW_TOKENS / (time.perf_counter() - start))
    return statistics.median(speeds[1:])


def models_by_name(scratch: Path) -> dict[str, Path]:
    write_large_model(scratch / "large")
    return {"Llama, 1.07 billion": scratch / "large", "SmolLM2-135M-Instruct": downloaded(BFLOAT16_MODEL)}


def packed_memory_table(build: Path) -> Table:
    yield ["model", "plain, MB", "packed", "share", "of which imports, MB", "share without them"]
    with tempfile.TemporaryDirectory(dir=build) as scratch:
        for name, folder in models_by_name(Path(scratch)).items():
            (imports, plain), (_, packed) = (peak_megabytes(folder, form) for form in ("plain", "packed"))
            shares = (
                f"{packed / plain:.1%}",
                f"{imports:,.0f}",
                f"{(packed - imports) / (plain - imports):.1%}",
            )
            yield [name, f"{plain:,.0f}", f"{packed:,.0f}", *shares]


def generation_rows(name: str, folder: Path, scratch: Path) -> Table:
    write_bfloat16(folder, scratch / "model.gguf")
    models = Auto.from_pretrained(folder), hansa.from_pretrained(Auto, folder, packed=True)
    for threads in 1, 2:
        hansa.set_num_threads(threads)
        torch.set_num_threads(threads)
        rounds = [[tokens_a_second(model) for model in models] for _ in range(4)]
        plain, packed = (statistics.median(speeds) for speeds in zip(*rounds[1:], strict=True))
        peer = llama_cpp_speed(scratch / "model.gguf", threads)
        speeds = f"{plain:.1f}", f"{packed:.1f}", f"{packed / plain:.2f}", f"{peer:.1f}"
        yield [name, str(threads), *speeds]


def generation_table(build: Path) -> Table:
    yield ["model", "threads", "plain, tokens/s", "packed", "/ plain", "llama.cpp"]
    with tempfile.TemporaryDirectory(dir=build) as scratch:
        for name, folder in models_by_name(Path(scratch)).items():
            yield from generation_rows(name, folder, Path(scratch))


def perplexity_table(_: Path) -> Table:
    yield ["weights", "tokens", "perplexity", "against plain"]
    text = "\n".join(page.read_text() for page in sorted(Path(__file__).parents[1].glob("docs/*.md")))
    words = transformers.AutoTokenizer.from_pretrained(downloaded(BFLOAT16_MODEL))
    passages = words(text, return_tensors="pt").input_ids[0, : 32 * 512].reshape(32, 1, 512)
    models = {
        "plain": Auto.from_pretrained(downloaded(BFLOAT16_MODEL)),
        "packed": hansa.from_pretrained(Auto, downloaded(BFLOAT16_MODEL), packed=True),
        "widened to float32": Auto.from_pretrained(downloaded(BFLOAT16_MODEL), dtype=torch.float32),
    }
    found: dict[str, float] = {}
    for name, model in models.items():
        with torch.inference_mode():
            found[name] = math.exp(statistics.mean(model(each, labels=each).loss.item() for each in passages))
        yield [
            name,
            f"{passages.numel():,}",
            f"{found[name]:.3f}",
            f"{found[name] / found['plain'] - 1:+.3%}",
        ]
