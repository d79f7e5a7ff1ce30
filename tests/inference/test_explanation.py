"""Explanations of a word, against measured word probabilities."""

import math

import numpy as np
import pytest

from steerscope import Clamp, InputError, Lab, Swap

POOL_NEURON = 962


@pytest.fixture(scope="module")
def tiny_lab(tiny_bundle):
    return Lab.load(tiny_bundle)


def test_explain_matches_word_probabilities(tiny_lab):
    image = tiny_lab.gallery[4]
    edits = [Swap("size", "large", 4), *(Clamp(neuron.id, 0.5) for neuron in tiny_lab.neurons(image, 8))]
    explanation = tiny_lab.explain(image, 1, edits, top=32)

    def compute_log_odds(variant):
        word, prefix = explanation.word, explanation.prefix
        probability = tiny_lab.preference(image, variant, tiny_lab.prompt, [word], prefix)[word]
        return math.log(probability / (1 - probability))

    def compute_effect(variant):
        return compute_log_odds(variant) - compute_log_odds(edits)

    assert f"{explanation.prefix} {explanation.word}" in tiny_lab.caption(image, edits)
    effects = {edit: compute_effect([other for other in edits if other != edit]) for edit in edits}
    necessary_edits = [cause.edit for cause in explanation.causes if cause.necessary]
    for edit in necessary_edits:
        caption = tiny_lab.caption(image, [other for other in edits if other != edit])
        assert explanation.word not in caption.split()
    expected = {edit: effect for edit, effect in effects.items() if effect < -0.01 or edit in necessary_edits}
    measured = {cause.edit: cause.measured for cause in explanation.causes if cause.edit}
    assert expected and measured == pytest.approx(expected, abs=1e-3)
    neuron_causes = [cause for cause in explanation.causes if not cause.edit]
    for cause in neuron_causes:
        assert cause.measured == pytest.approx(compute_effect([*edits, Clamp(cause.id, 0)]), abs=1e-3)
    sort_keys = [(not cause.necessary, cause.measured) for cause in explanation.causes]
    assert sort_keys == sorted(sort_keys)

    clamped_causes = [cause for cause in neuron_causes if Clamp(cause.id, 0.5) in edits]
    slopes = [
        (compute_effect([*edits, Clamp(cause.id, 0.505)]) - compute_effect([*edits, Clamp(cause.id, 0.495)]))
        / 0.01
        for cause in clamped_causes
    ]
    assert clamped_causes and [cause.predicted for cause in clamped_causes] == pytest.approx(
        -0.5 * np.array(slopes), rel=0.03
    )
    remaining_edits = [edit for edit in edits if edit not in expected]
    assert explanation.edits_without == [*remaining_edits, *(Clamp(cause.id, 0) for cause in neuron_causes)]
    assert explanation.caption_without == tiny_lab.caption(image, explanation.edits_without)


def test_explain_ranks_causal_swap_first(lab, get_gallery_path):
    swap = Swap("color", "blue", basis="aligned")
    explanation = lab.explain(
        get_gallery_path("render-duck-orange-4"), "blue", [swap], "What color is it?", top=2
    )
    assert (explanation.causes[0].edit, explanation.causes[0].id) == (swap, None)
    assert "blue" not in explanation.caption_without.lower()


def test_explain_ranks_necessary_clamp_first_when_prefix_implies_word(lab, get_gallery_path):
    image, clamp = get_gallery_path("drum-and-wine"), Clamp(POOL_NEURON)
    explanation = lab.explain(image, "pool", [clamp], top=2)
    first, second = explanation.causes
    assert explanation.prefix.endswith("swimming") and first.measured > 0 > second.measured
    assert first.edit and first.id == clamp.neuron and first.necessary
    assert "pool" not in explanation.caption_without


def test_explain_rejects_word_index_out_of_range(tiny_lab):
    with pytest.raises(InputError, match="no word 999"):
        tiny_lab.explain(tiny_lab.gallery[0], 999)


def test_versus_explains_log_odds_between_absent_words(random_lab, paths):
    image, caption = paths[0], random_lab.caption(paths[0], max_new_tokens=5)
    word, versus = [it for it in ("small", "large", "red", "blue") if it not in caption][:2]
    explanation = random_lab.explain(image, word, max_new_tokens=5, versus=versus)

    def get_probabilities(edits, prefix=explanation.prefix):
        return list(random_lab.preference(image, edits, random_lab.prompt, [word, versus], prefix).values())

    def compute_log_odds(edits):
        return math.log(np.divide(*get_probabilities(edits)))

    prefixes = [" ".join(caption.split()[:count]) for count in range(6)]
    assert explanation.prefix == max(prefixes, key=lambda prefix: sum(get_probabilities([], prefix)))
    assert explanation.causes and explanation.log_odds == pytest.approx(compute_log_odds([]), abs=1e-3)
    for cause in explanation.causes:
        expected = compute_log_odds([Clamp(cause.id, 0)]) - explanation.log_odds
        assert cause.measured == pytest.approx(expected, abs=1e-3)
    assert random_lab.explain(image, word, versus=versus, answer_prefix="the").prefix == "the"
    with pytest.raises(InputError, match="versus must differ"):
        random_lab.explain(image, word, versus=word.upper())
