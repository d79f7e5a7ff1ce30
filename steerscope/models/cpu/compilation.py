"""Getting the Numba kernels ready without ever making a caption wait for the compiler."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from threading import get_ident
from typing import Any

import numba
import torch
from numba.core import event

from steerscope.models.cpu import is_forked, llama_kernels


def prepare_kernels(example: Callable[..., None], *dtypes: str, wait: bool = False) -> bool:
    """Whether the kernels that `example` runs are loaded or cached. If not, another process compiles them."""
    if is_forked() or not _has_openmp():
        return False
    thread_count = torch.get_num_threads()
    compiler = _load_or_compile(example, *dtypes)
    if is_ready := compiler is None or (compiler.wait() if wait else compiler.poll()) == 0:
        set_thread_count(get_ident(), thread_count)
    return is_ready


@lru_cache
def set_thread_count(_thread: int, thread_count: int) -> None:
    """Numba and PyTorch use one OpenMP pool, and Numba would widen it to every logical processor."""
    numba.set_num_threads(min(thread_count, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    torch.set_num_threads(thread_count)


@lru_cache
def _has_openmp() -> bool:
    """Without the system's library, Numba's own pool is slow, and is not thread-safe."""
    try:
        return bool(import_module("numba.np.ufunc.omppool"))
    except ImportError:
        return False


@lru_cache
def _load_or_compile(example: Callable[..., None], *dtypes: str) -> subprocess.Popen[bytes] | None:
    """None if they were in Numba's cache. A compiling thread would hold the GIL, and stall every caption."""
    try:
        with event.install_listener("numba:compile", _CacheMissListener()):
            example(*dtypes)
        return None
    except _CacheMissError:
        priority = "import os; os.nice(10); " * hasattr(os, "nice")
        return subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-c",
                f"{priority}import {llama_kernels.__name__} as it; it.{example.__name__}{dtypes}",
            ],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )


class _CacheMissError(Exception):
    pass


class _CacheMissListener(event.Listener):
    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"].__module__ == llama_kernels.__name__:  # not another thread's function
            raise _CacheMissError

    def on_end(self, event: Any) -> None:
        pass
