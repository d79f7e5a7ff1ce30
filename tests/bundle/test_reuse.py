"""What a fine-tune's copy keeps of the shipped bundle, which has every kind of result."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from steerscope.bundle.bundle import Bundle
from steerscope.bundle.reuse import open_reused_bundle
from steerscope.models.checkpoint import Checkpoint
from steerscope.paths import DEFAULT_BUNDLE_DIRECTORY


@pytest.fixture(scope="module")
def base():
    return Bundle.open(DEFAULT_BUNDLE_DIRECTORY)


def test_reused_bundle_drops_language_results(base):
    fine_tune = Checkpoint("me/fine-tune", "a" * 40)
    bundle = open_reused_bundle(base, fine_tune, is_same_last_layer=True)
    assert bundle.manifest.checkpoint == fine_tune
    assert bundle.manifest.checkpoint.known_base == base.manifest.checkpoint
    assert bundle.fingerprint == base.fingerprint and bundle.names.words == base.names.words
    assert np.array_equal(bundle.embedding.positions, base.embedding.positions)
    assert bundle.has_concept_probe and bundle.concepts.color and "color_accuracy" in bundle.names.report
    assert [it["edits"] for it in bundle.examples] == [it["edits"] for it in base.examples]

    assert bundle.manifest.quality is None
    assert not any(image.caption for image in bundle.gallery if image.caption_by == "model")
    assert not any(preset["result"] or preset.get("concepts") for preset in bundle.examples)
    assert not bundle.names.strengths and not bundle.names.find_edited_neurons()
    assert not {"rates", "inserted", "failed", "agreed"} & set(bundle.names.report)
    assert bundle.attributes["size"].aligned
    assert not any("aligned" in attribute.report for attribute in bundle.attributes.values())


def test_reused_bundle_drops_probes_if_last_layer_changed(base):
    bundle = open_reused_bundle(base, Checkpoint("me/fine-tune", "b" * 40), is_same_last_layer=False)
    assert not (bundle.attributes or bundle.has_concept_probe or bundle.concepts.color)
    assert not {"probe", "color_accuracy"} & set(bundle.names.report)
    assert bundle.examples and not any(preset["title"].startswith("Swap") for preset in bundle.examples)


def test_reused_bundle_follows_edits_to_base_names(base, tmp_path):
    directory, fine_tune = (
        shutil.copytree(base.directory, tmp_path / "base"),
        Checkpoint("me/fine-tune", "a" * 40),
    )
    names = replace(base.names, strengths={**base.names.strengths, 2: 7.5})
    (directory / "names.json").write_text(json.dumps(names.to_json()))
    assert not open_reused_bundle(base, fine_tune, True).names.strengths
    assert open_reused_bundle(Bundle.open(directory), fine_tune, True).names.strengths == {2: 7.5}
