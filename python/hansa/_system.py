"""What the package asks of the operating system, where Windows differs."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable

if sys.platform == "win32":
    import msvcrt

    _position_lock = threading.Lock()

    def at_fork(**handlers: Callable[[], object]) -> None:
        """There are no forks."""

    def native_file(descriptor: int) -> int:
        """The extension may use another C library than Python does, which has descriptors of its own."""
        return msvcrt.get_osfhandle(descriptor)

    def read_at(descriptor: int, size: int, offset: int) -> bytes:
        with _position_lock:
            position = os.lseek(descriptor, 0, os.SEEK_CUR)
            try:
                os.lseek(descriptor, offset, os.SEEK_SET)
                return os.read(descriptor, size)
            finally:
                os.lseek(descriptor, position, os.SEEK_SET)

    def yield_cores(process: int) -> None:
        query_and_set, idle = 0x1200, 0x40
        kernel = ctypes.WinDLL("kernel32")
        if handle := kernel.OpenProcess(query_and_set, False, process):
            kernel.SetPriorityClass(handle, idle)
            kernel.CloseHandle(handle)

    def return_free_memory() -> None:
        """Windows's heap does so by itself."""

else:
    at_fork = os.register_at_fork
    read_at = os.pread

    def native_file(descriptor: int) -> int:
        return descriptor

    def yield_cores(process: int) -> None:
        os.setpriority(os.PRIO_PROCESS, process, 19)

    def return_free_memory() -> None:
        """glibc keeps freed memory that lies between blocks in use."""
        trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
        if trim:
            trim(0)
