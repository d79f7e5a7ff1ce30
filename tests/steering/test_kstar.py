"""k* and labels against their definitions."""

import numpy as np
import pytest

from steerscope.steering.attributes.kstar import fit_spectrum
from steerscope.steering.attributes.labels import (
    create_categorical_labels,
    create_circular_labels,
    create_continuous_labels,
)

WIDTH = 24


@pytest.mark.parametrize("seed", range(5))
def test_spectrum_matches_reference(seed):
    rng = np.random.default_rng(seed)
    columns = create_circular_labels(rng.uniform(0, 360, 80), ("f", "l", "b", "r")).columns
    pooled = (
        7 + rng.normal(size=(80, WIDTH)) * rng.uniform(1, 4, WIDTH) + columns @ rng.normal(size=(2, WIDTH))
    )
    components = np.linalg.eigh(np.cov(pooled.T)).eigenvectors.T[::-1][:15]
    signal = np.array(
        [sum(np.corrcoef(pooled @ axis, column)[0, 1] ** 2 for column in columns.T) for axis in components]
    )
    order = np.argsort(-signal)
    spectrum = fit_spectrum(pooled, columns, component_count=15)
    assert spectrum.kstar == next(k for k in range(1, 16) if signal[order[:k]].sum() >= 0.95 * signal.sum())
    np.testing.assert_allclose(np.abs((spectrum.directions * components[order]).sum(1)), 1, atol=1e-6)


@pytest.mark.parametrize("expected", [1, 4, 9])
def test_kstar_recovers_known_value_unlike_shuffled(expected):
    noise = np.random.default_rng(expected).normal(size=(500, 60))
    scores = np.linalg.qr(noise - noise.mean(0)).Q
    spectrum = fit_spectrum(scores * np.linspace(1, 5, 60), scores[:, :expected].sum(1, keepdims=True))
    assert spectrum.kstar == expected
    assert spectrum.kstar_shuffled > 25


def test_spectrum_is_limited_to_data_rank():
    rng = np.random.default_rng(0)
    assert len(fit_spectrum(rng.normal(size=(10, 50)), rng.normal(size=(10, 1))).directions) == 9


def test_label_scores_match_definitions():
    sizes = create_continuous_labels(np.arange(10.0), "small", "large")
    assert [np.flatnonzero(mask).tolist() for mask in sizes.members.T] == [[0, 1], [8, 9]]
    np.testing.assert_allclose(sizes.scores[:, 1], (np.arange(10) - 0.5) / 8)
    np.testing.assert_allclose(sizes.scores.sum(1), 1)

    degrees = np.array([0, 44, 46, 180, 350, -90])
    angles = create_circular_labels(degrees, ("front", "left", "back", "right"))
    assert angles.members.argmax(1).tolist() == [0, 0, 1, 2, 0, 3]
    np.testing.assert_allclose(
        angles.scores, np.cos(np.radians(degrees[:, None] - [0, 90, 180, 270])), atol=1e-12
    )

    assert create_categorical_labels(["b", "a"], ["a", "b"]).scores.tolist() == [[0, 1], [1, 0]]
