"""Search by word: on a small constructed table, and on the shipped bundle."""

from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file

from steerscope import InputError, Lab
from steerscope.bundle.concepts import Concepts
from steerscope.bundle.names import Names
from steerscope.steering.labeling.vocabulary import Vocabulary
from steerscope.steering.labeling.word_neurons import LabeledImages, WordNeurons

WORDS = ["car", "carrot", "dog", "puppy", "hot dog", "red"]  # neuron i follows word i


@pytest.fixture(scope="module")
def search_lab(lab):
    vocabulary = Vocabulary.from_text(
        "car/automobile, carrot, dog, puppy, hot dog, red, poodle\ndog: puppy, poodle"
    )
    rng = np.random.default_rng(0)

    def create_images():
        presence = rng.random((300, 7)) < [*[0.1] * 6, 0]
        activations = np.zeros((300, len(lab.index)))
        activations[:, :7] = presence + rng.normal(0, 0.1, (300, 7))
        return LabeledImages(activations, presence)

    table = WordNeurons.from_images(create_images(), create_images())
    concepts = Concepts(vocabulary, table, np.full((7, 1), 5), None)
    return Lab(
        replace(lab.bundle, names=Names(dict(enumerate(WORDS)) | {9: "My texture"}), concepts=concepts)
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Cars", [0]),
        ("automobiles", [0]),
        ("carr", [1]),
        ("dog", [2, 3]),
        ("puppies", [3]),
        ("hot dogs", [4]),
        ("hot d", [4]),
        ("a photo of a red car", [0, 5]),
        ("texture", [9]),
        ("poodle", []),
        ("xylophone", []),
        ("", []),
    ],
)
def test_search_matches(search_lab, query, expected):
    assert [neuron.id for neuron in search_lab.search(query)] == expected


def test_search_gives_reasons_and_scores(search_lab):
    dog, puppy = search_lab.search("dog")
    assert dog.match == f"named “dog”, r = {dog.name_score:.2f}" and dog.name_score > 0.9
    assert puppy.match.endswith("a kind of dog") and search_lab.index[9].name_score is None


def test_switch_off_takes_only_true_matches(search_lab):
    assert [clamp.neuron for clamp in search_lab.switch_off("car")] == [0]
    for word in ("carr", "red car"):
        with pytest.raises(InputError, match="No neuron matches"):
            search_lab.switch_off(word)


def test_suggestions_are_near_in_meaning_or_spelling(search_lab):
    assert (
        search_lab.suggest_words("poodle") == ["dog", "red"]
        and search_lab.suggest_words("carot")[0] == "carrot"
    )
    with pytest.raises(InputError, match="the nearest words are dog, red"):
        search_lab.find_edits("never opened.jpg", add="poodle")


def test_concepts_round_trip_and_reject_another_sae(lab, tmp_path):
    lab.bundle.concepts.save(path := tmp_path / "concepts.safetensors")
    stored = load_file(lab.bundle.directory / path.name)
    assert all(np.array_equal(stored[name], array) for name, array in load_file(path).items())
    assert Concepts.load(path, len(lab.index)).vocabulary.words == lab.bundle.concepts.vocabulary.words
    with pytest.raises(ValueError, match="does not fit"):
        Concepts.load(path, len(lab.index) - 1)


@pytest.mark.parametrize("word", ["person", "food", "text", "puppy", "bridge", "eleph"])
def test_shipped_bundle_finds_everyday_words(lab, word):
    assert lab.search(word)


def test_shipped_names_have_held_out_scores(lab):
    assert min(neuron.name_score for neuron in lab.named_neurons()) >= 0.3
