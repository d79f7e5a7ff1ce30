"""CUDA-only code. Loading calls only `replace_modules`, since ZeroGPU has no GPU at that time."""

import warnings
from collections.abc import Callable
from threading import Lock
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_capture_lock = Lock()  # PyTorch allows one capture at a time in a process


def is_usable(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_available()


def capture_graph(function: Callable[[], Tensor], device: torch.device) -> Callable[[], Tensor]:
    """Return a function that replays the kernels of `function`, which must be idempotent.

    Every replay overwrites the same output tensor. Without a graph, `function` itself is returned.
    """
    if not is_usable(device):
        return function
    function()  # libraries cannot initialize during a capture
    graph = torch.cuda.CUDAGraph()
    try:
        # Not `torch.cuda.graph`, which first empties the allocator's cache and synchronizes the device.
        with _capture_lock, torch.cuda.stream(torch.cuda.Stream(device)):
            graph.capture_begin(capture_error_mode="thread_local")  # other threads may keep using the GPU
            try:
                output = function()
            finally:
                graph.capture_end()
    except RuntimeError as error:  # for example, a library release that synchronizes inside `function`
        warnings.warn(f"CUDA graph capture failed, so decoding is slower: {error}", stacklevel=2)
        return function

    def replay_graph() -> Tensor:
        graph.replay()
        return output

    return replay_graph


def replace_modules(model: nn.Module) -> None:
    """Replace modules in place with equivalents that are more exact, or launch fewer kernels."""
    for module in model.modules():
        if type(module) is nn.Conv2d and module.stride == module.kernel_size:
            if module.padding in ("valid", (0, 0)):
                module.__class__ = _PatchEmbedding
        elif type(module).__name__ == "LlamaRMSNorm":
            module.__class__ = _FusedRMSNorm


class _PatchEmbedding(nn.Conv2d):
    """A matrix product, which is fp32 by default. cuDNN defaults to TF32, and its switch is process-wide."""

    def forward(self, input: Tensor) -> Tensor:
        height, width = self.kernel_size
        patches = input.unfold(2, height, height).unfold(3, width, width).permute(0, 2, 3, 1, 4, 5)
        return F.linear(patches.flatten(3), self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)


class _FusedRMSNorm(nn.Module):
    weight: Any
    variance_epsilon: float

    def forward(self, hidden_states: Tensor) -> Tensor:
        return F.rms_norm(hidden_states, self.weight.shape, self.weight, self.variance_epsilon)
