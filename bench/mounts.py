"""Reading through a mount, with nothing in the page cache."""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download

from models import BFLOAT16_MODEL
from rounds import MEBIBYTE, Table

ROUNDS = 9
WEIGHTS = "model.safetensors"

# Gives the folder that holds the model, for as long as it is entered.
Place = Callable[[], contextlib.AbstractContextManager[Path]]


def evict(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextlib.contextmanager
def served(command: list[str | Path], at: Path, model: Path, peaks: list[int]) -> Iterator[Path]:
    with subprocess.Popen(command) as server:
        try:
            while not (model / WEIGHTS).exists() and server.poll() is None:
                time.sleep(0.05)
            yield model
            peaks.append(int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]))
        finally:
            subprocess.run(["fusermount3", "-uz", at], check=True)


@contextlib.contextmanager
def with_usual_window(place: Place) -> Iterator[Path]:
    """Only root can have the kernel read further ahead, so this shows what other users get."""
    with place() as folder:
        device = folder.stat().st_dev
        with contextlib.suppress(OSError):
            Path(f"/sys/class/bdi/{os.major(device)}:{os.minor(device)}/read_ahead_kb").write_text("128")
        yield folder


def read_in_order(folder: Path) -> None:
    room = bytearray(MEBIBYTE)
    with (folder / WEIGHTS).open("rb", buffering=0) as file:
        while file.readinto(room):
            pass


def load_and_run(folder: Path) -> None:
    """transformers only maps the file, so the weights are not read until they are used."""
    with torch.no_grad():
        transformers.AutoModelForCausalLM.from_pretrained(folder)(torch.tensor([[1]]))


def cold_seconds(work: Path, trials: dict[str, tuple[Place, Callable[[Path], object]]]) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(ROUNDS + 1):
        for name, (place, use) in trials.items():
            (work / "restored").unlink(missing_ok=True)
            evict(work)
            with place() as folder:
                times[name].append(timeit.timeit(partial(use, folder), number=1))
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def mount_table(build: Path) -> Table:
    yield ["from", "reading in order, GB/s", "loading in transformers, s", "the server's memory, MiB"]
    hansa, lmzip = build / "hansa", [sys.executable, "-m", "lmz"]
    with tempfile.TemporaryDirectory(dir=build) as name:
        work = Path(name)
        plain, small, store, at = (work / each for each in ("plain", "small", "store", "at"))
        shutil.copytree(snapshot_download(BFLOAT16_MODEL, allow_patterns=["config.json", WEIGHTS]), plain)
        at.mkdir()
        subprocess.run([hansa, "compress", "-q", plain, "-o", small], check=True)
        subprocess.run([*lmzip, "add", "-q", "--store", store, plain], check=True)
        peaks: dict[str, list[int]] = {"hansa mount": [], "lmzip's mount": []}
        ours = partial(
            served, [hansa, "mount", "-q", "--foreground", small, at], at, at, peaks["hansa mount"]
        )
        places: dict[str, Place] = {
            "the plain folder": lambda: contextlib.nullcontext(plain),
            "hansa mount": ours,
            "hansa mount, without root": partial(with_usual_window, ours),
            "lmzip's mount": partial(
                served,
                [*lmzip, "mount", "-q", "--store", store, at],
                at,
                at / "plain",
                peaks["lmzip's mount"],
            ),
        }
        restore: list[str | Path] = [
            hansa,
            "decompress",
            "-q",
            small / f"{WEIGHTS}.hansa",
            "-o",
            work / "restored",
        ]
        restoring = places["the plain folder"], lambda _: subprocess.run(restore, check=True)
        reads = cold_seconds(
            work, {name: (each, read_in_order) for name, each in places.items()} | {"": restoring}
        )
        loads = cold_seconds(work, {name: (each, load_and_run) for name, each in places.items()})
        gigabytes = (plain / WEIGHTS).stat().st_size / 1e9
    for name in places:
        peak = f"{max(peaks[name]) / 1024:.0f}" if name in peaks else ""
        yield [name, f"{gigabytes / reads[name]:.2f}", f"{loads[name]:.2f}", peak]
    yield ["hansa decompress, to a file", f"{gigabytes / reads['']:.2f}", "", ""]
