"""An attribute's probe scores and k* at one layer, with k* under shuffled labels as the control."""

from dataclasses import dataclass

import numpy as np

from steerscope.bootstrap import CONFIDENCE_QUANTILES, Estimate, estimate_statistic
from steerscope.steering.attributes.dataset import AttributeDataset
from steerscope.steering.attributes.fitting import estimate_accuracy, fit_probe
from steerscope.steering.attributes.kstar import (
    DEFAULT_COMPONENT_COUNT,
    Pooled,
    bootstrap_kstar_interval,
    compute_kstar,
    compute_pca,
    compute_shuffled_kstars,
)

COMPONENT_COUNTS = (15, 30, 60, 120, 240)


@dataclass(frozen=True)
class KStarAtComponents:
    components: int
    kstar: int
    kstar_shuffled: int


@dataclass(frozen=True)
class KStarReport(KStarAtComponents):
    layer: int
    kstar_interval: tuple[int, int]
    shuffled_interval: tuple[int, int]
    distinct: bool  # the two intervals do not overlap
    verdict: str
    probe_accuracy: Estimate  # the fraction of held-out images whose own class scores highest
    chance: float  # the fraction of the most frequent class among them
    probe_r2: Estimate  # the variance of their class scores that the probe explains
    by_components: list[KStarAtComponents]


def compute_kstar_report(
    pooled: Pooled, dataset: AttributeDataset, layer: int, component_count: int = DEFAULT_COMPONENT_COUNT
) -> KStarReport:
    """`pooled` holds the activations of `dataset` at `layer`. `component_count` is capped at their rank."""
    labels, objects, test = dataset.labels, dataset.objects, dataset.held_out
    scores, _ = compute_pca(pooled, max(component_count, *COMPONENT_COUNTS))
    component_count = min(component_count, scores.shape[1])
    counts = sorted({component_count, *(min(count, scores.shape[1]) for count in COMPONENT_COUNTS)})
    shuffled = {
        count: compute_shuffled_kstars(scores[:, :count], labels.columns, objects) for count in counts
    }
    by_count = {
        count: KStarAtComponents(
            count, compute_kstar(scores[:, :count], labels.columns), int(np.median(shuffled[count]))
        )
        for count in counts
    }
    low, high = bootstrap_kstar_interval(pooled, labels.columns, objects, component_count)
    shuffled_low, shuffled_high = map(
        int, np.quantile(shuffled[component_count], CONFIDENCE_QUANTILES, method="nearest")
    )
    distinct = high < shuffled_low or low > shuffled_high

    probe = fit_probe(pooled[~test], labels.select_rows(~test), objects[~test])
    predicted, expected = probe.compute_scores(pooled[test]), labels.select_rows(test).scores

    def compute_r2(rows: np.ndarray) -> float:
        return 1 - np.square(predicted - expected)[rows].mean(0).sum() / expected[rows].var(0).sum()

    class_counts = labels.members[test].sum(0)
    return KStarReport(
        **vars(by_count[component_count]),
        layer=layer,
        kstar_interval=(low, high),
        shuffled_interval=(shuffled_low, shuffled_high),
        distinct=distinct,
        verdict=(
            f"k* is {'below' if high < shuffled_low else 'above'} its value with shuffled labels."
            if distinct
            else "k* cannot be told from its value with shuffled labels."
        ),
        probe_accuracy=estimate_accuracy(probe, pooled[test], labels.select_rows(test), objects[test]),
        chance=float(class_counts.max() / class_counts.sum()),
        probe_r2=estimate_statistic(compute_r2, objects[test]),
        by_components=list(by_count.values()),
    )
