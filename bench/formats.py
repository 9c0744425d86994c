"""Whole files and folders in other formats than safetensors, beside lmzip."""

import shutil
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import lmz
import safetensors.torch
import torch
import transformers
from huggingface_hub import hf_hub_download

from gguf_models import downloaded, quantise, write_bfloat16
from models import BFLOAT16_MODEL, MODELS
from races import ROUNDS, sha256
from rounds import Table

# Compresses or restores its first path to its second.
Step = Callable[[Path, Path], object]

TEXT = Path(__file__).parent.parent / "docs/architecture.md"


def write_three_formats(folder: Path) -> None:
    folder.mkdir()
    shutil.copy(MODELS[2].path, folder / "model.safetensors")
    torch.save(safetensors.torch.load_file(MODELS[2].path), folder / "pytorch_model.bin")
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "model.onnx")


def write_optimizer(saved: Path, plain: Path) -> None:
    """AdamW's state after a few steps on real text, in the model's own bfloat16."""
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_pretrained(BFLOAT16_MODEL, dtype=torch.bfloat16)
    tokens = transformers.AutoTokenizer.from_pretrained(BFLOAT16_MODEL)(TEXT.read_text()).input_ids
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5)
    for batch in torch.tensor(tokens[: 4 * 128]).reshape(4, 1, 128):
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    state = optimizer.state_dict()
    torch.save(state, saved)
    tensors = {f"state.{i}.{name}": each for i, own in state["state"].items() for name, each in own.items()}
    safetensors.torch.save_file(tensors, plain)


def inputs(work: Path) -> Iterator[tuple[str, Path]]:
    write_three_formats(work / "three")
    yield f"{MODELS[2].name} as safetensors, torch.save and ONNX", work / "three"
    yield "its safetensors file alone", work / "three/model.safetensors"
    write_bfloat16(downloaded(BFLOAT16_MODEL), work / "wide.gguf")
    for kind in "Q8_0", "Q4_K_M":
        quantise(work / "wide.gguf", kind, work / f"{kind}.gguf")
        yield f"{MODELS[0].name} as GGUF {kind}", work / f"{kind}.gguf"
    write_optimizer(work / "optimizer.pt", work / "optimizer.safetensors")
    yield "its AdamW optimizer.pt", work / "optimizer.pt"
    yield "the same tensors in safetensors", work / "optimizer.safetensors"


def files_of(path: Path) -> list[Path]:
    return sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]


def size_of(path: Path) -> int:
    return sum(each.stat().st_size for each in files_of(path))


def digests_of(path: Path) -> list[str]:
    return [sha256(each) for each in files_of(path)]


def round_trip(original: Path, compress: Step, restore: Step) -> tuple[int, float, float]:
    """The archive's size, and the seconds each way. All files are in memory, so that no disk is timed."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        archive, restored = Path(folder, "archive.hansa"), Path(folder, "restored")
        encoding = timeit.timeit(partial(compress, original, archive), number=1)
        decoding = timeit.timeit(partial(restore, archive, restored), number=1)
        if digests_of(restored) != digests_of(original):
            raise SystemExit(f"{original} was not restored")
        return size_of(archive), encoding, decoding


def race_on(build: Path, original: Path, threads: int) -> list[list[float]]:
    """Hansa's medians and lmzip's. Hansa's times include starting the command; lmzip is already loaded."""

    def command(*words: str) -> Step:
        return lambda source, target: subprocess.run(
            [build / "hansa", *words, "-q", f"--threads={threads}", source, "-o", target], check=True
        )

    def call(function: Callable[..., object]) -> Step:
        return lambda source, target: function(str(source), str(target), workers=threads)

    contenders = [
        (command("compress", *(["--share"] if original.is_dir() else [])), command("decompress")),
        (call(lmz.compress), call(lmz.decompress)),
    ]
    rounds = [[round_trip(original, *steps) for steps in contenders] for _ in range(ROUNDS)]
    return [
        [statistics.median(figures) for figures in zip(*runs, strict=True)]
        for runs in zip(*rounds, strict=True)
    ]


def formats_table(build: Path) -> Table:
    yield ["input", "MB", "Hansa", "lmzip", "threads", "compress", "/ lmzip", "decompress", "/ lmzip"]
    with tempfile.TemporaryDirectory() as work:
        for name, original in inputs(Path(work)):
            size = size_of(original)
            for threads in 1, 2:
                ours, theirs = race_on(build, original, threads)
                sizes = (f"{each / 1e6:.1f}" for each in (size, ours[0], theirs[0]))
                speeds = (
                    text
                    for step in (1, 2)
                    for text in (f"{size / 1e9 / ours[step]:.2f}", f"{theirs[step] / ours[step]:.1f}")
                )
                yield [name, *sizes, str(threads), *speeds]
