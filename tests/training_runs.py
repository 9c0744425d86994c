"""Small training runs, with the statistics of real ones and without PyTorch."""

import io
import shutil
from pathlib import Path

import numpy as np

from helpers import info, run, safetensors_bytes, snapshot


def adam_steps(count, shape=(96, 160), seed=0):
    """States ten steps of Adam apart. As in an embedding, some rows get a gradient rarely or never."""
    random = np.random.default_rng(seed)
    weight = (random.standard_normal(shape) * 0.05).astype("f4")
    first, second = np.zeros(shape, "f4"), np.zeros(shape, "f4")
    scales = np.outer(*(np.exp2(random.uniform(-2, 2, length)) for length in shape))
    states = []
    for number in range(count):
        is_met = (np.arange(shape[0]) % 6 > 0) & (random.random(shape[0]) < (0.7 if number else 0.9))
        present = scales * np.exp2(random.uniform(-1, 1, shape[1])) * is_met[:, None]
        for _ in range(10):
            gradient = (random.standard_normal(shape) * present).astype("f4")
            first = first * np.float32(0.9) + gradient * np.float32(0.1)
            second = second * np.float32(0.999) + gradient**2 * np.float32(0.001)
            weight = weight - np.float32(2e-6) * first / (np.sqrt(second) + np.float32(1e-8))
        states.append({"weight": weight, "exp_avg": first, "exp_avg_sq": second})
    return states


def checkpoint_files(state, step):
    optimizer = io.BytesIO()
    np.save(optimizer, state["exp_avg_sq"])
    return {
        "model.safetensors": safetensors_bytes(
            {"weight": ("F32", state["weight"].shape, state["weight"].tobytes())}
        ),
        "optimizer.pt": optimizer.getvalue(),
        "trainer_state.json": b'{"global_step": %d}' % step,
    }


def write_checkpoint(folder, state, step):
    files = checkpoint_files(state, step)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        Path(folder, name).write_bytes(content)
    return files


def write_run(folder, count, shape=(96, 160)):
    """Returns each checkpoint's files, by its name."""
    return {
        f"checkpoint-{step}": write_checkpoint(Path(folder, f"checkpoint-{step}"), state, step)
        for step, state in zip(range(10, 10 * count + 1, 10), adam_steps(count, shape), strict=True)
    }


def restored(checkpoint):
    shutil.rmtree("restored", ignore_errors=True)
    run("decompress", "-q", checkpoint, "-o", "restored")
    return snapshot(Path("restored"))


def depths(folder):
    return [each["depth"] if each["archive"] else None for each in info(folder)["checkpoints"]]


def room_of(folder):
    facts = (path.stat() for path in Path(folder).rglob("*") if path.is_file())
    return sum({each.st_ino: each.st_size for each in facts}.values())
