"""Adding and removing a thing, on the real model."""

import json
import shlex

import pytest
import torch

from steerscope import InputError, Lab, Scale, Swap
from steerscope.cli import main
from steerscope.steering.search import addition
from steerscope.steering.search.goal import Goal
from steerscope.steering.search.removal import compute_kept_fraction, is_removed
from steerscope.text import contains_phrase, find_word


def test_addition_keeps_subject_and_moves_probe(lab, get_gallery_path):
    image = get_gallery_path("owl")
    edits = lab.find_edits(image, add="A bridge")
    caption = lab.caption(image, edits)
    assert contains_phrase(caption, "bridge") and contains_phrase(caption, "owl")
    assert {edit.neuron for edit in edits} <= set(lab.index.list_word_neurons("bridge"))
    assert all(edit.strength > 0 and edit.region == edits[0].region for edit in edits)
    before, after = (lab.probe_concepts(image, variant, top=2000) for variant in (None, edits))
    assert after["bridge"] > 5 * before["bridge"] and "bird" in list(before)[:3]


def test_removal_command_prints_edits_that_reproduce_caption(lab, get_gallery_path, capsys, monkeypatch):
    monkeypatch.setattr(Lab, "load", lambda *_, **__: lab)  # the same bundle, with its model loaded
    image = str(get_gallery_path("owl"))
    main(["find", image, "--remove", "owls"])
    _, option, before, after = capsys.readouterr().out.splitlines()
    assert "owl" in before.lower() and "owl" not in after.lower()
    main(["caption", image, *shlex.split(option), "--json"])
    (result,) = json.loads(capsys.readouterr().out)
    assert after.endswith(result["caption"]) and all(edit["factor"] < 1 for edit in result["edits"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give one of add and remove"),
        ({"add": "dog", "remove": "cat"}, "Give one of add and remove"),
        ({"add": " ?"}, "add must be a word"),
        ({"remove": 3}, "remove must be a word"),
        ({"add": "qwxzv"}, "No neuron matches 'qwxzv'"),
        ({"add": "dog", "edits": [Scale(1, 1)] * 200}, "at most 192 items before a search"),
        ({"remove": "piano"}, "The caption has no 'piano' to remove"),
    ],
)
def test_find_edits_rejects_invalid_goal(lab, get_gallery_path, options, message):
    with pytest.raises(InputError, match=message):
        lab.find_edits(get_gallery_path("owl"), **options)


def test_addition_gradient_matches_finite_differences(tiny_bundle):
    lab = Lab.load(tiny_bundle)
    runner, image, band = lab.runner.uncached, lab.runner.encode_image(lab.gallery[0]), addition.BANDS[0]
    goal = Goal("dog", lab.prompt, (Swap("size", "large", 2),), "")
    fit = addition.AdditionFit(
        runner, image, goal, "cat", [neuron.id for neuron in lab.neurons(lab.gallery[1], 3)]
    )

    def apply_strengths(strengths):
        return runner.apply_edits(image, [*goal.edits, *fit.create_clamps(strengths, band, digits=8)])

    strengths = fit.initial_strengths
    activations = apply_strengths(strengths).requires_grad_()
    gradient = fit.compute_gradient(runner.forward_from_layer(activations[None]).tokens, activations, band)
    losses = [
        [
            fit.compute_loss(runner.compute_tokens([apply_strengths(strengths + sign * step)]))
            for sign in (1, -1)
        ]
        for step in 0.02 * torch.eye(3)
    ]
    expected = torch.tensor([(higher - lower) / 0.04 for higher, lower in losses])
    torch.testing.assert_close(gradient, expected, rtol=0.05, atol=0.02 * float(expected.abs().max()))


def test_removal_counts_other_forms_and_kept_words():
    forms = ["dog", "puppy"]
    assert is_removed("A cat on grass.", forms)
    assert not is_removed("Two puppies on grass.", forms) and not is_removed("cat cat cat cat", forms)
    assert compute_kept_fraction("A brown dog on the green grass.", "A brown cow in grass.", forms) == 2 / 3
    assert find_word("Two tall palm trees, at dusk.", "palm tree") == ("Two tall", "palm trees")
