"""The words on the map. A word labels the region where the images that show it most outnumber the others."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from steerscope.bundle.bundle import Bundle

MAX_SAMPLE_SIZE = 1000  # images, so that the cost does not grow with the gallery
MIN_LEAD = 3  # of a region's images with the word over those without
MAX_REGION_FRACTION = 0.25  # of the images
MIN_PROBABILITY = 0.5  # from the concept probe
MIN_RELATIVE_ACTIVATION = 0.25  # the mean over the neurons of one name, each as a fraction of its scale


@dataclass(frozen=True)
class Cluster:
    word: str
    position: list[float]  # the median of the region's images that show `word`
    center: list[float]
    radius: float
    lead: int


def find_clusters(bundle: Bundle) -> list[Cluster]:
    """At most one for each word, in descending order of lead. A bundle without labeling has none."""
    sample = np.random.default_rng(0).permutation(len(bundle.gallery))[:MAX_SAMPLE_SIZE]
    return locate_words(bundle.embedding.positions[sample], _detect_words(bundle, sample))


def locate_words(
    positions: Float[np.ndarray, "image 2"], presence: dict[str, Bool[np.ndarray, " image"]]
) -> list[Cluster]:
    """Of the circles around the images that show a word, its region is the smallest with the largest lead."""
    distances = np.linalg.norm(positions[:, None] - positions, axis=-1)
    neighbors = distances.argsort(1)[:, : int(MAX_REGION_FRACTION * len(positions))]
    clusters = []
    for word, is_present in presence.items():
        candidates = neighbors[is_present]
        leads = np.where(is_present[candidates], 1, -1).cumsum(1).T  # by region size, then by center
        if leads.max(initial=0) < MIN_LEAD:
            continue
        last_rank, row = np.unravel_index(leads.argmax(), leads.shape)
        members = candidates[row, : last_rank + 1]
        position = np.median(positions[members[is_present[members]]], axis=0)
        radius = 1.001 * float(distances[members[0], members[-1]])  # rounding must not exclude the last
        clusters.append(
            Cluster(word, position.tolist(), positions[members[0]].tolist(), radius, int(leads.max()))
        )
    return sorted(clusters, key=lambda cluster: -cluster.lead)


def _detect_words(bundle: Bundle, images: Int[np.ndarray, " image"]) -> dict[str, Bool[np.ndarray, " image"]]:
    """Which of `images` show each word: by the concept probe if it can run, and else by the named neurons."""
    concepts, embedding = bundle.concepts, bundle.embedding
    if concepts and concepts.probe and embedding.pooled is not None:
        probabilities = concepts.probe.compute_probabilities(embedding.pooled[images])
        return dict(zip(concepts.probe_words, probabilities.T >= MIN_PROBABILITY, strict=True))
    neurons_by_word: dict[str, list[int]] = {}
    for neuron, word in bundle.names.words.items():
        neurons_by_word.setdefault(word, []).append(neuron)
    relative_activations = embedding.activations[images] / bundle.scale.clip(1e-12)
    return {
        word: relative_activations[:, neurons].mean(1) >= MIN_RELATIVE_ACTIVATION
        for word, neurons in neurons_by_word.items()
    }
