"""Times calls that allocate nothing, in turns, on one thread."""

import statistics
import timeit
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray

import hansa

Call = Callable[[], object]

# The first row is the heading.
Table = Iterator[Sequence[str]]

MEBIBYTE = 1 << 20


def median_seconds(calls: Mapping[str, Call], rounds: int = 7, repeats: int = 1) -> dict[str, float]:
    """The first round only touches the memory."""
    hansa.set_num_threads(1)
    torch.set_num_threads(1)
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds + 1):
        for name, call in calls.items():
            times[name].append(timeit.timeit(call, number=repeats) / repeats)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def memcpy_of(size: int) -> Call:
    source, target = np.ones(size, np.uint8), np.ones(size, np.uint8)
    return lambda: np.copyto(target, source)


def as_torch(array: NDArray[Any]) -> Any:
    """Shares the memory, so that every contender has the same pages."""
    if array.dtype.type.__module__ != ml_dtypes.__name__:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def print_table(name: str, table: Table) -> list[Sequence[str]]:
    """Prints each row as it comes, and returns them all."""
    print(f"\n## {name}\n")
    rows: list[Sequence[str]] = []
    for row in table:
        print(f"| {' | '.join(row)} |", flush=True)
        if not rows:
            print("|---" * len(row) + "|")
        rows.append(row)
    return rows
