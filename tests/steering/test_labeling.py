"""The vocabulary, word presence, name scores, the concept probe and the strength search."""

import numpy as np
import pytest
from scipy.stats import pearsonr

from steerscope import InputError
from steerscope.bundle.names import interleave_labels
from steerscope.steering.labeling import strength_search
from steerscope.steering.labeling.metrics import sample_pairs
from steerscope.steering.labeling.presence import compute_margins
from steerscope.steering.labeling.probe_fitting import fit_concept_probe
from steerscope.steering.labeling.samples import CaptionedImage, is_inserted
from steerscope.steering.labeling.vocabulary import Vocabulary, load_default_vocabulary
from steerscope.steering.labeling.word_neurons import LabeledImages, WordNeurons


def test_vocabulary_resolves_synonyms_plurals_and_categories():
    vocabulary = Vocabulary.from_text(
        "# a comment\r\nAnimal: dog/hound, cat,\r\n\r\ndog: puppy/pup\r\nglass; glasses"
    )
    phrases = ["Hounds", "puppies", "glasses", "glass", "do"]
    assert list(map(vocabulary.find_word, phrases)) == ["dog", "puppy", "glasses", "glass", None]
    assert vocabulary.list_forms("dogs") == ["dogs", "dog", "hound", "puppy", "pup"]
    assert vocabulary.list_descendants("animal") == ["animal", "dog", "cat", "puppy"]
    assert Vocabulary.from_text("a: b\nb: a").list_descendants("a") == ["a", "b"]


@pytest.mark.parametrize("text", ["", "# only a comment", "dog, 12"])
def test_vocabulary_rejects_missing_words(text):
    with pytest.raises(InputError, match="vocabulary must"):
        Vocabulary.from_text(text)


def test_default_vocabulary_gives_each_form_one_word():
    vocabulary = load_default_vocabulary()
    forms = [form for word, synonyms in vocabulary.synonyms.items() for form in (word, *synonyms)]
    assert len(forms) == len(set(forms))


def test_presence_ignores_a_text_near_every_image_and_includes_categories():
    vocabulary = Vocabulary.from_text(
        "animal: dog\n" + ", ".join(f"word {chr(97 + i)}{chr(97 + j)}" for i in range(6) for j in range(10))
    )
    dog, animal, common = (vocabulary.indices[word] for word in ("dog", "animal", "word aa"))
    similarities = np.random.default_rng(0).normal(0, 0.01, (50, len(vocabulary.words)))
    similarities[:, common] += 1
    similarities[0, dog] += 0.2
    assert np.flatnonzero(compute_margins(similarities, vocabulary)[0] > 0).tolist() == [dog, animal]


def create_images(seed, count=400):
    """Neuron 0 follows word 0, neuron 1 the too common word 1, and neuron 2 word 2, which two images have."""
    rng = np.random.default_rng(seed)
    presence = rng.random((count, 4)) < [0.1, 0.5, 0, 0.1]
    presence[:2, 2] = True
    activations = rng.random((count, 6))
    activations[:, :3] += 9 * presence[:, :3]
    activations[:, 5] = 1
    return LabeledImages(activations, presence)


@pytest.mark.parametrize("seed", range(3))
def test_name_is_scored_on_images_that_did_not_choose_it(seed):
    selection, scoring = create_images(seed), create_images(seed + 10)
    selection.activations[:, 3] += 9 * selection.presence[:, 3]  # on these images alone
    table = WordNeurons.from_images(selection, scoring)
    assert table.list_names() == {0: 0} and table.best_words[3] == 3
    expected = pearsonr(scoring.activations[:, 0], scoring.presence[:, 0]).statistic
    assert table.best_word_scores[0] == pytest.approx(expected, abs=1e-5)
    assert table.neurons[1, 0] == 1 and table.correlations[1, 0] > 0.9  # no name, but a search finds it


def test_concept_probe_is_calibrated_on_new_images():
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(8, 5)) / 8**0.5

    def sample_images(count):
        pooled = rng.normal(size=(count, 8))
        return 50 + 3 * pooled, pooled @ weights + rng.logistic(0, 0.3, (count, 5)) - 1

    tiles, tile_margins = sample_images(300)
    probe, report = fit_concept_probe(*sample_images(1000), tiles + 20, tile_margins)
    pooled, margins = sample_images(5000)
    expected = 1 / (1 + np.exp(-((pooled - 50) / 3 @ weights - 1) / 0.3))
    assert (
        np.abs(probe.compute_probabilities(pooled) - expected).mean() < 0.02 and report["median_auroc"] > 0.9
    )
    _, shuffled_report = fit_concept_probe(
        pooled[:300], margins[300:600], tiles, rng.permutation(tile_margins)
    )
    assert shuffled_report["median_auroc"] == pytest.approx(0.5, abs=0.1)
    assert fit_concept_probe(pooled[:20], margins[:20], tiles, tile_margins) == (None, None)


def test_interleave_labels_lists_each_label_before_repeats():
    assert interleave_labels({5: "a", 4: "a", 3: "b", 2: "a", 1: "b"}) == [5, 3, 4, 1, 2]


def test_sample_pairs_skips_present_words_and_extends():
    words, captions = ["cat", "boat"], ["A dog on a lawn.", "Two cats."]
    pairs = sample_pairs(words, captions, 10)
    assert sorted(pairs) == [(0, 0), (1, 0), (1, 1)] and sample_pairs(words, captions, 2) == pairs[:2]


@pytest.mark.slow
def test_strength_search_finds_first_insertion(lab, get_gallery_path, tmp_path, monkeypatch):
    monkeypatch.setattr(strength_search, "STRENGTH_GRID", grid := (0.25, 1.5))
    monkeypatch.setattr(strength_search, "REQUIRED_SUCCESS_COUNT", 2)
    image, neuron, runner = get_gallery_path("colosseum"), lab.search("bridge")[0].id, lab.runner.uncached
    generate_captions = runner.generate_captions  # in fp32, like the sweep that gives the expected strength
    monkeypatch.setattr(runner, "generate_captions", lambda images, use_bf16: generate_captions(images))
    captions = lab.sweep(image, neuron, grid)
    expected = next(strength for strength, caption in captions.items() if is_inserted(caption, "bridge"))
    np.save(shard := tmp_path / "shard.npy", lab.runner.encode_image(image).activations.cpu())
    labels, images = {neuron: "bridge", neuron + 1: "xylophone"}, [CaptionedImage(shard, "A ruin.")]
    assert strength_search.find_min_strengths(runner, labels, images) == {neuron: expected}
