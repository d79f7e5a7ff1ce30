"""Word matching that ignores case and plurals."""

import re
from functools import cache, lru_cache
from numbers import Integral

from inflection import pluralize, singularize

from steerscope.errors import ImageError

# Words that describe the framing of a picture, and not its content.
FRAMING_WORDS = """image picture photo photograph shot shown shows view scene foreground background center
middle left right near close object group pair set piece collection variety type kind large small big tall
likely possibly presumably seemingly specifically appears features displays depicts captures surface backdrop
long high number way use portion section focal point focus"""


def split_words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text.lower())


def list_content_words(text: str) -> list[str]:
    stop_words = _load_stop_words()
    return [it for it in split_words(text) if len(it) > 2 and not {it, it.removesuffix("s")} & stop_words]


@cache
def _load_stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # slow to import

    return frozenset((ENGLISH_STOP_WORDS - {"fire", "bill"}) | set(FRAMING_WORDS.split()))


@lru_cache(maxsize=2**14)
def singularize_word(word: str) -> str:
    """A key that is equal for `word` and its plural. It need not be a word itself."""
    word = re.sub(r"(?<=\w{3}ia)s$", "", word.lower())  # the library treats "tibias" like "bias"
    # `singularize` alone maps "waves" to "wafe". The round trip maps "wave" there too.
    return singularize(pluralize(singularize(word)))


def get_word_keys(text: str) -> set[str]:
    return set(map(singularize_word, split_words(text)))


@lru_cache(maxsize=2**12)
def get_phrase_key(phrase: str) -> str:
    return " ".join(map(singularize_word, split_words(phrase)))


def contains_phrase(caption: str, phrase: str) -> bool:
    """Whether the words of `phrase` occur consecutively in `caption`."""
    return f" {get_phrase_key(phrase)} " in f" {get_phrase_key(caption)} "


def find_word(caption: str, word: str | int) -> tuple[str, str]:
    """The text before `word` in `caption`, and its spelling there.

    `word` may be a phrase. An integer is a word's index from 0.
    """
    matches = list(re.finditer(r"\S+", caption))
    length = 1 if isinstance(word, Integral) else max(1, len(str(word).split()))
    for index, (first, last) in enumerate(zip(matches, matches[length - 1 :], strict=False)):
        candidate = re.sub(r"(?<=\w)\W+$", "", caption[first.start() : last.end()])
        if (
            index == word
            if isinstance(word, Integral)
            else split_words(str(word)) and contains_phrase(candidate, str(word))
        ):
            return caption[: first.start()].strip(), candidate
    raise ImageError(f"There is no word {word!r} in the caption: {caption}")


def is_fluent(caption: str) -> bool:
    """False for the degenerate output of too strong an edit: a fragment, or an immediate repetition."""
    words = split_words(caption)
    return len(words) >= 3 and not re.search(r"\b((?:\w+ )+)\1", " ".join([*words, ""]))
