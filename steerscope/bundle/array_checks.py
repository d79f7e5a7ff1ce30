"""Shapes, dtypes and ranges of a bundle's arrays. A check raises `ValueError`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import deserialize

FLOAT_DTYPES = {"F16": np.float16, "F32": np.float32, "F64": np.float64}
INTEGER_DTYPES = {"U8": np.uint8, "I32": np.int32, "I64": np.int64}
FLOAT16_EXPONENT_BITS = 0x7C00

type Sizes = dict[str, int]  # by the name of an axis


@dataclass(frozen=True)
class ArraySpec:
    axes: str  # their names, separated by spaces
    minimum: float | None = None
    maximum: float | None = None
    is_integer: bool = False
    is_required: bool = True


def load_checked_arrays(path: Path, specs: Mapping[str, ArraySpec], sizes: Sizes) -> dict[str, np.ndarray]:
    """The arrays of `path`. An axis must have its size in `sizes`, to which its first use adds it."""
    arrays = {name: _convert_tensor(name, **tensor) for name, tensor in deserialize(path.read_bytes())}
    for name, array in arrays.items():
        if not _is_finite(array):
            raise ValueError(f"'{name}' holds NaN or infinity")
    for name, spec in specs.items():
        if spec.is_required or name in arrays:
            _check_array(name, arrays[name], spec, sizes)
    return arrays


def _convert_tensor(name: str, dtype: str, shape: list[int], data: bytes) -> np.ndarray:
    if dtype == "BF16":  # an imported SAE may have it, and NumPy does not: it is the high half of a float32
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(shape)
    if dtype not in FLOAT_DTYPES | INTEGER_DTYPES:
        raise ValueError(f"'{name}' has the unsupported dtype {dtype}")
    return np.frombuffer(data, (FLOAT_DTYPES | INTEGER_DTYPES)[dtype]).reshape(shape)


def _is_finite(array: np.ndarray) -> bool:
    if array.dtype == np.float16:  # NumPy's own test of these is ten times slower
        return bool((array.view(np.uint16) & FLOAT16_EXPONENT_BITS).max(initial=0) != FLOAT16_EXPONENT_BITS)
    return bool(np.isfinite(array).all())


def _check_array(name: str, array: np.ndarray, spec: ArraySpec, sizes: Sizes) -> None:
    axes = spec.axes.split()
    if array.ndim != len(axes):
        raise ValueError(f"'{name}' must have {len(axes)} axes, got {array.ndim}")
    expected = tuple(sizes.setdefault(axis, size) for axis, size in zip(axes, array.shape, strict=True))
    if array.shape != expected:
        raise ValueError(f"'{name}' must have the shape {expected} of {' x '.join(axes)}, got {array.shape}")
    if (array.dtype.kind != "f") != spec.is_integer:
        raise ValueError(
            f"'{name}' must hold {'integers' if spec.is_integer else 'floats'}, got {array.dtype}"
        )
    if spec.minimum is not None and (array < spec.minimum).any():
        raise ValueError(f"'{name}' must be at least {spec.minimum}, got {array.min()}")
    if spec.maximum is not None and (array > spec.maximum).any():
        raise ValueError(f"'{name}' must be at most {spec.maximum}, got {array.max()}")
