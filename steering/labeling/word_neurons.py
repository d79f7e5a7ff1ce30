"""The correlations between neurons and words. One set of images chooses a name, and another scores it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

MIN_SCORE = 0.3
MIN_SUPPORT = 3  # distinct images
MAX_PREVALENCE = 0.2  # a word that more images show is not a name
NEURONS_PER_WORD = 64


@dataclass(frozen=True, eq=False)
class LabeledImages:
    activations: Float[np.ndarray, "image neuron"]
    presence: Bool[np.ndarray, "image word"]

    def compute_correlations(self) -> Float[np.ndarray, "word neuron"]:
        """Pearson's r. It is 0 unless `MIN_SUPPORT` images have the word and activate the neuron.

        A neuron is activated where it is one standard deviation above its mean.
        """
        activations, presence = _standardize(self.activations), _standardize(self.presence)
        support = self.presence.T.astype(np.float32) @ (activations > 1).astype(np.float32)
        return presence.T @ activations / len(activations) * (support >= MIN_SUPPORT)


@dataclass(frozen=True, eq=False)
class WordNeurons:
    """Each word's neurons by their correlation on all images, and each neuron's word with its score."""

    neurons: Int[np.ndarray, "word rank"]  # the most correlated first
    correlations: Float[np.ndarray, "word rank"]
    best_words: Int[np.ndarray, " neuron"]
    best_word_scores: Float[np.ndarray, " neuron"]

    @classmethod
    def from_images(cls, selection: LabeledImages, scoring: LabeledImages) -> Self:
        correlations, scores = selection.compute_correlations(), scoring.compute_correlations()
        # A rare word has too few images in one part. Each part is standardized alone, as one may be mosaics.
        activations = np.r_[_standardize(selection.activations), _standardize(scoring.activations)]
        pooled = LabeledImages(
            activations, np.r_[selection.presence, scoring.presence]
        ).compute_correlations()
        neurons = np.argsort(-pooled, axis=1, kind="stable")[:, :NEURONS_PER_WORD]
        name_correlations = correlations * (selection.presence.mean(0) <= MAX_PREVALENCE)[:, None]
        best_words = name_correlations.argmax(0)
        best_word_scores = np.take_along_axis(scores, best_words[None], 0)[0] * (name_correlations.max(0) > 0)
        return cls(
            neurons.astype(np.int32),
            np.take_along_axis(pooled, neurons, 1).astype(np.float16),
            best_words.astype(np.int32),
            best_word_scores.astype(np.float32),
        )

    def count_matched_words(self) -> int:
        return int((self.correlations[:, 0] >= MIN_SCORE).sum())

    def list_names(self) -> dict[int, int]:
        """The word index of each neuron whose best word has a score of at least `MIN_SCORE`."""
        named = np.flatnonzero(self.best_word_scores >= MIN_SCORE)
        return dict(zip(named.tolist(), self.best_words[named].tolist(), strict=True))


def shuffle_labels(images: LabeledImages, rng: np.random.Generator) -> LabeledImages:
    return LabeledImages(images.activations, rng.permutation(images.presence))


def _standardize(values: np.ndarray) -> np.ndarray:
    """Each column at mean 0 and standard deviation 1. A constant one is 0."""
    centered = values - values.mean(0, dtype=np.float64)
    return (centered / np.where(np.ptp(centered, axis=0) > 0, centered.std(0), np.inf)).astype(np.float32)
