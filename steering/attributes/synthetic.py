"""The built-in attributes, and the renders that each is studied on."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steerscope.errors import InputError
from steerscope.steering.attributes.attribute import Attribute
from steerscope.steering.attributes.dataset import AttributeDataset
from steerscope.steering.attributes.fitting import PooledActivations, fit_attribute
from steerscope.steering.attributes.labels import (
    Labels,
    create_categorical_labels,
    create_circular_labels,
    create_continuous_labels,
)
from steerscope.steering.attributes.prompts import BUILTIN_PROMPTS
from steerscope.steering.render import COLORS, HELD_OUT_OBJECTS, SIZES, Scene, create_series

DEFAULT_SERIES_COUNT = 3  # for each object
TEST_SERIES_COUNTS = {"size": 8, "orientation": 4, "color": 8}  # 48 images of each class
TEST_SEED, TRAINING_SEED = 101, 102  # distinct from the seeds that builds use


def _label_sizes(scenes: Sequence[Scene]) -> Labels:
    # The other attributes' series use large sizes only, which would shift the quintiles.
    return create_continuous_labels([scene.size for scene in scenes], "small", "large", reference=SIZES)


def _label_orientations(scenes: Sequence[Scene]) -> Labels:
    return create_circular_labels([scene.yaw for scene in scenes], ("front", "left", "back", "right"))


def _label_colors(scenes: Sequence[Scene]) -> Labels:
    return create_categorical_labels([scene.color for scene in scenes], list(COLORS))


BUILTIN_ATTRIBUTES = {"size": _label_sizes, "orientation": _label_orientations, "color": _label_colors}


def create_scenes(series_count: int, seed: int) -> list[tuple[str, Scene]]:
    """Every scene, with the attribute that its series varies. Orientation has fewer, longer series."""
    counts = dict.fromkeys(BUILTIN_ATTRIBUTES, series_count) | {
        "orientation": math.ceil(2 * series_count / 3)
    }
    return [(name, scene) for name, count in counts.items() for scene in create_series(name, count, seed)]


def create_dataset(attribute: str, series_count: int = DEFAULT_SERIES_COUNT) -> AttributeDataset:
    """`series_count` series of each object, in which only `attribute` varies."""
    if attribute not in BUILTIN_ATTRIBUTES:
        raise InputError(
            f"There is no built-in attribute '{attribute}': choose from {', '.join(BUILTIN_ATTRIBUTES)}, "
            "or define a custom one with `images` and `labels`."
        )
    scenes = [scene for name, scene in create_scenes(series_count, 0) if name == attribute]
    return _label_scenes(attribute, scenes)


def create_test_dataset(attribute: str) -> AttributeDataset:
    """Further series of the held-out objects. Edits are evaluated on them, and nothing is fitted on them."""
    dataset = _label_scenes(attribute, create_series(attribute, TEST_SERIES_COUNTS[attribute], TEST_SEED))
    return dataset.select_rows(dataset.held_out)


def create_training_dataset(attribute: str, image_count: int) -> AttributeDataset:
    """About `image_count` new scenes of the training objects, two in three with `wild` set."""

    def sample_series(series_count: int) -> AttributeDataset:
        scenes = create_series(attribute, series_count, TRAINING_SEED)
        dataset = _label_scenes(attribute, [replace(scene, wild=scene.setting % 3 > 0) for scene in scenes])
        return dataset.select_rows(~dataset.held_out & dataset.labels.members.any(1))

    return sample_series(max(1, round(image_count / len(sample_series(1).images))))


def fit_builtin_attributes(
    named_scenes: Sequence[tuple[str, Scene]], edit_layer: np.ndarray, last_layer: np.ndarray
) -> dict[str, Attribute]:
    """`named_scenes` is from `create_scenes`. The arrays hold each scene's pooled activation at a layer."""
    series_names, scenes = zip(*named_scenes, strict=True)
    activations = PooledActivations(edit_layer, last_layer, np.array([scene.object for scene in scenes]))
    return {
        name: replace(
            fit_attribute(
                name, activations, create_labels(scenes), np.array(series_names) == name, HELD_OUT_OBJECTS
            ),
            prompts=BUILTIN_PROMPTS[name],
        )
        for name, create_labels in BUILTIN_ATTRIBUTES.items()
    }


def _label_scenes(attribute: str, scenes: Sequence[Scene]) -> AttributeDataset:
    labels, objects = BUILTIN_ATTRIBUTES[attribute](scenes), np.array([scene.object for scene in scenes])
    return AttributeDataset(attribute, tuple(scenes), labels, objects, np.isin(objects, HELD_OUT_OBJECTS))
