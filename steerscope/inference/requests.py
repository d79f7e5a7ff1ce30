"""Validation of a request's arguments, before the model loads or runs, for every interface."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from numbers import Real
from typing import TypeGuard

from steerscope.bundle.neuron_index import NeuronIndex
from steerscope.errors import InputError
from steerscope.steering.edits import Clamp, Edit, Scale, Swap
from steerscope.validation import validate_integer

MAX_EDITS = 256
MAX_PROMPT_CHARACTERS = 1000
MAX_NEW_TOKENS = 512
MAX_WORDS = 64
MAX_STRENGTHS = 32  # in a sweep
MAX_CAUSES = 32  # of a word

Edits = Iterable[Edit] | Edit | None


def validate_edits(edits: Edits, index: NeuronIndex) -> tuple[Edit, ...]:
    """`edits` as they will be applied to the bundle of `index`, with each default strength filled in."""
    edits = tuple(edits) if isinstance(edits, Iterable) else () if edits is None else (edits,)
    if len(edits) > MAX_EDITS:
        raise InputError(f"edits must have at most {MAX_EDITS} items, got {len(edits)}.")
    return tuple(_validate_edit(edit, index) for edit in edits)


def _validate_edit(edit: Edit, index: NeuronIndex) -> Edit:
    match edit:
        case Clamp(neuron, strength):
            if index[neuron].scale <= 0:
                raise InputError(f"neuron {neuron} has no scale to clamp by: it never fired in training.")
            return replace(edit, strength=index[neuron].strength) if strength is None else edit
        case Scale(neuron):
            index.validate_id(neuron)
            return edit
        case Swap(attribute):
            index.bundle.get_attribute(attribute).resolve_swap(edit)
            return edit
    raise InputError(f"Each item of edits must be a Clamp, a Scale or a Swap, got {edit!r}.")


def create_sweep_edits(
    edits: Sequence[Edit], neuron: int, strengths: Iterable[float]
) -> dict[float, list[Edit]]:
    """For each of `strengths`, `edits` with the clamps on `neuron`, or a new one, set to it."""
    values = list(islice(strengths, MAX_STRENGTHS + 1)) if isinstance(strengths, Iterable) else []
    if not 1 <= len(values) <= MAX_STRENGTHS or None in values:
        raise InputError(f"strengths must be a list of 1 to {MAX_STRENGTHS} numbers, got {strengths!r:.80}.")

    def is_swept(edit: Edit) -> TypeGuard[Clamp]:
        return isinstance(edit, Clamp) and edit.neuron == neuron

    edits = edits if any(map(is_swept, edits)) else [*edits, Clamp(neuron)]
    return {value: [replace(it, strength=value) if is_swept(it) else it for it in edits] for value in values}


def validate_prompt(prompt: str) -> str:
    if not isinstance(prompt, str) or not prompt.strip():
        raise InputError(f"prompt must be a question or an instruction, got {prompt!r:.80}.")
    if len(prompt) > MAX_PROMPT_CHARACTERS:
        raise InputError(f"prompt must have at most {MAX_PROMPT_CHARACTERS} characters, got {len(prompt)}.")
    return prompt


def check_max_new_tokens(max_new_tokens: int) -> None:
    validate_integer(max_new_tokens, "max_new_tokens", 1, MAX_NEW_TOKENS)


def check_cause_count(top: int, edits: Sequence[Edit]) -> None:
    """Each cause may add one edit."""
    validate_integer(top, "top", 1, min(MAX_CAUSES, MAX_EDITS - len(edits)))


def check_point(x: float, y: float) -> None:
    if not all(isinstance(value, Real) and 0 <= value <= 1 for value in (x, y)):
        raise InputError(f"x and y must be fractions of the image from 0 to 1, got {x!r} and {y!r}.")


def check_words(words: Sequence[str], answer_prefix: str) -> None:
    is_list = not isinstance(words, str) and 1 <= len(words) <= MAX_WORDS
    if not (is_list and all(isinstance(word, str) and word.strip() for word in words)):
        raise InputError(f"words must be a list of 1 to {MAX_WORDS} non-empty strings, got {words!r:.80}.")
    if (length := len(answer_prefix) + max(map(len, words))) > MAX_PROMPT_CHARACTERS:
        raise InputError(
            f"answer_prefix and a word must have at most {MAX_PROMPT_CHARACTERS} characters, got {length}."
        )
