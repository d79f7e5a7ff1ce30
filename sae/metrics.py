"""An SAE's explained variance."""

import numpy as np

from steerscope.bootstrap import Estimate, estimate_statistic
from steerscope.sae.autoencoder import Patches


class VarianceAccumulator:
    """Per-image sums, from which explained variance follows for any resampling of the images."""

    def __init__(self) -> None:
        self._rows: list[np.ndarray] = []

    def add_image(self, patches: Patches, reconstruction: Patches) -> None:
        target = patches.double()
        totals = [len(target), float((target - reconstruction).square().sum()), float(target.square().sum())]
        self._rows.append(np.concatenate([totals, target.sum(0).numpy()]))

    def estimate_explained_variance(self) -> Estimate:
        table = np.stack(self._rows)

        def compute_explained_variance(rows: np.ndarray) -> float:
            total = table[rows].sum(0)
            patch_count, squared_error, squared_norm = total[:3]
            return float(1 - squared_error / (squared_norm - total[3:] @ total[3:] / patch_count))

        return estimate_statistic(compute_explained_variance, np.arange(len(table)))
