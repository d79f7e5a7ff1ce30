"""The causes of a caption's word: the active edits, and the image's own neurons."""

import math
import re
from collections.abc import Sequence
from heapq import nlargest

import numpy as np

from steerscope.bundle.neuron_index import select_top_indices
from steerscope.errors import InputError
from steerscope.images import ImageLike
from steerscope.inference.cached_runner import CachedRunner, ImageOutput
from steerscope.inference.requests import MAX_CAUSES
from steerscope.models.requests import Question
from steerscope.results import Cause, Explanation
from steerscope.steering.edits import Clamp, Edit, Swap
from steerscope.text import contains_phrase, find_word, split_words

MIN_EDIT_EFFECT = 0.01  # in log-odds; a smaller decrease does not make an edit a cause
MAX_RECAPTIONED_EDITS = 8  # each costs one caption


def explain_word(
    runner: CachedRunner,
    image: ImageLike,
    word: str | int,
    edits: tuple[Edit, ...],
    prompt: str,
    top: int,
    max_new_tokens: int,
    versus: str | None = None,
    answer_prefix: str | None = None,
) -> Explanation:
    """Measure each candidate cause by running the model without it, and rank by that measurement.

    The gradient only selects the candidate neurons. It cannot rank an edit: a strong one saturates the
    model, so its gradient is small, or has the wrong sign, exactly when it is the cause.

    The log-odds depend on the preceding words, which an edit may have caused too: after "swimming", "pool" is
    likely without the edit. So an edit whose removal takes the word out of the caption ranks first.
    """
    encoded, index = runner.encode_image(image), runner.index
    from steerscope.steering.attribution import compute_attributions  # imports torch

    def generate_captions(*variants: Sequence[Edit]) -> list[str]:
        outputs = [runner.run_edits(encoded, variant) for variant in variants]
        return runner.generate_captions(outputs, prompt, max_new_tokens)

    def compute_log_odds(*variants: Sequence[Edit]) -> list[float]:
        return runner.compute_log_odds([runner.run_edits(encoded, variant) for variant in variants], question)

    (caption,) = generate_captions(edits)
    question = _create_question(
        runner, runner.run_edits(encoded, edits), caption, word, versus, prompt, answer_prefix
    )
    matched_word = question.words[0]
    attributions = compute_attributions(runner.uncached, encoded, edits, question)
    norms = attributions.group_norms
    groups = nlargest(MAX_CAUSES, filter(norms.get, norms), key=norms.__getitem__)
    neuron_candidates = select_top_indices(-attributions.neurons * index.clampable_mask, top)
    edit_removals = [tuple(edit for edit in edits if edit not in group) for group in groups]
    necessary_groups = []
    if edit_removals and contains_phrase(caption, matched_word):  # false for a number or a symbol
        captions = zip(groups, generate_captions(*edit_removals[:MAX_RECAPTIONED_EDITS]), strict=False)
        necessary_groups = [group for group, text in captions if not contains_phrase(text, matched_word)]
    baseline, *ablated = compute_log_odds(
        edits,
        *edit_removals,
        *((*edits, Clamp(neuron, 0)) for neuron in neuron_candidates),
    )
    effects = iter(log_odds - baseline for log_odds in ablated)

    causes = []
    for group, effect in zip(groups, effects, strict=False):
        if (necessary := group in necessary_groups) or effect < -MIN_EDIT_EFFECT:
            edit, members = group[0], list(group) if len(group) > 1 else []
            neuron = None if members or isinstance(edit, Swap) else edit.neuron
            name = None if neuron is None else index[neuron].name
            causes.append(Cause(neuron, name, attributions.groups[group], effect, edit, necessary, members))
    clamped = {cause.id for cause in causes}
    for neuron, effect in zip(neuron_candidates, effects, strict=True):
        if neuron not in clamped:
            causes.append(Cause(neuron, index[neuron].name, float(attributions.neurons[neuron]), effect))
    causes = sorted(causes, key=lambda cause: (not cause.necessary, cause.measured))[:top]

    edits_without = _remove_causes(edits, causes)
    (log_odds_without,) = compute_log_odds(edits_without)
    return Explanation(
        word=matched_word,
        prefix=question.prefix,
        probability=_compute_probability(baseline),
        causes=causes,
        probability_without=_compute_probability(log_odds_without),
        caption_without=generate_captions(edits_without)[0],
        edits_without=edits_without,
        log_odds=baseline,
        versus=versus,
    )


def _create_question(
    runner: CachedRunner,
    output: ImageOutput,
    caption: str,
    word: str | int,
    versus: str | None,
    prompt: str,
    prefix: str | None,
) -> Question:
    """Without `prefix`, the words are scored where the caption has one, or else where they are likeliest."""
    if not isinstance(word, str) or (versus is None and prefix is None):
        caption_prefix, word = find_word(caption, word)
        prefix = caption_prefix if prefix is None else prefix
    words = (word,) if versus is None else (word, versus)
    if len({it.strip().lower() for it in words}) < len(words):
        raise InputError(f"versus must differ from word, got {versus!r:.80} for both.")
    if prefix is None:
        prefixes = [
            find_word(caption, it)[0] for it in words if split_words(it) and contains_phrase(caption, it)
        ]
        prefix = (
            min(prefixes, key=len)
            if prefixes
            else _find_likeliest_prefix(runner, output, caption, prompt, words)
        )
    return Question(prompt, words, prefix)


def _find_likeliest_prefix(
    runner: CachedRunner, output: ImageOutput, caption: str, prompt: str, words: tuple[str, ...]
) -> str:
    from steerscope.models.scoring import compute_word_log_probs

    prefixes = ["", *(caption[: match.end()] for match in re.finditer(r"\S+", caption))]
    scores = compute_word_log_probs(
        runner.model, output.tokens, [Question(prompt, words, it) for it in prefixes]
    )
    return prefixes[int(np.argmax([float(score.logsumexp(1)) for score in scores]))]


def _remove_causes(edits: Sequence[Edit], causes: Sequence[Cause]) -> list[Edit]:
    removed = [edit for cause in causes for edit in (cause.edit, *cause.group)]
    ablations = [Clamp(cause.id, 0) for cause in causes if cause.edit is None and cause.id is not None]
    return [*(edit for edit in edits if edit not in removed), *ablations]


def _compute_probability(log_odds: float) -> float:
    return math.exp(-np.logaddexp(0, -log_odds))
