"""A part of an image, as boxes that do not depend on its size or on the model."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Bool

from steerscope.errors import InputError
from steerscope.models.patch_grid import WHOLE_IMAGE, Box, PatchGrid

Region = tuple[Box, ...]

MAX_BOXES = 1024


def validate_region(region: Any) -> Region:
    """`region` is one box or several."""
    boxes = list(region) if isinstance(region, Iterable) else []
    boxes = [boxes] if not boxes or isinstance(boxes[0], Real) else boxes
    if len(boxes) > MAX_BOXES:
        raise InputError(f"region must have at most {MAX_BOXES} boxes, got {len(boxes)}.")
    return tuple(map(_validate_box, boxes))


def create_region_mask(region: Region | None, grid: PatchGrid) -> Bool[np.ndarray, " token"]:
    """The patches whose centers lie in `region`, or all if it is None. No prefix token is in a region."""
    x, y = (
        start + (np.arange(count) + 0.5) / count * (stop - start)
        for start, stop, count in zip(
            grid.bounds[:2], grid.bounds[2:], (grid.columns, grid.rows), strict=True
        )
    )
    mask = np.zeros((grid.rows, grid.columns), bool)
    for left, top, right, bottom in region or [WHOLE_IMAGE]:
        mask |= np.outer((top <= y) & (y < bottom), (left <= x) & (x < right))
    if not mask.any() and grid.bounds == WHOLE_IMAGE:
        raise InputError(
            f"region {region!r:.80} is too small: it holds the center of none of the {grid.rows} x "
            f"{grid.columns} patches."
        )
    return np.pad(mask.ravel(), (grid.prefix_token_count, 0))


def _validate_box(box: Any) -> Box:
    match list(box) if isinstance(box, Iterable) else []:
        case [Real(), Real(), Real(), Real()] as edges:
            left, top, right, bottom = edges
            if 0 <= left < right <= 1 and 0 <= top < bottom <= 1:
                return tuple(map(float, edges))
    raise InputError(
        "region must be a box, or a list of boxes, of (left, top, right, bottom) in fractions of the image "
        f"from 0 to 1, got {box!r:.80}."
    )
