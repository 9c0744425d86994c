"""Sizes and speeds of whole compressors, each of which must restore its input."""

import hashlib
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models import Model
from peers import Codec, as_bytes, zstd_codec

ROUNDS = 5


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def hansa_command(build: Path, *arguments: object) -> tuple[float, float]:
    """Returns the seconds taken and the peak resident memory in MiB."""
    # GNU time starts the command, because a child of this process would inherit its peak.
    command = ["time", "-f", "%e %M", build / "hansa", "-q", "-f", *arguments]
    *_warnings, seconds, kibibytes = subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ).stderr.split()
    return float(seconds), int(kibibytes) / 1024


def round_trip_by_command(
    build: Path, original: Path, folder: Path, *options: object
) -> tuple[int, list[tuple[float, float]]]:
    archive, restored = folder / "archive.hansa", folder / "restored"
    costs = [
        hansa_command(build, "compress", original, "-o", archive, *options),
        hansa_command(
            build, "decompress", archive, "-o", restored, *(each for each in options if each != "--best")
        ),
    ]
    if sha256(original) != sha256(restored):
        raise SystemExit(f"{original} was not restored")
    restored.unlink()
    return archive.stat().st_size, costs


def smallest_size(codec: Codec, model: Model) -> int:
    """The better of the whole file at once, and tensor by tensor with everything else through zstd."""
    file = np.fromfile(model.path, np.uint8)
    tensors = list(model.tensors())
    header = file[: file.size - sum(tensor.nbytes for tensor in tensors)]
    zstd = zstd_codec()
    sizes = [len(zstd.compress(header))]
    for tensor in tensors:
        coder = codec if tensor.dtype == model.dtype else zstd
        sizes.append(len(coder.compress(coder.prepare(tensor))))
    aligned = file[file.size % model.dtype.itemsize :]
    return min(sum(sizes), len(codec.compress(codec.prepare(aligned))))


def timed(call: Callable[[Any], Any], rehearsal: Any, argument: Any) -> tuple[float, Any]:
    """Times the second of two calls. A virtual machine's host takes back memory that lies idle, and whoever
    allocates next would be charged for fetching it.
    """
    call(rehearsal)
    start = time.perf_counter()
    result = call(argument)
    return time.perf_counter() - start, result


def race(codecs: Sequence[Codec], values: NDArray[Any]) -> list[tuple[float, float, float]]:
    """For each codec: its share of the raw size, and its median GB/s in and out. The codecs take turns."""
    runs: list[list[tuple[float, float, float]]] = [[] for _ in codecs]
    for _ in range(ROUNDS):
        for codec, results in zip(codecs, runs, strict=True):
            encoding, archive = timed(codec.compress, codec.prepare(values), codec.prepare(values))
            decoding, restored = timed(codec.decompress, archive, archive)
            if not np.array_equal(as_bytes(restored), as_bytes(values)):
                raise SystemExit(f"{codec.name} did not restore its input")
            gigabytes = values.nbytes / 1e9
            results.append((len(archive) / values.nbytes, gigabytes / encoding, gigabytes / decoding))
            del archive, restored
    return [
        (results[0][0], statistics.median(r[1] for r in results), statistics.median(r[2] for r in results))
        for results in runs
    ]
