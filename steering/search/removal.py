"""Removes a thing: reverses the neurons that raise its word most, as little as suffices."""

from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np

from steerscope.models.generation import generate_captions
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS, Question
from steerscope.steering.attribution import compute_attributions
from steerscope.steering.edits import Scale
from steerscope.steering.runner import EncodedImage, ModelRunner
from steerscope.steering.search.goal import Goal, SearchStep
from steerscope.text import contains_phrase, find_word, is_fluent, list_content_words

# (neuron count, factor), roughly by the norm of the edit. Switching a neuron off seldom suffices.
SETTINGS = (
    *((4, -1), (8, -1), (32, 0), (16, -1)),
    *((4, -3), (8, -2), (64, 0), (32, -1)),
    *((8, -3), (16, -2), (16, -3), (32, -3)),
)
BATCH_SIZE = 4
SUFFICIENT_KEPT_FRACTION = 0.5


def search_removal(
    runner: ModelRunner, image: EncodedImage, goal: Goal, forms: Sequence[str]
) -> Iterator[SearchStep]:
    """Find the caption without any of `forms`, of which `goal.word` is one, that keeps the most words."""
    prefix, word = find_word(goal.caption, goal.word)
    effects = compute_attributions(runner, image, goal.edits, Question(goal.prompt, (word,), prefix)).neurons
    neurons = [int(neuron) for neuron in np.argsort(effects) if effects[neuron] < 0]
    variants = [[Scale(neuron, factor) for neuron in neurons[:count]] for count, factor in SETTINGS]
    best, best_fraction = SearchStep(1), -1.0
    for index, batch in enumerate(batched(variants, BATCH_SIZE)):
        yield SearchStep(index * BATCH_SIZE / len(variants))
        tokens = runner.compute_tokens(runner.apply_edits(image, [*goal.edits, *edits]) for edits in batch)
        captions = generate_captions(runner.vlm, tokens, goal.prompt, DEFAULT_MAX_NEW_TOKENS)
        for edits, caption in zip(batch, captions, strict=True):
            fraction = compute_kept_fraction(goal.caption, caption, forms)
            if is_removed(caption, forms) and fraction > best_fraction:
                best, best_fraction = SearchStep(1, edits, caption), fraction
        if best_fraction >= SUFFICIENT_KEPT_FRACTION:
            break
    yield best


def is_removed(caption: str, forms: Sequence[str]) -> bool:
    return is_fluent(caption) and not any(contains_phrase(caption, form) for form in forms)


def compute_kept_fraction(before: str, after: str, forms: Sequence[str]) -> float:
    """Of the content words of `before`, other than those of `forms`, the fraction in `after`; 1 if none."""
    removed = " ".join(form for form in forms if contains_phrase(before, form))
    words = {word for word in list_content_words(before) if not contains_phrase(removed, word)}
    return sum(contains_phrase(after, word) for word in words) / len(words) if words else 1.0
