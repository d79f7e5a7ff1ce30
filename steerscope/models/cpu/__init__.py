"""Faster matrix products for x86 processors."""

import os

_PARENT_PID = os.getpid()  # here, since the modules that import Numba may first load after a fork


def is_forked() -> bool:
    """Numba terminates a forked process that enters its thread pool."""
    return os.getpid() != _PARENT_PID
