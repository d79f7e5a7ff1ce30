"""The subject of an image: what an addition must keep, and what a removal is measured on."""

from collections.abc import Sequence

from steerscope.models.generation import generate_captions
from steerscope.models.vlm import VLM, ImageTokens
from steerscope.text import contains_phrase, list_content_words

SUBJECT_PROMPT = "What is the main subject of this image? Answer with one noun."
MAX_NEW_TOKENS = 8


def find_subjects(model: VLM, tokens: ImageTokens, captions: Sequence[str]) -> list[str | None]:
    """For each image, the model's one-noun answer, or None if its caption lacks that word."""
    answers = generate_captions(model, tokens, model.question_prefix + SUBJECT_PROMPT, MAX_NEW_TOKENS)
    return [
        next((word for word in reversed(list_content_words(answer)) if contains_phrase(caption, word)), None)
        for answer, caption in zip(answers, captions, strict=True)
    ]
