"""Threads and instruction sets. Neither changes a result, except for the last bits of `linear`."""

import sys
from pathlib import Path

from hansa import _native
from hansa._errors import whole_number

# The package has its own copy of the command.
COMMAND = Path(__file__).parent / ("bin/hansa.exe" if sys.platform == "win32" else "bin/hansa")


def set_num_threads(n: int) -> None:
    """Sets how many threads one call may use. 0 restores the default: HANSA_THREADS, else all cores."""
    _native.set_num_threads(whole_number(n, "the thread count", bits=32))


def get_num_threads() -> int:
    """Returns how many threads one call may use."""
    return _native.get_num_threads()


def isa() -> str:
    """Returns the kernels in use, "scalar", "neon", "avx2" or "avx512". The variable HANSA_ISA caps them."""
    return _native.isa()
