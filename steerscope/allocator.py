"""glibc keeps freed memory in an arena for each thread. Other platforms need neither function."""

import ctypes
import sys

M_ARENA_MAX = -8  # from malloc.h


def trim_heap() -> None:
    """Return freed memory to the system."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)


def use_single_arena() -> None:
    """Make threads that start later reuse each other's freed memory."""
    if sys.platform == "linux":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
