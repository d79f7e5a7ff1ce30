"""Ranks photographs for the gallery: `python -m scripts.gallery.coverage CANDIDATES [REQUIRED_FILE...]`.

An image covers a named neuron if it shows the name and activates the neuron.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool

from steerscope import Lab
from steerscope.build import image_features
from steerscope.build.concept_fitting import embed_words
from steerscope.build.context import BuildContext
from steerscope.bundle.bundle import SAE_DIRECTORY
from steerscope.images import read_image
from steerscope.models.config import AUTO_DEVICE
from steerscope.models.image_text_embedder import ImageTextEmbedder
from steerscope.steering.labeling.presence import compute_margins

MIN_DEVIATIONS = 2  # of the activation, above the neuron's mean
GAINS = np.array([1, 0.6, 0.4, 0])  # of a neuron's first, second, third and further images


def rank_images(coverage: Bool[np.ndarray, "image neuron"], required: Sequence[int]) -> Iterator[int]:
    """`required`, and then greedily the image with the largest gain."""
    counts, remaining = np.zeros(coverage.shape[1], int), np.ones(len(coverage), bool)
    for position in range(len(coverage)):
        gains = np.where(remaining, coverage @ GAINS[counts.clip(max=len(GAINS) - 1)], -1)
        yield (index := required[position] if position < len(required) else int(gains.argmax()))
        counts, remaining[index] = counts + coverage[index], False


def main(directory: str, *required: str) -> None:
    bundle, paths = Lab.load().bundle, sorted(Path(directory).glob("*.webp"))
    assert bundle.concepts, "the bundle has no names"
    vocabulary, manifest = bundle.concepts.vocabulary, bundle.manifest
    context = BuildContext.load_model(manifest.checkpoint, manifest.layer, AUTO_DEVICE)
    embedder, images = ImageTextEmbedder(context.model.device), list(map(read_image, paths))
    similarities = (
        image_features.embed_images(context, embedder, images) @ embed_words(context, embedder, vocabulary).T
    )
    activations = image_features.compute_tower_features(
        context, bundle.directory / SAE_DIRECTORY, images
    ).activations
    names = bundle.concepts.word_neurons.list_names()
    is_active = activations > activations.mean(0) + MIN_DEVIATIONS * activations.std(0)
    coverage = is_active[:, list(names)] & (
        compute_margins(similarities, vocabulary)[:, list(names.values())] > 0
    )
    file_names = [path.name for path in paths]
    print(
        *(file_names[index] for index in rank_images(coverage, list(map(file_names.index, required)))),
        sep="\n",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
