"""The lowest strength at which a clamp inserts its neuron's label into the captions of other images."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from steerscope.steering.edits import Clamp
from steerscope.steering.labeling.samples import CaptionedImage, is_inserted
from steerscope.steering.runner import ModelRunner
from steerscope.text import contains_phrase

STRENGTH_GRID = (1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0)
REQUIRED_SUCCESS_COUNT = 5  # consecutive insertions, after which a strength is accepted


@dataclass
class _StrengthSearch:
    """The first failure advances to the next strength, so an insufficient one usually costs one caption."""

    label: str
    images: Iterator[CaptionedImage]
    grid_index: int = 0
    success_count: int = 0  # at the current strength

    @property
    def is_finished(self) -> bool:
        return self.success_count == REQUIRED_SUCCESS_COUNT or self.grid_index == len(STRENGTH_GRID)

    def record_caption(self, caption: str) -> None:
        if is_inserted(caption, self.label):
            self.success_count += 1
        else:
            self.grid_index, self.success_count = self.grid_index + 1, 0


def find_min_strengths(
    runner: ModelRunner, labels: Mapping[int, str], images: Sequence[CaptionedImage]
) -> dict[int, float]:
    """The strength of each neuron in `labels` that steers `images`."""
    searches = {}
    for neuron, label in labels.items():
        shuffled = (images[index] for index in np.random.default_rng(neuron).permutation(len(images)))
        if eligible := [image for image in shuffled if not contains_phrase(image.caption, label)]:
            searches[neuron] = _StrengthSearch(label, cycle(eligible))
    while pending := {neuron: search for neuron, search in searches.items() if not search.is_finished}:
        edited = (
            runner.apply_edits(next(search.images).patches, [Clamp(neuron, STRENGTH_GRID[search.grid_index])])
            for neuron, search in pending.items()
        )
        captions = runner.generate_captions(edited, use_bf16=True)
        for search, caption in zip(pending.values(), captions, strict=True):
            search.record_caption(caption)
    return {
        neuron: STRENGTH_GRID[search.grid_index]
        for neuron, search in searches.items()
        if search.success_count
    }
