"""The tables of quantised files that are stored beside the wide model that they were made from."""

import functools
import os
import shutil
import statistics
import subprocess
import tempfile
import timeit
from pathlib import Path

import hansa
from gguf_models import downloaded, quantise, write_bfloat16
from models import BFLOAT16_MODEL, NARROWED_MODELS
from rounds import Table

TEXT = Path(__file__).parent.parent / "docs/safety.md"
KINDS = ["Q8_0", "Q6_K", "Q5_K_M", "Q5_1", "Q4_K_M", "Q4_1", "Q4_0", "IQ4_XS", "Q3_K_M", "Q2_K"]
CASTS = ["float16", "float8_e4m3fn --scale channel", "float8_e4m3fn --scale block", "mxfp8", "mxfp4", "nvfp4"]


@functools.cache
def gguf_file(build: Path, kind: str, weighted: bool = False) -> Path:
    """They take long to make, and are kept for the next run."""
    path = build / "gguf" / f"{kind}{'-i' * weighted}.gguf"
    importance = path.with_name("imatrix.dat")
    path.parent.mkdir(exist_ok=True)
    if kind == "BF16" and not path.exists():
        write_bfloat16(downloaded(BFLOAT16_MODEL), path)
    if weighted and not importance.exists():
        options = ["-m", str(gguf_file(build, "BF16")), "-f", str(TEXT), "--chunks", "2", "-c", "256"]
        subprocess.run(["llama-imatrix", *options, "-o", importance], check=True, capture_output=True)
    if not path.exists():
        quantise(gguf_file(build, "BF16"), kind, path, importance if weighted else None)
    return path


def folder_of(work: Path, files: list[Path]) -> Path:
    folder = Path(tempfile.mkdtemp(dir=work))
    for number, file in enumerate(files):
        shutil.copy(file, folder / f"{number}{file.suffix}")
    return folder


def archive_beside(work: Path, wide: Path, narrow: Path) -> Path:
    shared = hansa.compress_path(folder_of(work, [wide, narrow]), share=True)
    hansa.verify(shared)
    return shared / f"1{narrow.suffix}.hansa"


def share_and_speed(work: Path, wide: Path, narrow: Path) -> tuple[str, str]:
    archive, size = archive_beside(work, wide, narrow), narrow.stat().st_size
    hansa.set_num_threads(1)
    times = timeit.repeat(lambda: hansa.decompress_path(archive, os.devnull), number=1, repeat=5)
    return f"{archive.stat().st_size / size:.2%}", f"{size / statistics.median(times) / 1e9:.2f}"


def quantised_copies_table(build: Path) -> Table:
    yield ["file", "MB", "beside BF16.gguf", "beside safetensors", "restoring", "with an importance matrix"]
    original, wide = downloaded(BFLOAT16_MODEL) / "model.safetensors", gguf_file(build, "BF16")
    for kind in KINDS:
        plain = gguf_file(build, kind)
        with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
            work = Path(name)
            weighted = (
                "" if kind == "Q8_0" else share_and_speed(work, original, gguf_file(build, kind, True))[0]
            )
            shares = share_and_speed(work, wide, plain)[0], *share_and_speed(work, original, plain), weighted
        yield [kind, f"{plain.stat().st_size / 1e6:.0f}", *shares]
    for target in CASTS:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
            cast = Path(name, "cast.safetensors")
            command = [str(build / "hansa"), "cast", str(original), "-o", str(cast), "--to", *target.split()]
            subprocess.run(command, check=True, capture_output=True)
            size = f"{cast.stat().st_size / 1e6:.0f}"
            yield [f"`{target}`", size, "", *share_and_speed(Path(name), original, cast), ""]


def quantised_folders_table(build: Path) -> Table:
    yield ["folder", "MB", "archives apart", "with `--share`", "time with / without"]
    five = [gguf_file(build, kind) for kind in ("BF16", "Q8_0", "Q4_0", "Q4_K_M", "Q6_K")]
    folders = {
        "BF16, Q8_0, Q4_0, Q4_K_M and Q6_K": five,
        "Q4_K_M beside another model": [NARROWED_MODELS[-1].path, five[3]],
    }
    hansa.set_num_threads(1)
    for name, files in folders.items():
        with tempfile.TemporaryDirectory(dir="/dev/shm") as work:
            folder, outs = folder_of(Path(work), files), [Path(work, "apart"), Path(work, "shared")]
            calls = [
                functools.partial(hansa.compress_path, folder, out, share=out == outs[1], force=True)
                for out in outs
            ]
            rounds = [[timeit.timeit(call, number=1) for call in calls] for _ in range(5)]
            apart, shared = map(statistics.median, zip(*rounds, strict=True))
            sizes = [sum(each.stat().st_size for each in path.iterdir()) / 1e6 for path in (folder, *outs)]
        yield [name, *(f"{size:.1f}" for size in sizes), f"{shared / apart:.2f}"]
