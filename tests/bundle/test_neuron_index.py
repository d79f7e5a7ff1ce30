"""Neuron ranking and summaries, against reference computations."""

import shutil

import numpy as np
import pytest
from PIL import Image

from steerscope import Clamp, InputError, Lab
from steerscope.bundle.neuron_summary import compute_spread
from steerscope.inference.requests import validate_edits
from steerscope.models.patch_grid import PatchGrid
from steerscope.sae.patch_activations import PatchActivations
from steerscope.sae.top_examples import TOP_EXAMPLE_COUNT, TopExamples
from steerscope.steering.regions import create_region_mask


@pytest.fixture(scope="module")
def tiny_lab(tiny_bundle):
    return Lab.load(tiny_bundle)


@pytest.mark.parametrize("seed", range(3))
def test_top_examples_match_dense_reference(seed, tmp_path):
    rng = np.random.default_rng(seed)
    dense = rng.random((12, 64, 30)) * (rng.random((12, 64, 30)).argsort(2) < 4)
    dense[..., 0] = 0
    top_neurons = np.argsort(-dense, axis=2)[..., :4]
    patch_activations = [
        PatchActivations(values, neurons, PatchGrid(8, 8))
        for values, neurons in zip(np.take_along_axis(dense, top_neurons, 2), top_neurons, strict=True)
    ]
    image_activations = np.stack([patches.pool_top_patches(30) for patches in patch_activations])
    decoder = rng.normal(size=(30, 8))
    np.testing.assert_allclose(image_activations, np.sort(dense, axis=1)[:, -2:].mean(1), rtol=1e-6)

    TopExamples.from_activations(image_activations, patch_activations, np.ones(30), decoder).save(
        tmp_path / "stored"
    )
    stored, rows = TopExamples.load(tmp_path / "stored"), decoder / np.linalg.norm(decoder, axis=1)[:, None]
    assert (stored.images[0] == -1).all() and not stored.get_heatmaps(0).any()
    for neuron in range(1, 30):
        images, values = stored.images[neuron], dense[..., neuron]
        assert (
            images[:TOP_EXAMPLE_COUNT].tolist()
            == np.argsort(-image_activations[:, neuron])[:TOP_EXAMPLE_COUNT].tolist()
        )
        assert (np.diff(image_activations[images, neuron]) < 0).all()
        np.testing.assert_allclose(
            stored.get_heatmaps(neuron) / 255 * stored.hottest[neuron], values[images], atol=0.003
        )
        assert stored.histogram[neuron].tolist() == np.histogram(values[values > 0], 20, (0, 1))[0].tolist()
        assert stored.similar[neuron].tolist() == np.argsort(-rows @ rows[neuron])[1:7].tolist()


def test_spread_separates_cluster_from_random_sample():
    positions = np.random.default_rng(0).random((400, 2))
    assert compute_spread(positions, np.linalg.norm(positions - 0.5, axis=1).argsort()[:8]) < 0.2
    assert compute_spread(positions, np.arange(8)) > 0.7


def test_neuron_summary_matches_model(lab):
    neuron = lab.search("windmill")[0].id
    summary = lab.portrait(neuron)
    example = summary.examples[0]
    np.testing.assert_allclose(
        example.heat, lab.heat(lab.gallery[example.image], neuron), atol=summary.hottest / 400
    )
    assert "windmill" in lab.gallery[example.image].name and not summary.weak
    assert lab.portrait(lab.search("pizza")[0].id).shape == "island"
    assert any(lab.portrait(other).weak for other in range(200))
    assert (lab.bundle.directory / "portraits.safetensors").stat().st_size < 15e6


@pytest.mark.parametrize(("size", "corner"), [((1200, 400), (900, 0)), ((400, 1200), (0, 900))])
def test_heatmap_locates_object_in_non_square_image(lab, get_gallery_path, size, corner):
    neuron, image = lab.search("windmill")[0].id, Image.new("RGB", size, "white")
    image.paste(Image.open(get_gallery_path("windmill-1")).resize((300, 300)), corner)
    heatmap = lab.heat(image, neuron)
    box = np.divide([*corner, *np.add(corner, 300)], [*size, *size])
    mask = create_region_mask([box], PatchGrid(*heatmap.shape)).reshape(heatmap.shape)
    assert heatmap[mask].mean() > 2 * heatmap[~mask].mean()
    y, x = (np.array(np.unravel_index(heatmap.argmax(), heatmap.shape)) + 0.5) / len(heatmap)
    activations = {result.id: result.activation for result in lab.neurons_at(image, x, y, 64)}
    assert activations[neuron] == heatmap.max()


