"""Whether a new image lands among its like: `python -m benchmarks.placement DIRECTORY [BUNDLE]`.

The judge is the cosine between two images' DINOv2 embeddings, which play no part in the SAE or the map.
"""

import sys
from collections.abc import Iterable, Sequence

import numpy as np
import torch
import transformers
from jaxtyping import Float, Int
from PIL import Image
from torch.nn import functional as F

from steerscope import Lab
from steerscope.bootstrap import Estimate, estimate_rate, estimate_statistic
from steerscope.build.context import BuildContext
from steerscope.build.image_features import compute_tower_features
from steerscope.build.sources import open_source
from steerscope.bundle.embedding import Placement
from steerscope.bundle.layout import SAE_DIRECTORY
from steerscope.images import read_image
from steerscope.models.config import AUTO_DEVICE

JUDGE, JUDGE_SIZE = "facebook/dinov2-small", {"height": 224, "width": 224}
NEIGHBOR_COUNT = 5
HIT_RANK = 10  # a hit is a neighbor among the judge's first this many
MIN_MATCH_SIMILARITY = 0.3

Similarities = Float[np.ndarray, "image gallery_image"]


@torch.no_grad()
def embed_images(images: Iterable[Image.Image]) -> Float[np.ndarray, "image width"]:
    processor = transformers.AutoProcessor.from_pretrained(JUDGE, size=JUDGE_SIZE, do_center_crop=False)
    model = transformers.AutoModel.from_pretrained(JUDGE)
    outputs = [model(**processor(images=[image], return_tensors="pt")).pooler_output for image in images]
    return F.normalize(torch.cat(outputs)).numpy()


def print_estimate(label: str, estimate: Estimate) -> None:
    print("{}: {value:.2f} ({low:.2f} to {high:.2f}, n = {n})".format(label, **estimate))


def print_neighbor_quality(
    label: str, neighbors: Int[np.ndarray, "image neighbor"], similarities: Similarities
) -> None:
    """The score is the neighbors' mean similarity, from 0 at chance to 1 for the judge's own choice."""
    ranked, chosen = -np.sort(-similarities), np.take_along_axis(similarities, neighbors, 1)
    actual, best, chance = chosen.mean(1), ranked[:, :NEIGHBOR_COUNT].mean(1), similarities.mean(1)
    print(f"{label}: similarity {actual.mean():.3f}, best {best.mean():.3f}, chance {chance.mean():.3f}")
    score = estimate_statistic(
        lambda rows: (actual - chance)[rows].sum() / (best - chance)[rows].sum(), np.arange(len(actual))
    )
    print_estimate("  score", score)
    print_estimate("  hit rate", estimate_rate(chosen.max(1) >= ranked[:, HIT_RANK - 1]))


def print_results(placements: Sequence[Placement], positions: np.ndarray, similarities: Similarities) -> None:
    distances = np.linalg.norm(np.array([each.position for each in placements])[:, None] - positions, axis=-1)
    print_neighbor_quality("Nearest on the map", distances.argsort(1)[:, :NEIGHBOR_COUNT], similarities)
    listed = np.array([each.neighbors for each in placements])
    print_neighbor_quality("Listed as nearest", listed, similarities)
    is_near = np.array([each.is_near for each in placements])
    has_match = np.take_along_axis(similarities, listed, 1).max(1) >= MIN_MATCH_SIMILARITY
    for label, mask in (("with", ~is_near), ("without", is_near)):
        if mask.any():
            print_estimate(f"A listed image matches, {label} the warning", estimate_rate(has_match[mask]))


def main(directory: str, bundle_name: str | None = None) -> None:
    bundle = Lab.load(bundle_name).bundle
    images = [image for _, image in open_source(directory).iterate_entries("Reading")]
    context = BuildContext.load_model(bundle.manifest.checkpoint, bundle.manifest.layer, AUTO_DEVICE)
    activations = compute_tower_features(context, bundle.directory / SAE_DIRECTORY, images).activations
    similarities = embed_images(images) @ embed_images(map(read_image, bundle.gallery)).T
    placements = list(map(bundle.embedding.place_image, activations))
    print_results(placements, bundle.embedding.positions, similarities)


if __name__ == "__main__":
    main(*sys.argv[1:])
