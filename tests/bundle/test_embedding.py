"""Placing an image on the gallery's map, and the map's words."""

import re
from dataclasses import replace

import numpy as np
import pytest

from steerscope.bundle.cluster_words import find_clusters, locate_words
from steerscope.bundle.embedding import GalleryEmbedding, compute_neuron_weights
from steerscope.dashboard.api.gallery_map import read_gallery_probes
from steerscope.errors import InputError


@pytest.fixture
def centroids():
    return np.random.default_rng(0).random((3, 200))


@pytest.fixture
def embedding(centroids):
    """Three distant clusters of ten images."""
    rng = np.random.default_rng(1)
    activations = (centroids.repeat(10, 0) + 0.2 * rng.random((30, 200))).astype(np.float16)
    return GalleryEmbedding(activations, 100 * np.eye(3, 2).repeat(10, 0) + rng.random((30, 2)))


def test_projection_preserves_gallery_point_and_cluster(embedding, centroids):
    position = embedding.project_image(embedding.activations[7])
    np.testing.assert_allclose(position, embedding.positions[7], atol=1e-6)
    placement = embedding.place_image(centroids[1] + 0.1)
    np.testing.assert_allclose(placement.position, [0.5, 100.5], atol=0.5)
    assert placement.is_near and set(placement.neighbors) < set(range(10, 20))


def test_image_between_two_clusters_lands_inside_one(embedding, centroids):
    for fraction in np.linspace(0.45, 0.55, 21):
        position = embedding.project_image(fraction * centroids[0] + (1 - fraction) * centroids[1] + 0.1)
        assert np.linalg.norm(embedding.positions - position, axis=1).min() < 1


def test_unrelated_image_is_not_near(embedding):
    assert not embedding.place_image(3 * np.random.default_rng(2).random(200) - 0.9).is_near


def test_neuron_weights_decide_placement_and_are_stored(embedding, centroids, tmp_path):
    activations = np.r_[centroids[0, :150], centroids[1, 150:]] + 0.1
    assert embedding.place_image(activations).neighbors[0] < 10
    weights = np.where(np.arange(200) < 150, 0.1, 1).astype(np.float32)
    replace(embedding, neuron_weights=weights).save(tmp_path / "map.safetensors")
    stored = GalleryEmbedding.load(tmp_path / "map.safetensors")
    assert 10 <= stored.place_image(activations).neighbors[0] < 20 and stored.pooled is None


def test_top_neurons_match_stable_sort_and_pad_with_zeros():
    activations = np.random.default_rng(0).integers(-2, 4, (150, 8)).clip(0).astype(np.float16)
    ids, values = GalleryEmbedding(activations, np.zeros((150, 2))).find_top_neurons(range(1, 8), 5)
    expected_ids = 1 + np.argsort(-activations[:, 1:], kind="stable")[:, :5]
    np.testing.assert_array_equal(values, np.take_along_axis(activations, expected_ids, 1))
    np.testing.assert_array_equal(ids[values > 0], expected_ids[values > 0])


def test_word_labels_its_densest_region_and_scattered_word_is_omitted():
    positions, indices = np.column_stack([np.arange(100.0), np.zeros(100)]), np.arange(100)
    presence = {"cat": np.isin(indices, [3, 40, 41, 42, 43, 44, 90]), "sky": indices % 4 == 0}
    (cluster,) = locate_words(positions, presence | {"dog": indices < 0})
    assert (cluster.word, cluster.position, cluster.center, cluster.lead) == ("cat", [42, 0], [42, 0], 5)


@pytest.mark.parametrize("has_pooled", [True, False])
def test_shipped_words_agree_with_captions(lab, has_pooled):
    embedding = lab.bundle.embedding if has_pooled else replace(lab.bundle.embedding, pooled=None)
    clusters = {cluster.word: cluster for cluster in find_clusters(replace(lab.bundle, embedding=embedding))}
    for word, pattern in {"bird": "bird|duck", "fish": "fish", "car": r"\b(car|vehicle)"}.items():
        nearest = np.linalg.norm(embedding.positions - clusters[word].position, axis=1).argsort()[:7]
        captions = [lab.gallery[index].caption.lower() for index in nearest]
        assert sum(bool(re.search(pattern, caption)) for caption in captions) >= 2, captions


def test_shipped_map_matches_model(lab, get_gallery_path):
    bundle, probes = lab.bundle, read_gallery_probes(lab.bundle)
    np.testing.assert_array_equal(bundle.embedding.neuron_weights, compute_neuron_weights(bundle.concepts))
    for path in map(get_gallery_path, ("cheetah", "render-elephant-purple-4")):
        index = [image.path for image in lab.gallery].index(path)
        for name, scores in lab.probe(path).items():
            top_class, top_score = (probes[name][key][index] for key in ("topClasses", "topScores"))
            expected = np.array(list(scores.values()))
            if np.isnan(expected).all():
                assert (top_class, top_score) == (-1, None)
            else:
                assert (top_class, top_score) == (expected.argmax(), pytest.approx(expected.max(), abs=0.01))


def test_gallery_probes_need_pooled_activations(lab):
    with pytest.raises(InputError, match="build it again"):
        read_gallery_probes(replace(lab.bundle, embedding=replace(lab.bundle.embedding, pooled=None)))