def test_ranking_and_contrast_match_definitions(lab):
    image_activations = lab.bundle.embedding.activations.astype(float)
    assert lab.ranked_neurons("frequent", 1)[0].id == lab.bundle.frequency.argmax()
    selective = image_activations[:, lab.ranked_neurons("selective", 1)[0].id]
    assert 1 - selective.mean() / np.sort(selective)[-3] == pytest.approx(
        lab.index.selectivity.max(), abs=1e-5
    )
    assert lab.ranked_neurons("steerable", 1)[0].strength == min(lab.bundle.names.strengths.values())

    windmill_indices = [index for index, image in enumerate(lab.gallery) if image.name.startswith("windmill")]
    (first, contrast), *_ = lab.index.find_contrastive_neurons(windmill_indices, 5)
    assert contrast == pytest.approx(
        image_activations[windmill_indices, first.id].mean()
        - np.delete(image_activations[:, first.id], windmill_indices).mean(),
        abs=1e-4,
    )
    assert lab.search("windmill")[0].id in [neuron.id for neuron in lab.set_apart(windmill_indices, 5)]


def test_in_subspace_ranks_by_projected_norm(tiny_lab):
    basis = tiny_lab.attributes["color"].spectrum.directions[:5]
    rows = tiny_lab.bundle.sae.autoencoder.decoder.numpy()
    overlaps = np.square(rows @ basis.T @ basis).sum(1) / np.square(rows).sum(1)
    results = tiny_lab.in_subspace("color", rank=5, top=4)
    assert [neuron.id for neuron, _ in results] == np.argsort(-overlaps)[:4].tolist()
    assert [overlap for _, overlap in results] == pytest.approx(np.sort(overlaps)[::-1][:4], abs=1e-5)


def test_clamp_defaults_to_neuron_strength(lab):
    named = lab.ranked_neurons("steerable", 1)[0]
    unnamed = next(neuron for neuron in range(100) if not lab.index[neuron].name)
    assert validate_edits([Clamp(named.id), Clamp(unnamed)], lab.index) == (
        Clamp(named.id, named.strength),
        Clamp(unnamed, 3),
    )
    assert named.strength == lab.bundle.names.strengths[named.id] < 3


def test_bundle_opens_without_heatmaps_or_strengths(tiny_bundle, tmp_path):
    directory = shutil.copytree(tiny_bundle, tmp_path / "bundle")
    (directory / "portraits.safetensors").unlink()
    (directory / "names.json").write_text('{"labelled_by": "model", "names": {"7": "cat"}}')
    lab = Lab.load(directory)
    summary = lab.portrait(lab.neurons(lab.gallery[0])[0].id)
    assert summary.examples[0].heat is None and not summary.weak and lab.search("cats")[0].strength == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda lab, image: lab.set_apart([]), "distinct images must be from 1 to 24, got 0"),
        (lambda lab, image: lab.set_apart([-1]), "gallery index must be from 0 to 24, got -1"),
        (lambda lab, image: lab.ranked_neurons("fame"), "by must be one of .*, got 'fame'"),
        (lambda lab, image: lab.portrait(256), "neuron must be from 0 to 255, got 256"),
        (lambda lab, image: lab.neurons_at(image, 30, 20), "x and y must be fractions"),
        (lambda lab, image: lab.sweep(image, 1, range(10**9)), "strengths must be a list of 1 to 32"),
        (
            lambda lab, image: lab.caption(image, [Clamp(lab.neurons(image)[0].id, 1, (0, 0, 0.1, 0.1))]),
            "too small",
        ),
    ],
)
def test_neuron_queries_reject_invalid_arguments(tiny_lab, call, message):
    with pytest.raises(InputError, match=message):
        call(tiny_lab, tiny_lab.gallery[0])
