"""Prepares and runs the search for the edits that add or remove a word."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from steerscope.errors import ImageError, InputError
from steerscope.images import ImageLike
from steerscope.inference.cached_runner import CachedRunner
from steerscope.inference.readouts import probe_concepts
from steerscope.inference.requests import MAX_EDITS
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS
from steerscope.steering.edits import Edit
from steerscope.steering.labeling.word_neurons import NEURONS_PER_WORD
from steerscope.steering.search.goal import Goal, SearchStep
from steerscope.text import contains_phrase, list_content_words, split_words

MAX_WORD_CHARACTERS = 60


def validate_search(add: object, remove: object, edits: Sequence[Edit]) -> str:
    """The one word to add or remove, in lower case and without an article."""
    word = add if remove is None else remove
    if (add is None) == (remove is None):
        raise InputError(f"Give one of add and remove, got add={add!r:.80} and remove={remove!r:.80}.")
    if not (isinstance(word, str) and split_words(word) and len(word) <= MAX_WORD_CHARACTERS):
        name = "add" if remove is None else "remove"
        raise InputError(
            f"{name} must be a word of at most {MAX_WORD_CHARACTERS} characters, got {word!r:.80}."
        )
    if len(edits) > (limit := MAX_EDITS - NEURONS_PER_WORD):
        raise InputError(f"edits must have at most {limit} items before a search, got {len(edits)}.")
    first, *rest = words = word.lower().strip(" .,!?\"'“”").split()
    return " ".join(rest if rest and first in ("a", "an", "the") else words)


def stream_search(
    runner: CachedRunner, image: ImageLike, add: object, remove: object, edits: tuple[Edit, ...], prompt: str
) -> Iterator[SearchStep]:
    search = stream_addition if remove is None else stream_removal
    return search(runner, image, validate_search(add, remove, edits), edits, prompt)


def stream_addition(
    runner: CachedRunner, image: ImageLike, word: str, edits: tuple[Edit, ...], prompt: str
) -> Iterator[SearchStep]:
    """The last step has the edits, or else `ImageError` is raised."""
    neurons = runner.index.list_word_neurons(word)  # before the model loads
    from steerscope.steering.search.addition import search_addition  # imports torch

    goal = _create_goal(runner, image, word, edits, prompt)
    if contains_phrase(goal.caption, word):
        raise ImageError(f"The caption already has '{word}': {goal.caption}")
    subject = _choose_subject(runner, image, goal)
    for step in search_addition(runner.uncached, runner.encode_image(image), goal, subject, neurons):
        yield step
    if not step.edits:
        kept = f" and keeps '{subject}'" if subject else ""
        raise ImageError(f"No edit was found that adds '{word}'{kept}. The last caption was: {step.caption}")


def stream_removal(
    runner: CachedRunner, image: ImageLike, word: str, edits: tuple[Edit, ...], prompt: str
) -> Iterator[SearchStep]:
    """The last step has the edits, or else `ImageError` is raised."""
    from steerscope.steering.search.removal import search_removal  # imports torch

    goal, forms = _create_goal(runner, image, word, edits, prompt), runner.index.list_word_forms(word)
    if (form := next((form for form in forms if contains_phrase(goal.caption, form)), None)) is None:
        raise ImageError(f"The caption has no '{word}' to remove: {goal.caption}")
    for step in search_removal(runner.uncached, runner.encode_image(image), replace(goal, word=form), forms):
        yield step
    if not step.edits:
        raise ImageError(f"No edit was found that removes '{word}' and leaves a fluent caption.")


def _choose_subject(runner: CachedRunner, image: ImageLike, goal: Goal) -> str | None:
    """The model's own answer. If the caption lacks it, the word of the caption that the probe reads most."""
    from steerscope.steering.search.subject import find_subjects  # imports torch

    tokens = runner.run_edits(runner.encode_image(image), goal.edits).tokens
    probed = probe_concepts(runner, image, goal.edits) if runner.bundle.has_concept_probe else ()
    words = chain(
        find_subjects(runner.model, tokens, [goal.caption]), probed, list_content_words(goal.caption)
    )
    return next((word for word in words if word and contains_phrase(goal.caption, word)), None)


def _create_goal(
    runner: CachedRunner, image: ImageLike, word: str, edits: tuple[Edit, ...], prompt: str
) -> Goal:
    output = runner.run_edits(runner.encode_image(image), edits)
    return Goal(word, prompt, edits, runner.generate_captions([output], prompt, DEFAULT_MAX_NEW_TOKENS)[0])
