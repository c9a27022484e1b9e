"""Checking that this process may run machine code that it has generated."""

import ctypes
import functools
import mmap
import sys

from unmurk.errors import UnmurkError


@functools.cache
def require_executable_memory() -> None:
    """Raise a clear error where LLVM and OpenVINO would crash the process."""
    if sys.platform != "linux":
        return
    with mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE) as page:
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
        size, protection = ctypes.c_size_t(len(page)), mmap.PROT_READ | mmap.PROT_EXEC
        if ctypes.CDLL(None).mprotect(address, size, protection):
            raise UnmurkError(
                "this process is forbidden executable memory, which unmurk's compiled code needs; "
                "under systemd set MemoryDenyWriteExecute=no, and under SELinux allow execmem"
            )
