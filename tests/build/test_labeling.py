"""The stages that add names, concepts and steering rates to a bundle."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from steerscope import Clamp
from steerscope.build.concept_fitting import split_images
from steerscope.build.context import BuildContext
from steerscope.build.image_features import compute_tower_features
from steerscope.build.sources import open_source
from steerscope.build.steering_rates import measure_rates
from steerscope.bundle.bundle import Bundle
from steerscope.bundle.names import Names
from steerscope.cli import main
from steerscope.disk_cache import DiskCache
from steerscope.images import hash_pixels, read_image
from steerscope.inference.cached_runner import CachedRunner
from steerscope.models.families.paligemma import PaliGemma
from steerscope.models.image_text_embedder import ImageTextEmbedder
from steerscope.steering.labeling.samples import is_inserted


@pytest.fixture
def context(lab, tmp_path):
    manifest = lab.bundle.manifest
    return BuildContext(lab.runner.model, manifest.checkpoint, manifest.layer, DiskCache(tmp_path / "cache"))


def test_mosaic_tiles_resemble_their_whole_images(lab, context, get_gallery_path):
    paths = list(map(get_gallery_path, ["cheetah", "colosseum", "render-duck-orange-4"]))
    tiles = compute_tower_features(
        context, lab.bundle.directory / "sae", map(read_image, paths), 2
    ).activations
    indices = [[image.path for image in lab.gallery].index(path) for path in paths]
    correlations = np.corrcoef(tiles, lab.bundle.embedding.activations[indices])[:3, 3:]
    assert len(tiles) == 3 and correlations.argmax(1).tolist() == [0, 1, 2]


def test_split_is_disjoint_and_counts_duplicates_once(tiny_bundle, image_directory, labelled_directory):
    gallery = Bundle.open(tiny_bundle).gallery
    for extra, scoring, expected in [
        (image_directory, None, (15, 10)),
        (labelled_directory, image_directory, (40, 25)),
    ]:
        split = split_images(gallery, open_source(str(extra)), scoring and open_source(str(scoring)))
        parts = [
            list(map(hash_pixels, stream(""))) for stream in (split.iterate_selection, split.iterate_scoring)
        ]
        assert tuple(map(len, parts)) == expected and len({*parts[0], *parts[1]}) == sum(expected)


def test_name_rejects_gallery_images_for_evaluation(tiny_bundle):
    with pytest.raises(SystemExit, match="also an image for training or naming"):
        main(["name", "--bundle", str(tiny_bundle), "--eval-images", str(tiny_bundle / "gallery")])


def test_name_stores_concepts_and_resumes(tiny_bundle, tmp_path, capsys, monkeypatch):
    directory = shutil.copytree(tiny_bundle, tmp_path / "bundle")
    (words_path := tmp_path / "words.txt").write_text("toy\nbuilding\nbird\ncafé\n", encoding="utf-16")
    command = ["name", "--bundle", str(directory), "--words", str(words_path), "--candidates", "1", "--json"]
    monkeypatch.setattr("steerscope.build.labeling.find_presets", lambda runner: [])
    main(command)
    report, bundle = json.loads(capsys.readouterr().out), Bundle.open(directory)
    assert bundle.concepts.vocabulary.words == ["toy", "building", "bird", "café"]
    assert report["scoring_images"] == int(0.4 * report["images"]) and report["probe"] is None

    def fail_on_call(*_):
        pytest.fail("a cached image was computed again")

    monkeypatch.setattr("steerscope.build.labeling.print_duration_estimate", lambda *_: None)
    monkeypatch.setattr(PaliGemma, "preprocess_images", fail_on_call)
    monkeypatch.setattr(ImageTextEmbedder, "embed_image", fail_on_call)
    main(command)
    assert json.loads(capsys.readouterr().out) == report


@pytest.mark.slow
def test_rates_match_lab(lab, context, get_gallery_path, tmp_path):
    (tmp_path / "held-out").mkdir()
    Image.open(get_gallery_path("owl")).save(image := tmp_path / "held-out" / "a.png")
    neuron = lab.search("bridge")[0].id
    bundle = replace(
        lab.bundle, names=Names({neuron: "bridge", neuron + 1: "xylophone"}, {neuron: 3, neuron + 1: 3})
    )
    rates = measure_rates(context, CachedRunner(bundle, context.model), open_source(str(image.parent)), 2)
    clamps = {"bridge": Clamp(neuron, 3), "xylophone": Clamp(neuron + 1, 3)}
    expected = np.mean([is_inserted(lab.caption(image, [clamp]), word) for word, clamp in clamps.items()])
    assert (rates["insertion"]["value"], rates["insertion"]["n"]) == (expected, 2) == (0.5, 2)
    assert rates["insertion_at_random"]["value"] == 0
    assert lab.find_edits(image, add="bridge") and rates["addition"]["value"] >= 0.5
    assert lab.find_edits(image, remove="owl") and rates["removal"]["value"] == 1
