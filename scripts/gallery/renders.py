"""The gallery's renders: four scenes of each object, and a fifth of some."""

import random
from collections.abc import Iterator
from itertools import count, islice

from PIL import Image

from scripts.gallery.images import IMAGE_SIZE, Credit
from steerscope.steering.render import COLORS, HELD_OUT_OBJECTS, OBJECTS, SIZES, Scene, render_scene

FIRST_SETTING = 1_000_000
RENDER_COUNT = 100


def iterate_renders() -> Iterator[tuple[Credit, Image.Image]]:
    for number, scene in islice(_iterate_scenes(), RENDER_COUNT):
        file_name = f"render-{scene.object}-{scene.color}-{number}.webp"
        yield (
            Credit(file_name, "render", "Steerscope", repr(scene), "CC0-1.0"),
            render_scene(scene, IMAGE_SIZE),
        )


def _iterate_scenes() -> Iterator[tuple[int, Scene]]:
    """Each scene, with its number among those of its object."""
    rng = random.Random(0)
    settings = count(FIRST_SETTING)
    for name in OBJECTS:
        sizes = [SIZES[0], *sorted(rng.sample(SIZES[1:-1], 2)), SIZES[-1]]
        colors = rng.sample(list(COLORS), 4)
        # Objects are easiest to recognize in three-quarter and side views, so those get most of the scenes.
        yaws = [45, 315, rng.choice([90, 270]), rng.choice([0, 0, 180, 180, 135, 225])]
        rng.shuffle(yaws)
        for index, (size, yaw, color) in enumerate(zip(sizes, yaws, colors, strict=True), start=1):
            yield index, Scene(name, size, (yaw + rng.randint(-12, 12)) % 360, color, next(settings))
    for name in HELD_OUT_OBJECTS:
        yield 5, Scene(name, SIZES[len(SIZES) // 2], 45, rng.choice(list(COLORS)), next(settings))
