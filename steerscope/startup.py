"""Process-wide settings that shorten a command's start. A program that imports Steerscope gets none."""

import atexit
import gc
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

GC_THRESHOLD = 200_000  # allocations; the default collects hundreds of times while torch is imported
COMPILER_MODULE = "torch._dynamo"
COMPILER_DECORATORS = ("allow_in_graph", "assume_constant_result", "disable")

_is_tuned = False


def tune_process() -> None:
    """For a process that only runs a model."""
    global _is_tuned
    _is_tuned = True
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(_skip_last_collection)
    if sys.version_info >= (3, 15):
        # transformers imports SciPy, accelerate and more for features that inference never uses.
        sys.set_lazy_imports_filter(lambda importer, *_: str(importer).startswith("transformers."))
        sys.set_lazy_imports("all")


def defer_compiler_import() -> None:
    """Call it before transformers is imported, whose decorators would import torch's whole compiler.

    A placeholder has those decorators. Any other use of it imports the real module.
    """
    if not _is_tuned or COMPILER_MODULE in sys.modules:
        return
    import torch

    def get_real_attribute(name: str) -> Any:
        if sys.modules.get(COMPILER_MODULE) is placeholder:
            del sys.modules[COMPILER_MODULE], torch._dynamo
        return getattr(import_module(COMPILER_MODULE), name)

    placeholder = ModuleType(COMPILER_MODULE)
    vars(placeholder).update(dict.fromkeys(COMPILER_DECORATORS, _return_unchanged))
    vars(placeholder).update(
        __getattr__=get_real_attribute, __file__=None
    )  # `inspect` reads every `__file__`
    sys.modules[COMPILER_MODULE] = vars(torch)["_dynamo"] = placeholder


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which would report its objects as leaked
        gc.freeze()


def _return_unchanged(fn: Any = None, *_: Any, **__: Any) -> Any:
    """A decorator, with or without options. Nothing is compiled in this process, so it has no effect."""
    return fn or _return_unchanged
