"""Borrows PyTorch's OpenMP threads. They spin after each operator, so ours would wait for their cores."""

import ctypes
import functools
import os
from typing import Any

# The address of GOMP_parallel, and the size of the team.
Threads = tuple[int, int]
OWN_THREADS: Threads = 0, 0

# libgomp hangs in a forked child, and Hansa's own pool does not.
_FIRST_PROCESS = os.getpid()


@functools.cache
def _parallel_entry(torch: Any) -> int:
    """A library's handle also finds what it depends on, and so the very runtime that PyTorch uses."""
    entry = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return (entry and ctypes.cast(entry, ctypes.c_void_p).value) or 0


def threads_of(torch: Any) -> Threads:
    """`torch` is the module, or None for work that does not come from it."""
    if torch is None or os.getpid() != _FIRST_PROCESS:
        return OWN_THREADS
    return _parallel_entry(torch), torch.get_num_threads()
