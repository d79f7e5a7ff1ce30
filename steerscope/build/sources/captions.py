"""Which column of a row is its image's caption."""

import re
from collections.abc import Mapping
from typing import Any

from steerscope.encoding import decode_text, normalize_text

SIDECAR_COLUMN = "txt"  # WebDataset's name for the text file beside an image
# In order of preference.
CAPTION_COLUMNS = ("caption", "captions", "text", "sentences", "description", SIDECAR_COLUMN)
QUESTION_COLUMNS = ("question", "query", "instruction", "problem", "prompt")
ANSWER_COLUMNS = ("answer", "answers", "response")
CAPTION_REQUEST_PATTERN = re.compile(r"[^?]*\bcaption\b[^?]*", re.IGNORECASE)


def find_caption(row: Mapping[str, Any], column: str | None) -> tuple[str, str] | None:
    """The column and the text of the caption in `row`. `column` overrides the choice."""
    for name in [column] if column else [*CAPTION_COLUMNS, *_list_conditional_columns(row)]:
        if text := _extract_text(row.get(name)):
            return name, text
    return None


def _list_conditional_columns(row: Mapping[str, Any]) -> list[str]:
    """A prompt that generated the image describes it. A question and its answer do not."""
    if not any(name in row for name in ANSWER_COLUMNS):
        return ["prompt"]
    # COCO's captions are in "answer", under a question that asks for a caption.
    questions = (_extract_text(row[name]) for name in QUESTION_COLUMNS if name in row)
    return ["answer"] if all(map(CAPTION_REQUEST_PATTERN.fullmatch, questions)) else []


def _extract_text(value: object) -> str:
    """The text of a cell, or the first of its several."""
    match value:
        case bytes():
            return _extract_text(decode_text(value))
        case str():
            return normalize_text(value)
        case int() | float() if value == value:  # a data frame stores a missing value as NaN
            return str(value)
        case list():
            return next(filter(None, map(_extract_text, value)), "")
        case dict():
            return _extract_text([value.get(key) for key in ("raw", *CAPTION_COLUMNS)])
    return ""
