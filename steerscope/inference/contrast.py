"""The neurons that separate two sets of images."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steerscope.bundle.neuron_index import NeuronIndex, NeuronValues, select_top_indices
from steerscope.errors import InputError
from steerscope.results import NeuronContrast
from steerscope.sae.ranking import ImageActivations

MIN_SET_SIZE = 2  # a variance needs two
PERMUTATION_COUNT = 999
# As a fraction of a neuron's scale. Without it, a trace that is equal on near-duplicates would rank first.
MIN_DEVIATION = 0.01


class Contrast(NamedTuple):
    effect_sizes: NeuronValues
    p_values: NeuronValues


def contrast_neurons(
    index: NeuronIndex, images: ImageActivations, baseline: ImageActivations, top: int
) -> list[NeuronContrast]:
    """The `top` neurons that are higher on `images` than on `baseline`; the largest effect size first."""
    for name, activations in ("images", images), ("baseline_images", baseline):
        if len(activations) < MIN_SET_SIZE:
            raise InputError(
                f"{name} must have at least {MIN_SET_SIZE} readable images, got {len(activations)}."
            )
    contrast = compute_contrast(images, baseline, MIN_DEVIATION * index.bundle.scale)
    return [
        NeuronContrast(
            **vars(replace(index[neuron], activation=float(images[:, neuron].mean()))),
            baseline_activation=float(baseline[:, neuron].mean()),
            effect_size=float(contrast.effect_sizes[neuron]),
            auroc=float(np.sign(images[:, neuron, None] - baseline[:, neuron]).mean() + 1) / 2,
            p_value=float(contrast.p_values[neuron]),
        )
        for neuron in select_top_indices(contrast.effect_sizes, top)
    ]


def compute_contrast(
    images: ImageActivations, baseline: ImageActivations, min_deviation: NeuronValues
) -> Contrast:
    """Hedges' g, and how often the largest g of all neurons reaches it when the sets are shuffled.

    Among thousands of neurons, some separate any two small sets. That p-value accounts for it.
    """
    values = np.concatenate([images, baseline], dtype=np.float64)
    values -= values.mean(0)
    count, total_count = len(images), len(values)
    rng, labels = np.random.default_rng(0), np.arange(total_count) < count
    masks = np.stack([labels, *(rng.permutation(labels) for _ in range(PERMUTATION_COUNT))])
    weight = total_count / (count * (total_count - count))
    differences = masks @ values * weight  # of the two means, since all values sum to 0
    variances = (np.square(values).sum(0) - np.square(differences) / weight).clip(0) / (total_count - 2)
    sizes = differences / np.sqrt(variances).clip(min_deviation.clip(1e-12)) * (1 - 3 / (4 * total_count - 9))
    maxima = np.sort(sizes.max(1))
    return Contrast(sizes[0], (len(maxima) - np.searchsorted(maxima, sizes[0] - 1e-9)) / len(maxima))
