"""The registry of objects. Their order determines every seeded series."""

from functools import cache

import numpy as np

from steerscope.steering.render.objects.animals import ANIMALS
from steerscope.steering.render.objects.household import HOUSEHOLD
from steerscope.steering.render.objects.vehicles import VEHICLES
from steerscope.steering.render.primitives import Part, transform_part

_BUILDERS = VEHICLES | HOUSEHOLD | ANIMALS

OBJECTS: tuple[str, ...] = tuple(_BUILDERS)
HELD_OUT_OBJECTS: tuple[str, ...] = ("truck", "airplane", "chair", "camera", "duck", "elephant")


@cache
def build_object(name: str) -> Part:
    """The object `name`, centered and scaled to the unit sphere, so that it fits the frame from any side."""
    part = _BUILDERS[name]()
    points = np.vstack([solid.hull[:, :3] for solid in part])
    center = (points.min(axis=0) + points.max(axis=0)) / 2
    radius = np.linalg.norm(points - center, axis=1).max()
    return transform_part(part, -center / radius, 1 / radius)
