"""Images labelled with one attribute: the input of k*, sweeps and aligned bases."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Shaped

from steerscope.errors import InputError
from steerscope.steering.attributes.labels import Labels
from steerscope.steering.render import Scene

ImageSource = Scene | Path
ObjectIds = Shaped[np.ndarray, " image"]
RowMask = Bool[np.ndarray, " image"]


@dataclass(frozen=True, eq=False)
class AttributeDataset:
    attribute: str
    images: tuple[ImageSource, ...]
    labels: Labels
    objects: ObjectIds
    held_out: RowMask  # whole objects
    has_object_names: bool = True  # otherwise each image is a separate object

    def select_rows(self, rows: RowMask) -> "AttributeDataset":
        images = tuple(self.images[row] for row in np.flatnonzero(rows))
        labels, objects, held_out = self.labels.select_rows(rows), self.objects[rows], self.held_out[rows]
        return AttributeDataset(self.attribute, images, labels, objects, held_out, self.has_object_names)

    def get_class_mask(self, name: str) -> RowMask:
        return self.labels.members[:, self.labels.classes.index(name)]

    def sample_class(self, name: str, count: int) -> "AttributeDataset":
        """Up to `count` images of the class `name`, taken round-robin from its objects."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.get_class_mask(name)))
        objects = self.objects[rows]
        rounds = [np.count_nonzero(objects[:index] == objects[index]) for index in range(len(rows))]
        sampled = rows[np.argsort(rounds, kind="stable")[:count]]
        return self.select_rows(np.isin(np.arange(len(self.images)), sampled))

    def choose_class_pair(self, source: str | None = None, target: str | None = None) -> tuple[str, str]:
        """`source` and `target`: by default the first class, and the second or the opposite angle."""
        classes = self.labels.classes
        for parameter, name in (("source", source), ("target", target)):
            if name is not None and name not in classes:
                raise InputError(
                    f"'{self.attribute}' has no class '{name}': "
                    f"{parameter} must be one of {', '.join(classes)}."
                )
        if source is not None and source == target:
            raise InputError(f"source and target must differ, but are both '{source}'.")

        def find_opposite(name: str) -> str:
            similarity = self.labels.readout[:, classes.index(name)] @ self.labels.readout
            return classes[int(similarity.argmin())]

        source = source or (find_opposite(target) if target else classes[0])
        return source, target or find_opposite(source)
