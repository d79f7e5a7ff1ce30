"""Materials: the scene's color for most of an object, and fixed colors for its details."""

from dataclasses import dataclass

RGB = tuple[float, float, float]


@dataclass(frozen=True)
class Material:
    """A surface color in sRGB: `fixed` plus `tint` times the scene's color."""

    fixed: RGB = (0.0, 0.0, 0.0)
    tint: float = 0.0

    def compute_albedo(self, color: RGB) -> list[float]:
        return [fixed + self.tint * channel for fixed, channel in zip(self.fixed, color, strict=True)]


BODY = Material(tint=1.0)
DARK_BODY = Material(tint=0.78)
PALE_BODY = Material((0.36, 0.36, 0.36), tint=0.64)
WHITE = Material((0.96, 0.96, 0.94))
STEEL = Material((0.70, 0.71, 0.73))
GLASS = Material((0.24, 0.29, 0.34))
BLACK = Material((0.11, 0.11, 0.12))
TAN = Material((0.85, 0.70, 0.48))
BROWN = Material((0.33, 0.24, 0.18))
