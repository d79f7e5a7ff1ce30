"""The requested device and dtype. They are validated without importing torch."""

import re
from dataclasses import dataclass

from steerscope.errors import InputError

DTYPES = ("float32", "bfloat16", "float16")


@dataclass(frozen=True)
class DeviceConfig:
    device: str | None = None  # None: CUDA, then MPS, then the CPU
    dtype: str | None = None  # None: float32, unless the GPU's memory is too small for it

    def __post_init__(self) -> None:
        if self.device is not None and not re.fullmatch(r"cpu|mps|cuda(:\d+)?", self.device):
            raise InputError(f"device must be cpu, mps, cuda or cuda:N, got {self.device!r}.")
        if self.dtype is not None and self.dtype not in DTYPES:
            raise InputError(f"dtype must be one of {', '.join(DTYPES)}, got {self.dtype!r}.")

    @classmethod
    def from_arguments(cls, device: object, dtype: object) -> "DeviceConfig":
        """From names, or from a `torch.device` and a `torch.dtype`."""
        return cls(
            *(None if value is None else str(value).removeprefix("torch.") for value in (device, dtype))
        )


AUTO_DEVICE = DeviceConfig()
