"""Search and ranking of a bundle's neurons, without the model."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

from steerscope.bundle.bundle import Bundle
from steerscope.bundle.gallery import GalleryImage, validate_gallery_index
from steerscope.bundle.neuron_search import Match, Matches, WordSearch
from steerscope.errors import InputError
from steerscope.results import Neuron
from steerscope.sae.ranking import compute_third_largest
from steerscope.steering.edits import DEFAULT_STRENGTH, Clamp, Swap
from steerscope.steering.labeling.word_neurons import NEURONS_PER_WORD
from steerscope.text import get_word_keys
from steerscope.validation import validate_integer

NeuronValues = Float[np.ndarray, " neuron"]

MAX_FREQUENCY = 0.1  # a neuron active on a larger fraction of all patches would rank high for most images
MIN_MATCHING_IMAGES = 2  # one image does not identify which of its neurons corresponds to a word
MAX_ABLATED_NEURONS = 32  # per word
TOP_IMAGE_COUNT = 4
SORT_ORDERS = ("selective", "frequent", "steerable")


class NeuronIndex:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.clampable_mask = bundle, bundle.scale > 0
        self._names, self._activations = bundle.names, bundle.embedding.activations
        # In a dense SAE every neuron is frequent, so an excluded neuron must also be far above the mean.
        self._informative_mask = bundle.frequency < max(MAX_FREQUENCY, 5 * bundle.frequency.mean())
        self._word_search = WordSearch(bundle.names, bundle.concepts) if bundle.concepts else None

    def __len__(self) -> int:
        return len(self.bundle.scale)

    def __getitem__(self, neuron: int) -> Neuron:
        return self._create_neuron(neuron, self._max_activations[self.validate_id(neuron)])

    def validate_id(self, neuron: int) -> int:
        return validate_integer(neuron, "neuron", 0, len(self) - 1)

    def get_gallery_activations(self, neuron: int) -> Float[np.ndarray, " image"]:
        return self._activations[:, self.validate_id(neuron)].astype(np.float32)

    def list_top_images(self, neuron: int) -> list[GalleryImage]:
        indices = select_top_indices(self.get_gallery_activations(neuron), TOP_IMAGE_COUNT)
        return [self.bundle.gallery[index] for index in indices]

    def get_top_neurons(self, activations: NeuronValues, top: int) -> list[Neuron]:
        """The `top` neurons by `activations`, without those that are active on most images."""
        return [
            self._create_neuron(neuron, activations[neuron])
            for neuron in select_top_indices(activations * self._informative_mask, top)
        ]

    def list_named_neurons(self) -> list[Neuron]:
        return sorted(map(self.__getitem__, self._names.words), key=lambda neuron: -neuron.activation)

    def search_neurons(self, query: str, top: int) -> list[Neuron]:
        """The neuron whose id is `query`, or the `top` matches of its words by descending evidence."""
        query = query.strip().removeprefix("#")
        if re.fullmatch(r"-?\d{1,18}", query):
            return [replace(self[int(query)], match="its id")]
        matches = self._word_search.match_query(query) if self._word_search else self._match_captions(query)
        return [
            replace(self[id_], match=matches[id_].reason)
            for id_ in _rank_matches(matches)[: validate_top(top)]
        ]

    def suggest_words(self, query: str) -> list[str]:
        return self._word_search.suggest_words(query) if self._word_search else []

    def list_word_neurons(self, word: str) -> list[int]:
        """The clampable neurons that correlate with `word`, from which it can be added to an image."""
        search = self._word_search
        neurons = (
            search.list_correlated_neurons(word) if search else _rank_matches(self._match_captions(word))
        )
        return self._select_clampable(word, neurons, NEURONS_PER_WORD)

    def list_word_forms(self, word: str) -> list[str]:
        """The phrases that denote `word` in a caption."""
        return self.bundle.concepts.vocabulary.list_forms(word) if self.bundle.concepts else [word]

    def find_contrastive_neurons(self, images: Iterable[int], top: int) -> list[tuple[Neuron, float]]:
        """Each with its mean activation on the gallery indices `images`, minus that on the other images."""
        image_mask = np.zeros(len(self.bundle.gallery), bool)
        image_mask[[validate_gallery_index(index, self.bundle.gallery) for index in images]] = True
        validate_integer(image_mask.sum(), "The number of distinct images", 1, len(image_mask) - 1)
        return self._select_with_scores(self._compute_contrast(image_mask), top)

    def rank_neurons(self, by: str, neurons: Sequence[int]) -> list[int]:
        """The ids `neurons` in descending order `by` one of `SORT_ORDERS`."""
        if by not in SORT_ORDERS:
            raise InputError(f"by must be one of {', '.join(SORT_ORDERS)}, got {by!r}.")
        scores = (self.bundle.frequency if by == "frequent" else self.selectivity).tolist()
        strengths = self._names.strengths if by == "steerable" else {}  # only those that steered have one
        return sorted(neurons, key=lambda neuron: (strengths.get(neuron, np.inf), -scores[neuron], neuron))

    def list_ranked_neurons(self, by: str, top: int) -> list[Neuron]:
        return [self[neuron] for neuron in self.rank_neurons(by, range(len(self)))[: validate_top(top)]]

    def find_subspace_neurons(
        self, attribute: str, rank: int | None, basis: str, top: int
    ) -> list[tuple[Neuron, float]]:
        """Each with the fraction of its decoder row that lies in the subspace of that `Swap`."""
        stored_attribute = self.bundle.get_attribute(attribute)
        target = next(iter(stored_attribute.bases.get(basis, stored_attribute.bases["pca"]).targets))
        directions, _ = stored_attribute.resolve_swap(Swap(attribute, target, rank, basis))
        return self._select_with_scores(self.bundle.sae.compute_subspace_overlap(directions), top)

    def create_ablation_clamps(self, word: str) -> list[Clamp]:
        matches = self._word_search.match_phrase(word) if self._word_search else self._match_captions(word)
        return [
            Clamp(id_, 0) for id_ in self._select_clampable(word, _rank_matches(matches), MAX_ABLATED_NEURONS)
        ]

    def get_default_strength(self, neuron: int) -> float:
        return self._names.strengths.get(neuron, DEFAULT_STRENGTH)

    @cached_property
    def selectivity(self) -> NeuronValues:
        """1 - its mean over the gallery / its activation on its third-strongest image, and at least 0."""
        third_largest = compute_third_largest(self._activations)
        mean = self._activation_sums / len(self._activations)
        return (1 - mean / third_largest.clip(1e-12)).clip(0) * (third_largest > 0)

    @cached_property
    def _caption_keys(self) -> list[set[str]]:
        return [get_word_keys(image.caption or "") for image in self.bundle.gallery]

    @cached_property
    def _name_keys(self) -> dict[int, set[str]]:
        return {neuron: get_word_keys(name) for neuron, name in self._names.words.items()}

    @cached_property
    def _activation_sums(self) -> NeuronValues:
        return self._activations.sum(0, dtype=np.float64)

    @cached_property
    def _max_activations(self) -> NeuronValues:
        return self._activations.max(0)

    def _select_clampable(self, word: str, neurons: Sequence[int], limit: int) -> list[int]:
        if clampable := [neuron for neuron in neurons if self.clampable_mask[neuron]][:limit]:
            return clampable
        if self._word_search is None:
            advice = f": it is in no name, and in fewer than {MIN_MATCHING_IMAGES} gallery captions"
        else:
            advice = (
                f": the nearest words are {', '.join(near)}" if (near := self.suggest_words(word)) else ""
            )
        raise InputError(f"No neuron matches {word!r:.80}{advice}.")

    def _match_captions(self, query: str) -> Matches:
        """For a bundle without concepts: by name, then by the gallery images whose captions have `query`."""
        if not (query_keys := get_word_keys(query)):
            return {}
        image_mask = np.array([query_keys <= keys for keys in self._caption_keys])
        contrast = self._compute_contrast(image_mask) * (image_mask.sum() >= MIN_MATCHING_IMAGES)

        def get_sort_key(neuron: int) -> tuple[float, ...]:
            keys = self._name_keys[neuron]
            return -len(query_keys & keys), len(keys), self.get_default_strength(neuron), -contrast[neuron]

        named = sorted((id_ for id_, keys in self._name_keys.items() if query_keys & keys), key=get_sort_key)
        reasons = {neuron: f"named “{self._names.words[neuron]}”" for neuron in named}
        for neuron in select_top_indices(contrast, len(self)):
            reasons.setdefault(
                neuron, f"{contrast[neuron]:.1f} higher on {image_mask.sum()} captioned images"
            )
        return {neuron: Match(-rank, reason) for rank, (neuron, reason) in enumerate(reasons.items())}

    def _compute_contrast(self, image_mask: Bool[np.ndarray, " image"]) -> NeuronValues:
        if image_mask.all() or not image_mask.any():
            return np.zeros(len(self))
        selected_sums = self._activations[image_mask].sum(0, dtype=np.float64)
        other_means = (self._activation_sums - selected_sums) / (~image_mask).sum()
        return (selected_sums / image_mask.sum() - other_means) * self._informative_mask

    def _select_with_scores(self, scores: NeuronValues, top: int) -> list[tuple[Neuron, float]]:
        return [(self[neuron], float(scores[neuron])) for neuron in select_top_indices(scores, top)]

    def _create_neuron(self, neuron: int, activation: float) -> Neuron:
        neuron = int(neuron)
        name, scale = self._names.words.get(neuron), float(self.bundle.scale[neuron])
        score = self.bundle.concepts.get_name_score(neuron, name) if self.bundle.concepts else None
        return Neuron(neuron, name, float(activation), scale, self.get_default_strength(neuron), score)


def _rank_matches(matches: Matches) -> list[int]:
    return sorted(matches, key=lambda neuron: (-matches[neuron].evidence, neuron))


def select_top_indices(scores: NeuronValues, top: int) -> list[int]:
    """The indices of the `top` highest positive `scores`, in descending order."""
    scores = scores.astype(np.float32)
    indices = np.argpartition(-scores, min(validate_top(top), len(scores)) - 1)[:top]
    return [int(index) for index in indices[np.lexsort((indices, -scores[indices]))] if scores[index] > 0]


def validate_top(top: int) -> int:
    return validate_integer(top, "top", 1)
