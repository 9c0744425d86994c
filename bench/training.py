"""The table of training runs: real fine-tunes, stored as a series."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import hansa
from classifier_run import trainer_for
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


class _Timed(SeriesCallback):
    """Two runs differ by more than the callback costs, so this compares the steps within one."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: dict[bool, list[float]] = {False: [], True: []}
        self.own_seconds = 0.0

    def on_step_begin(self, *arguments: Any, **named: Any) -> None:
        self._begun = time.perf_counter(), self._background._thread is not None

    def on_step_end(self, *arguments: Any, **named: Any) -> None:
        start, is_at_work = self._begun
        self.steps[is_at_work].append(time.perf_counter() - start)

    def on_save(self, *arguments: Any, **named: Any) -> None:
        self.own_seconds += timeit.timeit(partial(super().on_save, *arguments, **named), number=1)

    def on_train_end(self, *arguments: Any, **named: Any) -> None:
        self.own_seconds += timeit.timeit(partial(super().on_train_end, *arguments, **named), number=1)


def callback_table(build: Path) -> Table:
    yield ["steps apart", "training, s", "slower steps, s", "waiting, s", "lost"]
    torch.set_num_threads(1)
    for save_steps in 20, 100:
        callback = _Timed()
        with tempfile.TemporaryDirectory(dir=build) as run:
            whole = timeit.timeit(
                trainer_for(next(iter(RUNS)), Path(run), save_steps, [callback]).train, number=1
            )
        slowed = sum(callback.steps[True]) - len(callback.steps[True]) * statistics.mean(
            callback.steps[False]
        )
        lost = slowed + callback.own_seconds
        yield [
            str(save_steps),
            f"{whole:.0f}",
            f"{slowed:.1f}",
            f"{callback.own_seconds:.1f}",
            f"{lost / (whole - lost):.1%}",
        ]
