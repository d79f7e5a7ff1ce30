"""NumPy arrays as images."""

import numpy as np
from PIL import Image

MAX_CHANNELS = 4
FLOAT_TOLERANCE = 1e-3  # resampling may leave a value just outside 0 to 1


def convert_array(array: np.ndarray) -> Image.Image:
    """`array` is gray, RGB or RGBA, with the channels last. An ambiguous layout or range is rejected."""
    if (
        array.ndim not in (2, 3)
        or (array.ndim == 3 and not 1 <= array.shape[2] <= MAX_CHANNELS)
        or not array.size
    ):
        raise ValueError(f"its shape is {array.shape}, and not (height, width) or (height, width, 3 or 4)")
    if array.dtype.kind not in "buif":
        raise ValueError(f"its dtype is {array.dtype}, and not a number")
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.dtype == np.uint16 and array.ndim == 2:
        return Image.fromarray(array)  # as a 16-bit file
    limit, tolerance = (1, FLOAT_TOLERANCE) if array.dtype.kind in "bf" else (255, 0)
    low, high = float(array.min()), float(array.max())
    if not -tolerance <= low <= high <= limit + tolerance:
        raise ValueError(
            f"its {array.dtype} values are from {low:g} to {high:g}, and not within 0 to {limit}"
        )
    return Image.fromarray((np.rint(array.clip(0, 1) * 255.0) if limit == 1 else array).astype(np.uint8))
