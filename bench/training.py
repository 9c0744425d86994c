"""The table of training runs: real fine-tunes, stored as a series."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import torch

import hansa
from fine_tune import CHECKPOINTS, trainer_for
from hansa.trainer import SeriesCallback
from rounds import Table

# Each model, and the steps between its checkpoints.
RUNS = {"sentence-transformers/all-MiniLM-L6-v2": 20, "distilbert/distilbert-base-uncased": 100}
ROUNDS = 7


def room_of(folder: Path) -> int:
    facts = (path.stat() for path in folder.rglob("*") if path.is_file())
    return sum({each.st_ino: each.st_size for each in facts}.values())


def stored(plain: Path, run: Path, **options: Any) -> float:
    """Returns the seconds that the series takes. It changes no file, so links will do as a copy."""
    shutil.rmtree(run, ignore_errors=True)
    subprocess.run(["cp", "-al", plain, run], check=True)
    return timeit.timeit(lambda: hansa.series(run, all=True, **options), number=1)


def restoring_speeds(checkpoint: Path) -> tuple[float, float]:
    """In GB/s: into memory that has been touched, and of memcpy."""
    files = sorted(checkpoint.glob("*.hansa"))
    sizes = [hansa.info(path)["size"] for path in files]
    source, room = np.ones(sum(sizes), np.uint8), np.ones(sum(sizes), np.uint8)

    def restore() -> None:
        for path, size in zip(files, sizes, strict=True):
            with hansa.open(path) as file:
                file.readinto(room[:size].data)

    calls = restore, lambda: np.copyto(room, source)
    rounds = [[timeit.timeit(call, number=1) for call in calls] for _ in range(ROUNDS)]
    ours, copying = (room.size / statistics.median(each) / 1e9 for each in zip(*rounds, strict=True))
    return ours, copying


def row_of(name: str, plain: Path, save_steps: int) -> list[str]:
    run, peer = plain.with_name("stored"), plain.with_name("peer")
    hansa.set_num_threads(1)
    subprocess.run([sys.executable, "-m", "lmz", "compress", "-qf", plain, peer], check=True)
    theirs = peer.stat().st_size
    stored(plain, run, best=True)
    best = room_of(run)
    seconds = stored(plain, run)
    ours = room_of(run)
    stored(plain, run, chain=9)
    ninth = hansa.info(run)["checkpoints"][8]
    if ninth["depth"] != 8:
        raise SystemExit("the chain has ended early")
    speed, copying = restoring_speeds(run / ninth["path"])
    shutil.rmtree(run)
    peer.unlink()
    return [
        name.split("/")[1],
        str(save_steps),
        *(f"{size / 1e6:.0f}" for size in (room_of(plain), theirs)),
        *(f"{size / 1e6:.0f} ({size / theirs - 1:+.1%})" for size in (ours, best)),
        f"{room_of(plain) / seconds / 1e9:.2f}",
        f"{speed:.2f}",
        f"{speed / copying:.3f}",
    ]


def training_table(build: Path) -> Table:
    yield [
        "model",
        "steps apart",
        "plain, MB",
        "lmzip",
        "series",
        "with --best",
        "storing",
        "restoring at depth 8",
        "/ memcpy",
    ]
    for name, save_steps in RUNS.items():
        with tempfile.TemporaryDirectory(dir=build) as work:
            trainer_for(name, Path(work, "plain"), save_steps).train()
            yield row_of(name, Path(work, "plain"), save_steps)


def training_seconds(build: Path, *callbacks: Any) -> float:
    name, save_steps = next(iter(RUNS.items()))
    with tempfile.TemporaryDirectory(dir=build) as run:
        trainer = trainer_for(name, Path(run), 2 * save_steps, callbacks)
        start = time.perf_counter()
        trainer.train()
        return time.perf_counter() - start


def callback_table(build: Path) -> Table:
    yield ["checkpoints", "without the callback, s", "with it, s", "lost"]
    torch.set_num_threads(1)
    rounds = [(training_seconds(build), training_seconds(build, SeriesCallback())) for _ in range(3)]
    without, with_it = (statistics.median(each) for each in zip(*rounds, strict=True))
    yield [str(CHECKPOINTS), f"{without:.1f}", f"{with_it:.1f}", f"{with_it / without - 1:.1%}"]
