"""A 2D UMAP embedding of the gallery, computed from each image's neuron activations."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from safetensors.numpy import load_file, save_file

from steerscope.bundle.concepts import Concepts
from steerscope.sae.ranking import ImageActivations
from steerscope.steering.attributes.kstar import Pooled

MIN_GALLERY_SIZE = 5  # UMAP fails on fewer images
# These were chosen with benchmarks/placement.py's measure, on other photographs than the documented ones.
UMAP_NEIGHBOR_COUNT = 8
PLACEMENT_NEIGHBOR_COUNT = 5
DISTANCE_EXPONENT = 16  # large, since distances in many dimensions differ little
MIN_NEURON_WEIGHT = 0.1
MIN_NEAR_SIMILARITY = 0.35

CANDIDATE_COUNT = 32  # of the most similar images, whose neighborhoods on the map are compared
BLOCK_SIZE = 64  # images whose activations fit in the processor's cache


@dataclass(frozen=True, eq=False)
class Placement:
    position: Float[np.ndarray, " 2"]
    neighbors: Int[np.ndarray, " neighbor"]  # gallery indices, the most similar first
    similarities: Float[np.ndarray, " neighbor"]  # cosines

    @property
    def is_near(self) -> bool:
        """Whether any gallery image is similar enough for `position` to be meaningful."""
        return bool(self.similarities[0] >= MIN_NEAR_SIMILARITY)


@dataclass(frozen=True, eq=False)
class GalleryEmbedding:
    activations: ImageActivations  # each neuron's activation on each image, in float16
    positions: Float[np.ndarray, "image 2"]
    neuron_weights: Float[np.ndarray, " neuron"] | None = None  # in the similarity; None makes them equal
    pooled: Pooled | None = None  # the tower's last layer, which the probes read

    @classmethod
    def fit_umap(
        cls,
        activations: ImageActivations,
        seed: int,
        concepts: Concepts | None = None,
        pooled: Pooled | None = None,
    ) -> "GalleryEmbedding":
        """Embed the rows of `activations`. `seed` is UMAP's random state; `concepts` weight the neurons."""
        # These take many seconds to import, and only a build needs them.
        from sklearn.neighbors import NearestNeighbors
        from umap import UMAP

        weights = compute_neuron_weights(concepts) if concepts else None
        embedding = cls(activations.astype(np.float16, copy=False), np.empty((0, 2)), weights, pooled)
        features = embedding._gallery_features
        neighbor_count = min(UMAP_NEIGHBOR_COUNT, len(activations) - 1)
        # Exact, and in small blocks: UMAP's own search takes half a gigabyte more on a large gallery.
        search = NearestNeighbors(n_neighbors=neighbor_count, algorithm="brute").fit(features)
        distances, neighbors = search.kneighbors(features)
        reducer = UMAP(
            n_neighbors=neighbor_count,
            precomputed_knn=(neighbors, np.square(distances, dtype=np.float32) / 2),
            min_dist=0.4,
            metric="cosine",
            random_state=seed,
            n_jobs=1,
            compatibility_layout=True,
        )
        with warnings.catch_warnings(action="ignore"):
            positions = reducer.fit_transform(features)
        return replace(embedding, positions=np.ascontiguousarray(positions - positions.mean(0), np.float32))

    def place_image(self, activations: Float[np.ndarray, " neuron"]) -> Placement:
        """Place an image in the one neighborhood of the map that resembles it most.

        A mean over all its similar images would fall between their clusters. A gallery image maps to its own
        position.
        """
        similarities = (self._gallery_features @ self._compute_features(activations)).astype(float)
        candidates = np.argsort(-similarities, kind="stable")[:CANDIDATE_COUNT]
        distances = np.sqrt((1 - similarities).clip(1e-6))
        weights = (distances.min() / distances) ** DISTANCE_EXPONENT
        map_distances = np.linalg.norm(self.positions[candidates, None] - self.positions, axis=-1)
        neighborhoods = map_distances.argsort(1)[:, :PLACEMENT_NEIGHBOR_COUNT]
        members = neighborhoods[weights[neighborhoods].sum(1).argmax()]
        position = np.average(self.positions[members], axis=0, weights=weights[members])
        neighbors = candidates[:PLACEMENT_NEIGHBOR_COUNT]
        return Placement(position, neighbors, similarities[neighbors])

    def project_image(self, activations: Float[np.ndarray, " neuron"]) -> Float[np.ndarray, " 2"]:
        return self.place_image(activations).position

    def find_top_neurons(
        self, neurons: Sequence[int], count: int
    ) -> tuple[Int[np.ndarray, "image rank"], Float[np.ndarray, "image rank"]]:
        """Each image's `count` strongest among `neurons`, and their activations, which are padded with 0."""
        mask = np.isin(np.arange(self.activations.shape[1]), neurons) * np.uint16(0x7FFF)
        ids = np.zeros((len(self.activations), count), np.int32)
        values = np.zeros(ids.shape, np.float16)
        for start in range(0, len(ids), BLOCK_SIZE):
            block = slice(start, start + BLOCK_SIZE)
            # Nonnegative floats are ordered as their bits are, and NumPy vectorizes only the integers.
            bits = self.activations[block].astype(np.float16, copy=False).view(np.uint16) & mask
            for rank in range(count):
                ids[block, rank] = strongest = bits.argmax(1)
                index = np.arange(len(bits)), strongest
                values[block, rank], bits[index] = bits[index].view(np.float16), 0
        return ids, values

    def save(self, path: Path) -> None:
        arrays = {"peaks": self.activations, "positions": self.positions}
        optional = {"neuron_weights": self.neuron_weights, "pooled": self.pooled}
        save_file(arrays | {name: array for name, array in optional.items() if array is not None}, path)

    @classmethod
    def load(cls, path: Path) -> "GalleryEmbedding":
        arrays = load_file(path)
        return cls(arrays["peaks"], arrays["positions"], arrays.get("neuron_weights"), arrays.get("pooled"))

    @cached_property
    def _mean_activations(self) -> Float[np.ndarray, " neuron"]:
        return np.asarray(self.activations.mean(0, dtype=np.float32))

    @cached_property
    def _gallery_features(self) -> ImageActivations:
        return self._compute_features(self.activations)

    def _compute_features(self, activations: np.ndarray) -> np.ndarray:
        """Centered, weighted and scaled to unit norm, with one copy of the array."""
        features = np.subtract(activations, self._mean_activations, dtype=np.float32)
        if self.neuron_weights is not None:
            features *= self.neuron_weights
        features /= np.sqrt(np.vecdot(features, features))[..., None].clip(1e-12)
        return features


def compute_neuron_weights(concepts: Concepts) -> Float[np.ndarray, " neuron"]:
    """By each neuron's highest correlation with a word, so that subjects count for more than textures."""
    word_neurons = concepts.word_neurons
    correlations = np.zeros(len(word_neurons.best_words), np.float32)
    np.maximum.at(correlations, word_neurons.neurons, word_neurons.correlations)
    return correlations + MIN_NEURON_WEIGHT
