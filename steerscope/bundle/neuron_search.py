"""From a query to the neurons that match it, without the model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property

from steerscope.bundle.concepts import Concepts
from steerscope.bundle.names import Names
from steerscope.steering.labeling.word_neurons import MIN_SCORE
from steerscope.text import get_phrase_key, get_word_keys, split_words

MAX_PHRASE_WORDS = 3
MAX_QUERY_WORDS = 12
MIN_PREFIX_LENGTH = 2
MAX_SUGGESTIONS = 5
MIN_ADDITION_CORRELATION = 0.1
STEERING_BONUS = 1.0  # ranks a neuron that also put the word into captions above one that only correlates
MEMBER_WEIGHT = 0.5  # a neuron for one member says less about the category
MODIFIER_WEIGHT = 0.5  # in "red car", the last word is the thing


@dataclass(frozen=True)
class Match:
    evidence: float
    reason: str


type Matches = dict[int, Match]  # by neuron id


class WordSearch:
    """Matches by name, and by correlation with a word of the vocabulary."""

    def __init__(self, names: Names, concepts: Concepts) -> None:
        self._names, self._concepts, self._vocabulary = names, concepts, concepts.vocabulary

    def match_query(self, query: str) -> Matches:
        """The matches of each phrase in `query`. An unknown ending may be the prefix of a word."""
        tokens = split_words(query)[:MAX_QUERY_WORDS]
        if matches := self.match_phrase(query):
            return matches
        if tokens and not self._vocabulary.find_word(query) and (matches := self._match_prefix(tokens)):
            return matches
        phrases = list(self._split_phrases(tokens))
        for index, phrase in enumerate(reversed(phrases)):
            for neuron, match in self.match_phrase(phrase).items():
                evidence = match.evidence * (MODIFIER_WEIGHT if index else 1)
                earlier = matches.get(neuron, Match(0, ""))
                reason = "; ".join(filter(None, [earlier.reason, match.reason]))
                matches[neuron] = Match(earlier.evidence + evidence, reason)
        return matches

    def match_phrase(self, phrase: str) -> Matches:
        """The true matches: for `phrase` as a whole, in any number, its synonyms, and its members."""
        if (word := self._vocabulary.find_word(phrase)) is None:
            keys = get_word_keys(phrase)
            names = [name for name in self._neurons_by_name if keys and keys <= get_word_keys(name)]
            edited = [name for name in names if name not in self._vocabulary.indices]
            return {neuron: match for name in edited for neuron, match in self._match_name(name).items()}
        matches = {
            neuron: Match(match.evidence * MEMBER_WEIGHT, f"{match.reason}, a kind of {word}")
            for member in self._vocabulary.list_descendants(word)[1:]
            for neuron, match in self._match_name(member).items()
        }
        return matches | self._match_word(word)

    def list_correlated_neurons(self, phrase: str) -> list[int]:
        """The neurons from which an addition is made: the true matches and the weaker correlates."""
        correlated = []
        if word := self._vocabulary.find_word(phrase):
            table, row = self._concepts.word_neurons, self._vocabulary.indices[word]
            correlated = table.neurons[row][table.correlations[row] >= MIN_ADDITION_CORRELATION].tolist()
        return list(dict.fromkeys([*correlated, *self.match_phrase(phrase)]))

    def suggest_words(self, query: str) -> list[str]:
        """Words that have a match: the categories of `query` and those near in meaning, or in spelling."""
        vocabulary = self._vocabulary
        if word := vocabulary.find_word(query):
            near = [category for category, members in vocabulary.members.items() if word in members]
            near += [vocabulary.words[index] for index in self._concepts.neighbors[vocabulary.indices[word]]]
        else:
            near = get_close_matches(query.lower()[:40], vocabulary.words_by_form, 2 * MAX_SUGGESTIONS, 0.7)
        return [word for word in dict.fromkeys(near) if self.match_phrase(word)][:MAX_SUGGESTIONS]

    def _match_prefix(self, tokens: Sequence[str]) -> Matches:
        prefix, matches = " ".join(tokens), dict[int, Match]()
        forms = {name: name for name in self._neurons_by_name} | self._vocabulary.words_by_form
        for form, word in forms.items() if len(prefix) >= MIN_PREFIX_LENGTH else ():
            if form.startswith(prefix):
                for neuron, match in self._match_word(word).items():
                    if neuron not in matches or match.evidence > matches[neuron].evidence:
                        matches[neuron] = match
        return matches

    def _split_phrases(self, tokens: Sequence[str]) -> Iterator[str]:
        """The vocabulary's phrases in `tokens`, the longest first: "hot dog" is not "dog"."""
        start = 0
        while start < len(tokens):
            phrases = (" ".join(tokens[start : start + length]) for length in range(MAX_PHRASE_WORDS, 0, -1))
            if phrase := next(filter(self._vocabulary.find_word, phrases), ""):
                yield phrase
            start += max(1, len(phrase.split()))

    def _match_word(self, word: str) -> Matches:
        matches = self._match_name(word)
        if (row := self._vocabulary.indices.get(word)) is not None:
            table = self._concepts.word_neurons
            for neuron, correlation in zip(
                table.neurons[row].tolist(), table.correlations[row].tolist(), strict=True
            ):
                if match := matches.get(neuron):
                    matches[neuron] = replace(match, evidence=max(match.evidence, correlation))
                elif correlation >= MIN_SCORE:
                    matches[neuron] = Match(correlation, f"fires on “{word}”, r = {correlation:.2f}")
        for neuron, match in matches.items():
            if get_phrase_key(self._names.get_inserted_word(neuron) or "") == get_phrase_key(word):
                matches[neuron] = Match(match.evidence + STEERING_BONUS, f"{match.reason}, steers")
        return matches

    def _match_name(self, name: str) -> Matches:
        matches = {}
        for neuron in self._neurons_by_name.get(name, []):
            score = self._concepts.get_name_score(neuron, self._names.words[neuron])
            reason = f"named “{name}”" + ("" if score is None else f", r = {score:.2f}")
            # A name without a score is the user's own, and ranks first. `_match_word` ranks the others.
            matches[neuron] = Match(1 + STEERING_BONUS if score is None else score / 2, reason)
        return matches

    @cached_property
    def _neurons_by_name(self) -> dict[str, list[int]]:
        neurons: dict[str, list[int]] = {}
        for neuron, name in self._names.words.items():
            neurons.setdefault(self._vocabulary.find_word(name) or name.lower(), []).append(neuron)
        return neurons
