"""k*: how many principal components carry 95% of an attribute's correlation with the activations.

The measure is Sumit Yadav's, from "The Steerability Spectrum of Visual Attributes".
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from steerscope.bootstrap import CONFIDENCE_QUANTILES
from steerscope.errors import InputError

DEFAULT_COMPONENT_COUNT = 120
SIGNAL_FRACTION = 0.95
SHUFFLE_COUNT = 51
RESAMPLE_COUNT = 200

Pooled = Float[np.ndarray, "image width"]
Columns = Float[np.ndarray, "image column"]
Scores = Float[np.ndarray, "image component"]  # centered, with columns of unit length


@dataclass(frozen=True, eq=False)
class Spectrum:
    directions: Float[np.ndarray, "component width"]  # orthonormal, the most correlated first
    kstar: int
    kstar_shuffled: int  # the median over shuffles of the labels: k* under the null hypothesis


def fit_spectrum(
    pooled: Pooled,
    columns: Columns,
    component_count: int = DEFAULT_COMPONENT_COUNT,
    objects: np.ndarray | None = None,
) -> Spectrum:
    """Rank the principal components of `pooled` by their correlation with the label `columns`.

    `objects` identifies each image's object, for the shuffles.
    """
    scores, directions = compute_pca(pooled, component_count)
    order = np.argsort(-_compute_signal(scores, columns))
    return Spectrum(
        directions[order],
        compute_kstar(scores, columns),
        int(np.median(compute_shuffled_kstars(scores, columns, objects))),
    )


def compute_pca(pooled: Pooled, component_count: int) -> tuple[Scores, Float[np.ndarray, "component width"]]:
    """The scores and directions of at most `component_count` principal components, largest first."""
    if not np.ptp(pooled, axis=0).any():
        raise InputError("Every image has the same activation at this layer, so there is no k*.")
    return _decompose_gram(pooled - pooled.mean(0, dtype=float), component_count)


def compute_kstar(scores: Scores, columns: Columns) -> int:
    return _count_components(_compute_signal(scores, columns))


def compute_shuffled_kstars(scores: Scores, columns: Columns, objects: np.ndarray | None = None) -> list[int]:
    """k* under shuffles of the labels. Labels that are constant in each object are shuffled by object.

    Otherwise any label of objects would beat the shuffles, since the first components separate objects.
    """
    rng = np.random.default_rng(0)
    if objects is not None:
        _, first_rows, object_indices = np.unique(objects, return_index=True, return_inverse=True)
        if np.array_equal(columns[first_rows][object_indices], columns):
            return [
                compute_kstar(scores, rng.permutation(columns[first_rows])[object_indices])
                for _ in range(SHUFFLE_COUNT)
            ]
    return [compute_kstar(scores, rng.permutation(columns)) for _ in range(SHUFFLE_COUNT)]


def bootstrap_kstar_interval(
    pooled: Pooled, columns: Columns, objects: np.ndarray, component_count: int
) -> tuple[int, int]:
    """A bootstrap over `objects` that repeats the PCA in each resample.

    Repeated images bias k*, so the resamples' quantiles are recentered on the measured value.
    """
    scores, _ = compute_pca(pooled, component_count)
    names, object_indices = np.unique(objects, return_inverse=True)
    kstars = []
    for resample in np.random.default_rng(0).integers(len(names), size=(RESAMPLE_COUNT, len(names))):
        counts = np.bincount(resample, minlength=len(names))[object_indices]
        rows, weights = counts > 0, counts[counts > 0]
        if np.ptp(columns[rows], axis=0).any() and np.ptp(pooled[rows], axis=0).any():
            centered, labels = (
                (part[rows] - np.average(part[rows], 0, weights)) * np.sqrt(weights)[:, None]
                for part in (pooled, columns)
            )
            resample_scores, _ = _decompose_gram(centered, component_count)
            kstars.append(_count_components(_compute_correlations(resample_scores, labels)))
    low, high = compute_kstar(scores, columns) + np.quantile(kstars, CONFIDENCE_QUANTILES) - np.median(kstars)
    return max(1, int(np.floor(low))), min(scores.shape[1], int(np.ceil(high)))


def _decompose_gram(centered: Pooled, component_count: int) -> tuple[np.ndarray, np.ndarray]:
    """PCA from the smaller Gram matrix, which is several times faster than an SVD."""
    if len(centered) > centered.shape[1]:
        directions, scores = _decompose_gram(centered.T, component_count)
        return scores.T, directions.T
    variances, scores = np.linalg.eigh(centered @ centered.T)
    # Components beyond the data's rank are rounding noise, whose correlations would still be counted.
    indices = np.flatnonzero(variances > variances[-1] * 1e-12)[::-1][:component_count]
    return scores[:, indices], (scores[:, indices] / np.sqrt(variances[indices])).T @ centered


def _compute_signal(scores: Scores, columns: Columns) -> Float[np.ndarray, " component"]:
    return _compute_correlations(scores, columns - columns.mean(0))


def _compute_correlations(scores: Scores, centered: Columns) -> Float[np.ndarray, " component"]:
    """Squared, and summed over the columns that vary: the sine of 0 and 180 degrees is only rounding."""
    norms = np.linalg.norm(centered, axis=0)
    is_varying = norms > 1e-9 * norms.max()
    return np.square(scores.T @ (centered[:, is_varying] / norms[is_varying])).sum(1)


def _count_components(signal: Float[np.ndarray, " component"]) -> int:
    return int(np.searchsorted(np.cumsum(np.sort(signal)[::-1]), SIGNAL_FRACTION * signal.sum())) + 1
