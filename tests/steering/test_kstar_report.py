"""k* and its controls, on activations whose k* is known."""

import numpy as np
import pytest

from steerscope.steering.attributes.dataset import AttributeDataset
from steerscope.steering.attributes.labels import (
    create_categorical_labels,
    create_circular_labels,
    create_continuous_labels,
)
from steerscope.steering.evaluation.kstar_report import compute_kstar_report

IMAGE_COUNT, WIDTH, OBJECT_COUNT = 600, 60, 20


def create_dataset(labels):
    objects = np.arange(IMAGE_COUNT) % OBJECT_COUNT
    return AttributeDataset("synthetic", (None,) * IMAGE_COUNT, labels, objects, objects < 5)


def create_activations(kstar, seed):
    """Directions of well-separated variance, of which `kstar` contribute equally to the label."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(IMAGE_COUNT, WIDTH))
    factors = np.linalg.qr(factors - factors.mean(0)).Q
    values = factors[:, rng.choice(WIDTH, kstar, replace=False)].sum(1)
    pooled = factors * 0.9 ** np.arange(WIDTH) @ np.linalg.qr(rng.normal(size=(WIDTH, WIDTH))).Q
    return pooled + 3, values


@pytest.mark.parametrize("kstar", [1, 4, 12])
def test_report_recovers_known_kstar(kstar):
    pooled, values = create_activations(kstar, seed=kstar)
    report = compute_kstar_report(
        pooled, create_dataset(create_continuous_labels(values, "low", "high")), layer=3
    )
    assert report.kstar == kstar and report.components == WIDTH
    assert report.kstar_interval[0] <= kstar <= report.kstar_interval[1] < report.shuffled_interval[0]
    assert report.distinct and "below" in report.verdict
    # Ridge shrinks the directions of least variance, so the fit is not exact.
    assert report.probe_accuracy["value"] > 0.95 and report.probe_r2["value"] > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_report_is_not_distinct_for_random_labels(seed):
    pooled, _ = create_activations(4, seed)
    angles = np.random.default_rng(seed + 100).uniform(0, 360, IMAGE_COUNT)
    report = compute_kstar_report(
        pooled, create_dataset(create_circular_labels(angles, tuple("abcd"))), layer=3
    )
    assert not report.distinct and "cannot be told" in report.verdict
    assert report.probe_r2["value"] < 0.05
    kstars = [row.kstar for row in report.by_components]
    assert [row.components for row in report.by_components] == [15, 30, 60] and kstars == sorted(kstars)


def test_report_is_not_distinct_for_arbitrary_object_labels():
    rng = np.random.default_rng(0)
    objects = np.arange(IMAGE_COUNT) % OBJECT_COUNT
    pooled = rng.normal(size=(OBJECT_COUNT, WIDTH))[objects] + 0.1 * rng.normal(size=(IMAGE_COUNT, WIDTH))
    labels = create_categorical_labels(np.array(["odd", "even"])[objects % 2], ["odd", "even"])
    assert not compute_kstar_report(pooled, create_dataset(labels), layer=3).distinct
