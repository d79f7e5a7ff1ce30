"""The words that may name a neuron, with their synonyms and categories."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from steerscope.errors import InputError
from steerscope.text import get_phrase_key

DEFAULT_VOCABULARY_PATH = Path(__file__).with_name("vocabulary.txt")
MAX_WORDS = 20_000


@dataclass(frozen=True, eq=False)
class Vocabulary:
    synonyms: Mapping[str, list[str]]  # for every word, in the order of the arrays that are indexed by word
    members: Mapping[str, list[str]]  # for every category, its direct members

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Each line is "category: word, word/synonym", with or without its category. "#" starts a comment."""
        synonyms: dict[str, list[str]] = {}
        members: dict[str, list[str]] = {}

        def add_word(entry: str) -> str:
            word, *others = (" ".join(form.split()) for form in entry.split("/"))
            if not all(map(get_phrase_key, [word, *others])):
                raise InputError(f"Each word of a vocabulary must contain a letter, got {entry!r:.80}.")
            synonyms.setdefault(word, []).extend(others)
            return word

        for line in re.sub(r"#.*", "", text.lower()).splitlines():
            category, _, entries = line.rpartition(":")
            words = [add_word(entry) for entry in re.split(r"[,;\t]", entries) if entry.strip()]
            if category.strip():
                members.setdefault(add_word(category), []).extend(words)
        if not 1 <= len(synonyms) <= MAX_WORDS:
            raise InputError(f"A vocabulary must have 1 to {MAX_WORDS} words, got {len(synonyms)}.")
        return cls(synonyms, members)

    @cached_property
    def words(self) -> list[str]:
        return list(self.synonyms)

    @cached_property
    def indices(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def words_by_form(self) -> dict[str, str]:
        """By each word and each synonym. A word takes precedence over another's synonym."""
        synonyms = {form: word for word, forms in self.synonyms.items() for form in forms}
        return synonyms | {word: word for word in self.words}

    def find_word(self, phrase: str) -> str | None:
        """The word of which `phrase` is a form or a synonym. An exact spelling takes precedence."""
        if word := self.words_by_form.get(phrase.lower().strip()):
            return word
        key = get_phrase_key(phrase)
        # Inflecting every form would take 0.1 s, and a plural keeps its first letter.
        forms = (form for form in reversed(self.words_by_form) if form[0] == key[:1])
        return next((self.words_by_form[form] for form in forms if get_phrase_key(form) == key), None)

    def list_descendants(self, word: str) -> list[str]:
        """`word`, its members, and theirs."""
        descendants = [word]
        for category in descendants:
            descendants += [member for member in self.members.get(category, []) if member not in descendants]
        return descendants

    def list_forms(self, phrase: str) -> list[str]:
        """Every phrase that denotes `phrase`: itself, its synonyms, its descendants and theirs."""
        words = self.list_descendants(word) if (word := self.find_word(phrase)) else []
        return list(dict.fromkeys([phrase, *(form for it in words for form in (it, *self.synonyms[it]))]))


def load_default_vocabulary() -> Vocabulary:
    return Vocabulary.from_text(DEFAULT_VOCABULARY_PATH.read_text(encoding="utf-8"))
