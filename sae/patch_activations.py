"""The active neurons of each patch of one image."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from steerscope.models.patch_grid import PatchGrid

# Of an image's patches. The single strongest is noisy, and the mean of all favors backgrounds.
POOLED_FRACTION = 1 / 32


@dataclass(frozen=True, eq=False)
class PatchActivations:
    """One row for each patch of `grid`, and none for its prefix tokens. An outlier patch has only zeros."""

    values: Float[np.ndarray, "patch k"]
    neurons: Int[np.ndarray, "patch k"]
    grid: PatchGrid

    def get_heatmap(self, neuron: int) -> Float[np.ndarray, "row column"]:
        return (self.values * (self.neurons == neuron)).sum(1).reshape(self.grid.rows, self.grid.columns)

    def get_patch_activations(self, patch_index: int, neuron_count: int) -> Float[np.ndarray, " neuron"]:
        return np.bincount(self.neurons[patch_index], self.values[patch_index], neuron_count)

    def pool_top_patches(self, neuron_count: int) -> Float[np.ndarray, " neuron"]:
        """Each neuron's activation on the image: its mean over its strongest patches."""
        top_count = math.ceil(POOLED_FRACTION * len(self.values))
        order = np.lexsort((-self.values.ravel(), self.neurons.ravel()))
        neurons, values = self.neurons.ravel()[order], self.values.ravel()[order]
        is_top = np.arange(len(order)) - np.searchsorted(neurons, neurons) < top_count
        return (np.bincount(neurons[is_top], values[is_top], neuron_count) / top_count).astype(np.float32)
