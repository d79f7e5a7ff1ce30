"""The stage that relates a bundle's neurons and its tower's last layer to the words of a vocabulary."""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from steerscope.build import image_features
from steerscope.build.context import BuildContext
from steerscope.build.sources import Source
from steerscope.bundle.concepts import Concepts
from steerscope.bundle.gallery import GalleryImage
from steerscope.disk_cache import compute_cache_key
from steerscope.errors import InputError
from steerscope.images import hash_pixels, read_image
from steerscope.models.image_text_embedder import ImageTextEmbedder
from steerscope.steering.labeling.color_probe import COLOR_TEXTS, compute_color_margins
from steerscope.steering.labeling.presence import TEXT_TEMPLATE, compute_margins
from steerscope.steering.labeling.probe_fitting import fit_color_probe, fit_concept_probe
from steerscope.steering.labeling.vocabulary import Vocabulary
from steerscope.steering.labeling.word_neurons import LabeledImages, WordNeurons, shuffle_labels

SCORING_FRACTION = 0.4
NEIGHBOR_COUNT = 12
TEXT_BATCH_SIZE = 16

type ImageStream = Callable[[str], Iterator[Image.Image]]  # from the label of its progress bar


@dataclass(frozen=True)
class ImageSplit:
    """Distinct images in two disjoint parts: one chooses the names, and the other scores them."""

    iterate_selection: ImageStream
    iterate_scoring: ImageStream
    selection_hashes: set[str]
    scoring_hashes: set[str]


def split_images(
    gallery: Sequence[GalleryImage], images: Source | None, score_images: Source | None
) -> ImageSplit:
    """Without `score_images`, a fixed fraction of `gallery` and `images` scores."""

    def iterate_pool(stage: str) -> Iterator[Image.Image]:
        gallery_images = map(read_image, tqdm(gallery, stage, unit="image"))
        return chain(gallery_images, images.iterate_images(stage) if images else ())

    hashes = set(map(hash_pixels, iterate_pool("Hashing")))
    if score_images:
        scoring_hashes = set(map(hash_pixels, score_images.iterate_images("Hashing")))
    else:
        scoring_hashes = set(sorted(hashes)[: math.floor(SCORING_FRACTION * len(hashes))])
    if not (scoring_hashes and (selection_hashes := hashes - scoring_hashes)):
        raise InputError("No image is left to choose the names or to score them: add more as `images`.")
    return ImageSplit(
        partial(_iterate_distinct, iterate_pool, selection_hashes),
        partial(
            _iterate_distinct, score_images.iterate_images if score_images else iterate_pool, scoring_hashes
        ),
        selection_hashes,
        scoring_hashes,
    )


def fit_concepts(
    context: BuildContext, sae_directory: Path, split: ImageSplit, vocabulary: Vocabulary
) -> tuple[Concepts, dict[str, Any]]:
    """The concepts of the SAE in `sae_directory`, and a report on them."""
    embedder, streams = (
        ImageTextEmbedder(context.model.device),
        (split.iterate_selection, split.iterate_scoring),
    )
    text_embeddings = embed_words(context, embedder, vocabulary)
    embeddings = [
        image_features.embed_images(context, embedder, stream("Labeling images")) for stream in streams
    ]
    margins = compute_margins(np.concatenate(embeddings) @ text_embeddings.T, vocabulary)
    selection_margins, scoring_margins = np.split(margins, [len(split.selection_hashes)])
    # Mosaics are four times as fast. The scores are of whole images, as users see them.
    selection, scoring = (
        image_features.compute_tower_features(context, sae_directory, stream("Encoding images"), mosaic_side)
        for stream, mosaic_side in zip(streams, (image_features.get_mosaic_side(context), 1), strict=True)
    )
    parts = (
        LabeledImages(selection.activations, selection_margins > 0),
        LabeledImages(scoring.activations, scoring_margins > 0),
    )
    rng = np.random.default_rng(0)
    table, shuffled = (
        WordNeurons.from_images(*parts),
        WordNeurons.from_images(*(shuffle_labels(part, rng) for part in parts)),
    )
    shuffled_names = shuffled.list_names()
    probe, probe_report = fit_concept_probe(
        scoring.pooled, scoring_margins, selection.pooled, selection_margins
    )
    color_margins = compute_color_margins(
        np.concatenate(embeddings) @ _embed_texts(context, embedder, COLOR_TEXTS).T
    )
    selection_colors, scoring_colors = np.split(color_margins, [len(split.selection_hashes)])
    color, color_accuracy = fit_color_probe(
        scoring.pooled, scoring_colors, selection.pooled, selection_colors
    )
    neighbors = np.argsort(-text_embeddings @ text_embeddings.T, axis=1)[:, 1 : NEIGHBOR_COUNT + 1]
    report = {
        "images": len(margins),
        "scoring_images": len(scoring_margins),
        "labeler": embedder.checkpoint.id,
        "shuffled": {
            "named": len(shuffled_names),
            "distinct": len(set(shuffled_names.values())),
            "matched_words": shuffled.count_matched_words(),
        },
        "matched_words": table.count_matched_words(),
        "probe": probe_report,
        "color_accuracy": color_accuracy,
    }
    return Concepts(vocabulary, table, neighbors.astype(np.int32), probe, color), report


def embed_words(context: BuildContext, embedder: ImageTextEmbedder, vocabulary: Vocabulary) -> np.ndarray:
    return _embed_texts(context, embedder, map(TEXT_TEMPLATE.format, vocabulary.words))


def _embed_texts(context: BuildContext, embedder: ImageTextEmbedder, texts: Iterable[str]) -> np.ndarray:
    batches = list(batched(texts, TEXT_BATCH_SIZE))
    tasks = (
        (f"texts/{compute_cache_key(batch)}", partial(embedder.embed_texts, batch))
        for batch in tqdm(batches, "Embedding words", unit="batch")
    )
    return np.concatenate(image_features.get_embedder_cache(context, embedder).get_arrays(tasks))


def _iterate_distinct(stream: ImageStream, hashes: Container[str], stage: str) -> Iterator[Image.Image]:
    seen = set()
    for image in stream(stage):
        if (key := hash_pixels(image)) in hashes and key not in seen:
            seen.add(key)
            yield image
