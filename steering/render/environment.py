"""The nuisance variables of a render: background, light and camera."""

from dataclasses import dataclass

import numpy as np

from steerscope.steering.render.materials import RGB
from steerscope.steering.render.primitives import Array
from steerscope.steering.render.raycast import compute_pixel_centers


@dataclass(frozen=True)
class Environment:
    """The defaults are a plain studio. Angles are degrees; positions run -1 to 1, rightward and down."""

    wall: RGB = (0.87, 0.87, 0.88)
    floor: RGB = (0.93, 0.93, 0.93)
    horizon: float = -0.4
    horizon_blur: float = 0.6
    side_gradient: float = 0.0  # Brightness gained from the center to the right edge.
    tile_contrast: float = 0.0
    light_azimuth: float = -35.0  # From the camera, toward the viewer's right.
    light_elevation: float = 50.0
    light_strength: float = 1.0
    camera_elevation: float = 16.0
    offset: tuple[float, float] = (0.0, 0.0)
    margin_offset: tuple[float, float] = (0.0, 0.0)  # As a fraction of the margin around the object.
    zoom: float = 1.0
    fade: float = 0.0  # The fraction of the gray `fade_level` in the object's color.
    fade_level: float = 0.5
    texture_seed: int | None = None  # None is a smooth background.

    @classmethod
    def from_seed(cls, seed: int, wide_ranges: bool = False) -> "Environment":
        if seed == 0:
            return cls()
        rng = np.random.default_rng(seed)
        if wide_ranges:
            return cls._sample_wide_ranges(rng)
        return cls(
            wall=_sample_muted_color(rng),
            floor=_sample_muted_color(rng),
            horizon=rng.uniform(-0.7, -0.35),
            horizon_blur=0.01 if rng.random() < 0.4 else rng.uniform(0.2, 0.7),
            side_gradient=rng.uniform(-0.06, 0.06),
            tile_contrast=rng.uniform(0.015, 0.035) if rng.random() < 0.3 else 0.0,
            light_azimuth=rng.uniform(-60, 60),
            light_elevation=rng.uniform(40, 65),
            light_strength=rng.uniform(0.85, 1.15),
            camera_elevation=rng.uniform(8, 28),
            offset=(rng.uniform(-0.06, 0.06), rng.uniform(-0.06, 0.06)),
        )

    @classmethod
    def _sample_wide_ranges(cls, rng: np.random.Generator) -> "Environment":
        wall = _sample_color(rng)
        return cls(
            wall=wall,
            floor=wall if rng.random() < 0.4 else _sample_color(rng),
            horizon=rng.uniform(-0.8, 0.1),
            horizon_blur=0.01 if rng.random() < 0.5 else rng.uniform(0.1, 0.7),
            side_gradient=rng.uniform(-0.2, 0.2) * (rng.random() < 0.5),
            tile_contrast=rng.uniform(0.05, 0.4) * (rng.random() < 0.35),
            light_azimuth=rng.uniform(-90, 90),
            light_elevation=rng.uniform(25, 80),
            light_strength=rng.uniform(0.4, 1.4),
            camera_elevation=rng.uniform(2, 40),
            margin_offset=(rng.uniform(-0.6, 0.6), rng.uniform(-0.6, 0.6)),
            zoom=rng.uniform(0.8, 1.15),
            fade=rng.uniform(0, 0.35),
            fade_level=rng.uniform(0, 0.7),
            texture_seed=int(rng.integers(2**31)) if rng.random() < 0.7 else None,
        )

    def apply_fade(self, color: RGB) -> RGB:
        red, green, blue = (channel + self.fade * (self.fade_level - channel) for channel in color)
        return red, green, blue

    def compute_offset(self, size: float) -> tuple[float, float]:
        x, y = np.add(self.offset, np.multiply(self.margin_offset, 1 - size))
        return x, y

    def render_background(self, resolution: int) -> Array:
        """The empty image (3, row, column), in sRGB. It is the same at every size and yaw."""
        centers = compute_pixel_centers(resolution)
        x, y = centers[None, :], centers[:, None]
        floor_weight = 0.5 + 0.5 * np.tanh((y - self.horizon) / self.horizon_blur)
        distance = 1 / (y + 1.8)
        tiles = np.tanh(20 * np.sin(16 * distance * (x + 1.6)) * np.sin(16 * distance * (x - 1.6)))
        wall, floor = np.array([self.wall, self.floor], np.float32)[:, :, None, None]
        color = wall * (1 - floor_weight) + floor * (floor_weight * (1 + self.tile_contrast * tiles))
        if self.texture_seed is not None:
            rng = np.random.default_rng(self.texture_seed)
            opacity = rng.uniform(0.3, 1) * (floor_weight if rng.random() < 0.6 else 1)
            texture_color = np.array(_sample_color(rng), np.float32)[:, None, None]
            color += opacity * _sample_texture(rng, x, y) * (texture_color - color)
        return np.asarray(color * (1 + self.side_gradient * x - 0.03 * (x * x + y * y)))


def _sample_texture(rng: np.random.Generator, x: Array, y: Array) -> Array:
    """From 0 to 1: a sum of random gratings, which ranges from stripes to noise, with soft or hard edges."""
    count = int(2 ** rng.uniform(0, 5))
    frequencies = rng.uniform(6, 60) * rng.lognormal(0, 0.5, count)
    angles = rng.uniform(0, np.pi) + rng.normal(0, rng.uniform(0.05, 1.5), count)
    gratings = (
        np.sin(frequency * (np.cos(angle) * x + np.sin(angle) * y) + rng.uniform(0, 2 * np.pi))
        for frequency, angle in zip(frequencies, angles, strict=True)
    )
    sharpness = 2 ** rng.uniform(-0.5, 4)
    return np.asarray(0.5 + 0.5 * np.tanh(sharpness * sum(gratings) / np.sqrt(count)), np.float32)


def _sample_muted_color(rng: np.random.Generator) -> RGB:
    red, green, blue = rng.uniform(0.6, 0.9) + rng.uniform(-0.03, 0.03, 3)
    return red, green, blue


def _sample_color(rng: np.random.Generator) -> RGB:
    red, green, blue = (rng.uniform(0.05, 1.05) + rng.uniform(-0.2, 0.2, 3) * rng.random()).clip(0, 1)
    return red, green, blue
