"""Marking the words in which two captions differ."""

from difflib import SequenceMatcher
from string import punctuation

from steerscope.dashboard.api.serialization import Json

SIDES = ("unedited", "steered")


def mark_changed_words(comparison: Json, is_final: bool) -> Json:
    """Add `words`, a list of (word, is changed), to both readouts of `comparison`, a `Comparison` in JSON."""
    captions = [comparison[side]["caption"].split() for side in SIDES]
    unedited, steered = ([word.strip(punctuation).lower() for word in words] for words in captions)
    blocks = SequenceMatcher(None, unedited, steered, autojunk=False).get_matching_blocks()
    readouts = {}
    for side_index, (side, words) in enumerate(zip(SIDES, captions, strict=True)):
        matched = {block[side_index] + offset for block in blocks for offset in range(block.size)}
        # Until the captions are final, a word after the last match may still be matched.
        end = len(words) if is_final else max(matched, default=0)
        marked_words = [(word, index < end and index not in matched) for index, word in enumerate(words)]
        readouts[side] = {**comparison[side], "words": marked_words}
    return readouts
