"""Importing UMAP without compiling the kernels that a build never calls.

UMAP and PyNNDescent declare signatures for their Numba kernels, so importing them compiles all of those:
about a minute after a fresh install. Here each is compiled on its first use, with the same signatures.
"""

from collections.abc import Callable
from importlib import import_module
from inspect import isfunction
from typing import Any
from unittest.mock import patch

import numba
import torch
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typeinfer import register_dispatcher

_njit: Any = numba.njit


def import_umap() -> None:
    # Starting Numba's pool widens the OpenMP pool that it shares with PyTorch to every logical processor.
    thread_count = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(thread_count)
    with patch.object(numba, "njit", njit_deferred):
        import_module("umap")


def njit_deferred(*arguments: Any, **options: Any) -> Any:
    """`numba.njit`, but explicit signatures are compiled when the function is first used."""
    if not arguments or isfunction(arguments[0]):
        return _njit(*arguments, **options)
    signatures = arguments[0] if isinstance(arguments[0], list) else [arguments[0]]
    return lambda function: _defer_signatures(_njit(**options)(function), signatures)


def _defer_signatures(dispatcher: Any, signatures: list[Any]) -> Any:
    is_pending = True

    def compile_before(function: Callable[..., Any]) -> Callable[..., Any]:
        def call_function(*arguments: Any, **keywords: Any) -> Any:
            nonlocal is_pending
            with global_compiler_lock:
                if is_pending:
                    is_pending = False
                    with register_dispatcher(dispatcher):  # for a recursive kernel
                        for signature in signatures:
                            dispatcher.compile(signature)
                    dispatcher.disable_compile()
            return function(*arguments, **keywords)

        return call_function

    # Numba calls the first for a call from another kernel. For one from Python, it calls the second's result.
    dispatcher.get_call_template = compile_before(dispatcher.get_call_template)
    dispatcher._compile_for_args = compile_before(lambda *_, **__: dispatcher)
    return dispatcher
