"""A seeded renderer of toy objects, for image series in which exactly one attribute varies."""

from steerscope.steering.render.objects import HELD_OUT_OBJECTS, OBJECTS
from steerscope.steering.render.renderer import render_scene
from steerscope.steering.render.scene import COLORS, SIZES, Scene, create_series

__all__ = ["COLORS", "HELD_OUT_OBJECTS", "OBJECTS", "SIZES", "Scene", "create_series", "render_scene"]
