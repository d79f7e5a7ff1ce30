"""An attribute's probe and domain, on activations with a known size direction."""

import numpy as np

from steerscope.steering.attributes.attribute import Attribute
from steerscope.steering.attributes.fitting import PooledActivations, fit_attribute
from steerscope.steering.attributes.labels import create_continuous_labels

WIDTH = 24


def create_activations():
    """Twelve objects whose size is encoded along one direction of both layers."""
    rng = np.random.default_rng(0)
    sizes, objects = np.tile(np.arange(5.0), 48), np.arange(12).repeat(20)
    layers = [
        np.outer(sizes, rng.normal(size=WIDTH))
        + 0.2 * rng.normal(size=(12, WIDTH))[objects]
        + 0.2 * rng.normal(size=(240, WIDTH))
        for _ in range(2)
    ]
    return PooledActivations(*layers, objects.astype(str)), create_continuous_labels(sizes, "small", "large")


def fit_size(activations, labels):
    return fit_attribute("size", activations, labels, np.ones(240, bool), ["9", "10", "11"])


def test_stored_probe_generalizes_and_detects_out_of_domain(tmp_path):
    activations, labels = create_activations()
    fit_size(activations, labels).save(tmp_path / "size")
    size = Attribute.load(tmp_path / "size")
    np.testing.assert_allclose(
        size.probe.compute_scores(activations.last_layer[180:])[:, 1], labels.columns[180:, 0] / 4, atol=0.1
    )
    assert size.report["probe_accuracy"] == {"value": 1, "low": 1, "high": 1, "n": 24}
    assert (size.domain.compute_distance(activations.last_layer) <= 1).mean() > 0.95
    assert (size.domain.compute_distance(np.random.default_rng(1).normal(size=(20, WIDTH))) > 1).all()


def test_fit_ignores_held_out_objects():
    activations, labels = create_activations()
    expected = fit_size(activations, labels)
    activations.edit_layer[180:], activations.last_layer[180:] = 99, 99
    corrupted = fit_size(activations, labels)
    np.testing.assert_array_equal(corrupted.spectrum.directions, expected.spectrum.directions)
    np.testing.assert_array_equal(corrupted.prototypes, expected.prototypes)
    np.testing.assert_array_equal(corrupted.probe.weights, expected.probe.weights)
    np.testing.assert_array_equal(corrupted.domain.axes, expected.domain.axes)
    assert corrupted.report["probe_accuracy"]["value"] == 0.5
