"""Selecting a model's device and precision."""

import torch

from steerscope.errors import InputError


def select_device(name: str | None = None) -> torch.device:
    """The device called `name`, or by default the fastest one."""
    # Not `torch.accelerator`: ZeroGPU emulates `torch.cuda` alone.
    device_counts = {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    device = torch.device(name or next(kind for kind, count in device_counts.items() if count))
    if (device.index or 0) >= (count := device_counts[device.type]):
        raise InputError(f"device is {name!r}, but this machine has {count} {device.type} devices.")
    is_unindexed_gpu = device.type == "cuda" and device.index is None
    return torch.device("cuda", torch.cuda.current_device()) if is_unindexed_gpu else device


def select_dtype(name: str | None, device: torch.device, parameter_count: int) -> torch.dtype:
    """The dtype called `name`. The default is float32, the reference, unless the GPU cannot hold it."""
    if name is not None:
        return getattr(torch, name)
    if device.type == "cuda" and 4 * parameter_count > 0.8 * torch.cuda.mem_get_info(device)[0]:
        return torch.bfloat16
    return torch.float32


def has_fast_bf16(device: torch.device) -> bool:
    """Emulated bf16 is up to a hundred times slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def autocast_bf16(device: torch.device, enabled: bool = True) -> torch.autocast:
    """bf16 products where they are fast. For training and selection only: no reported figure uses it."""
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and has_fast_bf16(device))
