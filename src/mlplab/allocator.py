"""Keeps freed memory in the process while tensors of a few megabytes come and go."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
LARGEST_REUSED = 2**25  # glibc raises its own threshold as far as this, and trims the heap at twice as much
KEPT = 2**28


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Stop glibc from handing back the top of its heap after each batch, only to fault it in again for the next."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED)
    libc.mallopt(M_TRIM_THRESHOLD, KEPT)
    try:
        yield
    finally:
        libc.mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_REUSED)
