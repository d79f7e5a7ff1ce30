"""Each neuron's gallery examples and statistics, stored so that showing them needs no model."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int, UInt8
from safetensors.numpy import load_file, save_file

from steerscope.errors import InputError
from steerscope.sae.patch_activations import PatchActivations
from steerscope.sae.ranking import ImageActivations, rank_images

TOP_EXAMPLE_COUNT = 6
WEAK_EXAMPLE_FRACTIONS = (0.5, 0.25, 0.1)  # of a neuron's top activation; the nearest image is stored
HISTOGRAM_BIN_COUNT = 20
SIMILAR_NEURON_COUNT = 6
SIMILARITY_BATCH_SIZE = 256


@dataclass(frozen=True, eq=False)
class TopExamples:
    """The field names are keys in a bundle's file."""

    images: Int[np.ndarray, "neuron example"]  # gallery indices, or -1
    packed: UInt8[np.ndarray, " byte"]  # each neuron's heat maps, compressed: most patches are zero
    starts: Int[np.ndarray, " neuron+1"]  # offsets into `packed`
    side: Int[np.ndarray, ""]  # of the patch grid
    hottest: Float[np.ndarray, " neuron"]  # the maximum of a neuron's heat maps, which 255 encodes
    histogram: Int[np.ndarray, "neuron bin"]  # of its nonzero patch activations, from 0 to its scale
    similar: Int[np.ndarray, "neuron other"]
    cosines: Float[np.ndarray, "neuron other"]  # between their decoder rows

    @classmethod
    def from_activations(
        cls,
        image_activations: ImageActivations,
        patch_activations: Iterable[PatchActivations],
        scale: Float[np.ndarray, " neuron"],
        decoder: Float[np.ndarray, "neuron width"],
    ) -> "TopExamples":
        """Both kinds of activations are in gallery order. `scale` and `decoder` are the SAE's."""
        images = np.stack([_select_examples(column.astype(np.float32)) for column in image_activations.T])
        histogram, heatmaps = np.zeros((len(scale), HISTOGRAM_BIN_COUNT), np.int64), None
        for index, image in enumerate(patch_activations):
            if heatmaps is None:
                heatmaps = np.zeros((*images.shape, len(image.values)), np.float16)
            is_active = image.values > 0
            patch, neuron, value = is_active.nonzero()[0], image.neurons[is_active], image.values[is_active]
            bins = HISTOGRAM_BIN_COUNT * (value / scale[neuron].clip(1e-12))
            np.add.at(histogram, (neuron, np.minimum(bins, HISTOGRAM_BIN_COUNT - 1).astype(int)), 1)
            entry, example = (images[neuron] == index).nonzero()
            heatmaps[neuron[entry], example, patch[entry]] = value[entry]
        assert heatmaps is not None
        maxima = heatmaps.max((1, 2)).astype(np.float32)
        compressed = [
            zlib.compress(np.rint(255 * (values / maximum.clip(1e-12))).astype(np.uint8).tobytes(), 9)
            for values, maximum in zip(heatmaps, maxima, strict=True)
        ]
        return cls(
            images.astype(np.int32),
            np.frombuffer(b"".join(compressed), np.uint8),
            np.cumsum([0, *map(len, compressed)]),
            np.array(image.grid.rows),
            maxima,
            histogram,
            *_find_similar_neurons(decoder),
        )

    def get_heatmaps(self, neuron: int) -> UInt8[np.ndarray, "example patch"]:
        shape = self.images.shape[1], int(self.side) ** 2
        try:
            compressed = self.packed[self.starts[neuron] : self.starts[neuron + 1]].tobytes()
            data = zlib.decompressobj().decompress(compressed, shape[0] * shape[1])
            return np.frombuffer(data, np.uint8).reshape(shape)
        except (zlib.error, ValueError):
            raise InputError(f"The bundle's heat maps for neuron {neuron} are damaged.") from None

    def save(self, path: Path) -> None:
        save_file(vars(self), path)

    @classmethod
    def load(cls, path: Path) -> "TopExamples":
        return cls(**load_file(path))


def _select_examples(values: Float[np.ndarray, " image"]) -> Int[np.ndarray, " example"]:
    order = rank_images(values)
    examples = np.full(TOP_EXAMPLE_COUNT + len(WEAK_EXAMPLE_FRACTIONS), -1)
    examples[: min(TOP_EXAMPLE_COUNT, len(order))] = order[:TOP_EXAMPLE_COUNT]
    remaining = order[TOP_EXAMPLE_COUNT:]
    for index, fraction in enumerate(WEAK_EXAMPLE_FRACTIONS[: len(remaining)], TOP_EXAMPLE_COUNT):
        # Each example is weaker than the previous one, and leaves an image for each later one.
        candidates = remaining[: max(1, len(remaining) - (len(examples) - 1 - index))]
        nearest = np.abs(values[candidates] - fraction * values.max()).argmin()
        examples[index], remaining = remaining[nearest], remaining[nearest + 1 :]
    return examples


def _find_similar_neurons(decoder: Float[np.ndarray, "neuron width"]) -> tuple[np.ndarray, np.ndarray]:
    rows = decoder / np.linalg.norm(decoder, axis=1, keepdims=True).clip(1e-12)
    similar, cosines, neighbor_count = [], [], min(SIMILAR_NEURON_COUNT, len(rows) - 1)
    for start in range(0, len(rows), SIMILARITY_BATCH_SIZE):
        similarities = rows[start : start + SIMILARITY_BATCH_SIZE] @ rows.T
        np.fill_diagonal(similarities[:, start:], -np.inf)
        similar.append(np.argsort(-similarities, axis=1)[:, :neighbor_count].astype(np.int32))
        cosines.append(np.take_along_axis(similarities, similar[-1], axis=1).astype(np.float16))
    return np.concatenate(similar), np.concatenate(cosines)
