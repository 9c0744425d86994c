"""Whether cost grows in step with the number of tensors."""

import json
import random
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

import hansa
from models import MODELS
from races import hansa_command
from rounds import Table, median_seconds

COUNTS = 10_000, 100_000


def save_shuffled(tensors: dict[str, NDArray[Any]], path: Path) -> None:
    """save_file would sort them."""
    names = random.Random(0).sample(list(tensors), len(tensors))
    size = tensors[names[0]].nbytes
    entries = {
        name: {"dtype": "BF16", "shape": tensors[name].shape, "data_offsets": [i * size, (i + 1) * size]}
        for i, name in enumerate(names)
    }
    header = json.dumps(entries).encode()
    plain = path.with_suffix("")
    plain.write_bytes(
        b"".join([len(header).to_bytes(8, "little"), header, *(tensors[name].tobytes() for name in names)])
    )
    hansa.compress_path(plain)


def jobs(build: Path, folder: Path, count: int) -> dict[str, Callable[[], Any]]:
    rows = MODELS[0].weights()[: count * 256].reshape(count, 8, 32)
    tensors = {f"layers.{i}.weight": row for i, row in enumerate(rows)}
    plain, archive = folder / f"{count}.safetensors", folder / f"{count}.hansa"
    hansa.save_file(tensors, plain)
    hansa.save_file(tensors, archive)
    shuffled = folder / f"{count}.shuffled.hansa"
    save_shuffled(tensors, shuffled)
    command = partial(hansa_command, build, "-T1")
    return {
        "`compress`": partial(command, "compress", plain, "-o", "/dev/null"),
        "`compress --base`": partial(command, "compress", plain, "--base", archive, "-o", "/dev/null"),
        "the same, against another order": partial(
            command, "compress", plain, "--base", shuffled, "-o", "/dev/null"
        ),
        "`decompress`": partial(command, "decompress", archive, "-o", "/dev/null"),
        "`info`": partial(command, "info", archive),
        "`cast --to mxfp4`": partial(command, "cast", archive, "--to", "mxfp4", "-o", folder / "cast"),
        "`save_file`": partial(hansa.save_file, tensors, "/dev/null"),
        "`load_file`": partial(hansa.load_file, archive),
    }


def many_tensors_table(build: Path) -> Table:
    yield ["", *(f"{count:,} tensors" for count in COUNTS), "ratio", "peak memory"]
    with tempfile.TemporaryDirectory() as folder:
        few, many = (jobs(build, Path(folder), count) for count in COUNTS)
        for name in few:
            seconds = median_seconds({"few": few[name], "many": many[name]}, rounds=3)
            yield [
                name,
                *(f"{each:.2f} s" for each in seconds.values()),
                f"{seconds['many'] / seconds['few']:.1f}",
                "" if name.endswith("_file`") else f"{many[name]()[1]:.0f} MiB",
            ]
