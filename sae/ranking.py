"""Ranking images by a neuron's activation."""

import numpy as np
from jaxtyping import Float, Int

ImageActivations = Float[np.ndarray, "image neuron"]

MIN_TOP_IMAGES = 3  # a neuron that is active on only one image has memorized it


def rank_images(values: Float[np.ndarray, " image"]) -> Int[np.ndarray, " active_image"]:
    """The indices of the nonzero `values`, in descending order of value."""
    return np.argsort(-values, kind="stable")[: np.count_nonzero(values)]


def compute_third_largest(activations: ImageActivations) -> Float[np.ndarray, " neuron"]:
    """Each neuron's lowest value among its `MIN_TOP_IMAGES` largest `activations`."""
    rows = activations.T.astype(np.float32, order="C")  # NumPy partitions 16-bit columns slowly
    rows.partition(-MIN_TOP_IMAGES)
    return rows[:, -MIN_TOP_IMAGES].copy()
