"""The parameters of a render, and series of renders that differ in one attribute."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from steerscope.steering.render.objects import OBJECTS

COLORS: dict[str, tuple[float, float, float]] = {
    "red": (0.88, 0.11, 0.11),
    "blue": (0.12, 0.36, 0.92),
    "green": (0.13, 0.68, 0.20),
    "yellow": (1.00, 0.88, 0.08),
    "purple": (0.58, 0.18, 0.82),
    "orange": (1.00, 0.49, 0.04),
}
SIZES: tuple[float, ...] = (0.3, 0.45, 0.6, 0.75, 0.9)


@dataclass(frozen=True)
class Scene:
    """Everything that determines a render's pixels. The field names are keys in the study's results.

    `size` is the diameter of the object's bounding sphere as a fraction of the frame. `yaw` is in degrees:
    at 0 the object faces the camera, at 90 the viewer's left, at 180 away and at 270 the viewer's right.
    `setting` seeds the `Environment`; 0 is a plain studio. With `wild`, its ranges are much wider.
    """

    object: str
    size: float = 0.75
    yaw: float = 30.0
    color: str = "red"
    setting: int = 0
    wild: bool = False

    def __post_init__(self) -> None:
        if self.object not in OBJECTS:
            raise ValueError(f"object must be one of {', '.join(OBJECTS)}, got {self.object!r}.")
        if self.color not in COLORS:
            raise ValueError(f"color must be one of {', '.join(COLORS)}, got {self.color!r}.")
        if not 0 < self.size <= 1:
            raise ValueError(f"size must be above 0 and at most 1, got {self.size}.")
        if not math.isfinite(self.yaw):
            raise ValueError(f"yaw must be a finite number of degrees, got {self.yaw}.")
        if self.setting < 0:
            raise ValueError(f"setting must be at least 0, got {self.setting}.")


def create_series(attribute: str, repeat_count: int, seed: int = 0) -> list[Scene]:
    """`repeat_count` series for each object: consecutive scenes that differ only in `attribute`.

    A series has the five SIZES, eight yaws 45 degrees apart, or the six COLORS, and its own setting.
    """
    if attribute not in _VARIATIONS:
        raise ValueError(f"attribute must be one of {', '.join(_VARIATIONS)}, got {attribute!r}.")
    if repeat_count < 1:
        raise ValueError(f"repeat_count must be at least 1, got {repeat_count}.")
    rng = np.random.default_rng([seed, list(_VARIATIONS).index(attribute)])
    series_count = len(OBJECTS) * repeat_count
    colors, sizes = _sample_balanced(rng, len(COLORS), series_count), _sample_balanced(rng, 3, series_count)
    # Yaws stay off the multiples of 45 degrees, where a view would lie between two quadrants.
    yaws = 45 * _sample_balanced(rng, 8, series_count) + rng.uniform(1, 44, series_count)
    settings = 1 + rng.choice(2**31 - 1, series_count, replace=False)
    base_scenes = [
        Scene(str(name), SIZES[-1 - size], round(float(yaw), 1), list(COLORS)[color], int(setting))
        for name, size, yaw, color, setting in zip(
            np.repeat(OBJECTS, repeat_count), sizes, yaws, colors, settings, strict=True
        )
    ]
    return [scene for base in base_scenes for scene in _VARIATIONS[attribute](base)]


def _sample_balanced(rng: np.random.Generator, choice_count: int, size: int) -> NDArray[np.int64]:
    """Concatenated permutations, so that the choices are balanced and independent of the object."""
    permutations = [rng.permutation(choice_count) for _ in range(math.ceil(size / choice_count))]
    return np.concatenate(permutations)[:size]


_VARIATIONS: dict[str, Callable[[Scene], list[Scene]]] = {
    "size": lambda base: [replace(base, size=size) for size in SIZES],
    "orientation": lambda base: [replace(base, yaw=round(base.yaw % 45 + 45 * i, 1)) for i in range(8)],
    "color": lambda base: [replace(base, color=color) for color in COLORS],
}
