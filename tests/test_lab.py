"""The shipped gallery and bundle, through Python, on the real model."""

import csv
import gc
import math
import sys
import weakref
from collections import Counter

import pytest
import torch
from PIL import Image
from sae_lens import SAE
from safetensors.torch import load_file

from scripts.support.processes import run_command
from steerscope import Clamp, InputError, Lab, Swap
from steerscope.paths import DEFAULT_BUNDLE_DIRECTORY
from steerscope.results import result_to_json
from steerscope.sae.autoencoder import SparseAutoencoder
from steerscope.steering.render import HELD_OUT_OBJECTS


def test_gallery_has_500_credited_open_images(lab):
    with (DEFAULT_BUNDLE_DIRECTORY / "gallery" / "credits.csv").open(encoding="utf-8") as file:
        credits = list(csv.DictReader(file))
    files = sorted(path.name for path in (DEFAULT_BUNDLE_DIRECTORY / "gallery").glob("*.webp"))
    assert len(files) == 500
    assert files == sorted(row["file"] for row in credits) == sorted(image.path.name for image in lab.gallery)
    assert Counter(row["kind"] for row in credits) == {"photograph": 400, "render": 100}
    for image in lab.gallery:
        assert image.caption and image.caption_by == "model" and image.credit.author and image.credit.source
        assert image.credit.license.rstrip("-.0123456789") in {"CC", "Public domain", "CC-BY", "CC-BY-SA"}


def test_default_sae_is_fp16_and_matches_saelens(lab, get_gallery_path):
    assert {
        w.dtype for w in load_file(DEFAULT_BUNDLE_DIRECTORY / "sae" / "sae_weights.safetensors").values()
    } == {torch.float16}
    patches = lab.runner.encode_image(get_gallery_path("cheetah")).activations.cpu()
    actual = SparseAutoencoder.load(DEFAULT_BUNDLE_DIRECTORY / "sae").encode(patches).to_dense()
    expected = SAE.load_from_disk(DEFAULT_BUNDLE_DIRECTORY / "sae").encode(patches).detach()
    # Rounding can reorder a patch's k-th and next neurons when they tie.
    assert (~torch.isclose(actual, expected, atol=1e-3, rtol=1e-4)).any(1).sum() <= 2


@pytest.mark.parametrize("index", [0, 137, 320, 499])
def test_bundle_matches_model_outputs(lab, index):
    image = lab.gallery[index]
    stored, live = (
        lab.index.get_top_neurons(lab.bundle.embedding.activations[index], 5),
        lab.neurons(image, 5),
    )
    assert [n.activation for n in live] == pytest.approx([n.activation for n in stored], rel=2e-3)
    assert live[0].id == stored[0].id
    assert lab.caption(image) == image.caption
    assert lab.place(image) == pytest.approx(lab.bundle.embedding.positions[index].tolist(), abs=1e-3)


def test_top_neurons_exclude_ubiquitous_neurons(lab):
    top_ids = [
        neuron.id
        for peaks in lab.bundle.embedding.activations
        for neuron in lab.index.get_top_neurons(peaks, 5)
    ]
    assert torch.tensor(top_ids).bincount().max() < 0.2 * len(lab.gallery)


def test_clamp_changes_caption_and_leaves_no_state(lab, get_gallery_path):
    image, clamp = get_gallery_path("colosseum"), [Clamp(lab.search("bridges")[0].id)]
    unedited = lab.caption(image)
    assert "bridge" in lab.caption(image, clamp).lower() and "bridge" not in unedited
    question = ("What is this?", ["bridge", "building"], "It is a")
    before, after = lab.preference(image, [], *question), lab.preference(image, clamp, *question)
    assert after["bridge"] > 10 * before["bridge"] and 0 < sum(before.values()) < 1
    assert lab.caption(image) == unedited


def test_probe_reads_held_out_object_and_follows_swap(lab, get_gallery_path):
    image = get_gallery_path("render-duck-orange-4")
    assert "duck" in HELD_OUT_OBJECTS and lab.unlike(image) == []
    before = lab.probe(image)
    assert [max(before[name], key=before[name].get) for name in ("size", "color")] == ["large", "orange"]
    assert lab.probe(image, [Swap("size", "small")])["size"]["small"] > before["size"]["small"] + 0.1
    assert lab.probe(image, [Swap("size", "small", rank=0)]) == before


def test_probe_gives_no_number_where_it_is_invalid(lab, get_gallery_path):
    image, edits = get_gallery_path("cheetah"), [Swap("size", "small")]
    assert lab.unlike(image) == ["size", "orientation"]
    *_, comparison = lab.compare(image, edits)
    for probe in (lab.probe(image), lab.probe(image, edits), comparison.steered.probe):
        assert tuple(probe["size"]) == lab.attributes["size"].classes
        assert all(math.isnan(score) for name in ("size", "orientation") for score in probe[name].values())
    assert result_to_json(comparison)["unedited"]["probe"]["size"] == {"small": None, "large": None}


