"""Fits the built-in attributes to a tower's activations on their renders."""

from collections.abc import Collection

from steerscope.steering.attributes import synthetic
from steerscope.steering.attributes.attribute import Attribute
from steerscope.steering.output_store import OutputStore


def fit_rendered_attributes(
    store: OutputStore, layer: int, names: Collection[str], series_count: int, seed: int
) -> dict[str, Attribute]:
    """The built-in attributes `names` at `layer`. `series_count` and `seed` select the scenes."""
    scenes = synthetic.create_scenes(series_count, seed)
    pooled = store.get_pooled_layers([scene for _, scene in scenes])
    attributes = synthetic.fit_builtin_attributes(scenes, pooled[:, layer], pooled[:, -1])
    return {name: attribute for name, attribute in attributes.items() if name in names}