def test_probe_reads_color_on_photographs(lab, get_gallery_path):
    for name, expected in {"blue-car": "blue", "strawberry": "red"}.items():
        scores = lab.probe(get_gallery_path(name))["color"]
        assert max(scores, key=scores.get) == expected


def test_aligned_swap_moves_words_more_than_pca_swap(lab, get_gallery_path):
    image, question = (
        get_gallery_path("render-duck-orange-4"),
        ("Which hue does the item have?", ["blue"], "Its hue is"),
    )
    pca, aligned = ([Swap("color", "blue", basis=basis)] for basis in ("pca", "aligned"))
    assert (
        lab.preference(image, aligned, *question)["blue"] > 3 * lab.preference(image, pca, *question)["blue"]
    )
    assert lab.probe(image, aligned)["color"]["blue"] > lab.probe(image)["color"]["blue"] + 0.5
    assert len(lab.attributes["size"].aligned.directions) <= 8


def test_stream_and_compare_end_with_caption(lab, get_gallery_path):
    image, edits = (
        Image.open(get_gallery_path("dog")),
        [Swap("color", "red", 8), Clamp(lab.search("fish")[0].id, 0.5)],
    )
    steps = list(lab.stream(image, edits, max_new_tokens=6))
    assert len(steps) == 6 and steps[-1] == lab.caption(image, edits, max_new_tokens=6)
    for _ in ("computed", "remembered"):
        *_, last = lab.compare(image, edits)
        assert (last.unedited.caption, last.steered.caption) == (
            lab.caption(image),
            lab.caption(image, edits),
        )
        assert result_to_json(last.steered.probe) == result_to_json(lab.probe(image, edits))


@pytest.mark.parametrize("size", [(1, 1), (499, 1), (3, 4000)])
def test_neurons_accepts_any_image_shape(lab, size):
    assert len(lab.neurons(Image.new("L", size, 90), 3)) == 3


def test_search_matches_names_and_ids_only(lab):
    named = lab.named_neurons()[0]
    assert named.id in [neuron.id for neuron in lab.search(named.name.upper(), 200)]
    assert [neuron.id for neuron in lab.search(f"#{named.id}")] == [named.id]
    assert lab.search("xyzzy") == lab.search("") == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edits": [Clamp(6144)]}, "neuron must be from 0 to 6143, got 6144"),
        ({"edits": [Clamp(-1)]}, "neuron must be from 0 to 6143, got -1"),
        ({"edits": [Swap("size", "large", 121)]}, "rank must be from 0 to 120 .*, got 121"),
        ({"edits": [Swap("size", "large", -1)]}, "rank must be from 0 to 120 .*, got -1"),
        ({"edits": [Swap("mood", "large")]}, "attribute must be one of .*, got 'mood'"),
        ({"edits": [Swap("size", "huge")]}, "no class 'huge'"),
        ({"edits": [Swap("size", "large", basis="magic")]}, "no basis 'magic'"),
        ({"edits": [(3, 1.0)]}, "a Clamp, a Scale or a Swap"),
        ({"prompt": ""}, "prompt must be a question"),
        ({"prompt": "a" * 1001}, "at most 1000 characters, got 1001"),
        ({"prompt": "What is <image>?"}, "Remove <image>"),
        ({"max_new_tokens": 0}, "max_new_tokens must be from 1 to 512, got 0"),
    ],
)
def test_caption_rejects_invalid_request(lab, options, message):
    with pytest.raises(InputError, match=message):
        lab.caption(lab.gallery[0], **options)


def test_load_rejects_other_model_or_layer():
    with pytest.raises(
        InputError, match=r"made for HuggingFaceTB/SmolVLM-256M-Instruct, not for google/pali"
    ):
        Lab.load(DEFAULT_BUNDLE_DIRECTORY, model="paligemma")
    with pytest.raises(InputError, match="made for layer 10, not layer 8"):
        Lab.load(layer=8)


def test_load_checks_fingerprint(lab):
    assert Lab.load(fingerprint=lab.bundle.fingerprint).bundle.directory == lab.bundle.directory
    with pytest.raises(InputError, match=f"the bundle's is '{lab.bundle.fingerprint}'"):
        Lab.load(fingerprint="0123abcd")


def test_dashboard_opens_without_torch_or_sklearn():
    code = "import sys, steerscope.dashboard.app; steerscope.Lab.load(); print(*sys.modules)"
    modules = set(run_command("-c", code, program=[sys.executable]).stdout.split())
    assert "gradio" in modules and not {"torch", "sklearn"} & modules


def test_dropping_lab_frees_model(tiny_bundle):
    lab = Lab.load(tiny_bundle)
    lab.caption(lab.gallery[0])
    reference = weakref.ref(lab.runner.model)
    gc.disable()  # a reference cycle would keep gigabytes until the next collection
    try:
        del lab
        assert reference() is None
    finally:
        gc.enable()
