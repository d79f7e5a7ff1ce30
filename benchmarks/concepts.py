"""Search and the concept probe of the shipped bundle: `python -m benchmarks.concepts DIRECTORY...`.

SigLIP judges which words each image shows, as it does in naming.
"""

import sys
import time

import numpy as np
from sklearn.metrics import roc_auc_score

from steerscope import Lab
from steerscope.build import image_features
from steerscope.build.concept_fitting import embed_words
from steerscope.build.context import BuildContext
from steerscope.build.sources import open_source
from steerscope.bundle.layout import SAE_DIRECTORY
from steerscope.models.config import AUTO_DEVICE
from steerscope.models.image_text_embedder import ImageTextEmbedder
from steerscope.steering.labeling.presence import compute_margins

COCO_CATEGORIES = """person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra,
giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite,
baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle, wine glass, cup, fork, knife,
spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake, chair, couch,
potted plant, bed, dining table, toilet, tv, laptop, mouse, remote, keyboard, cell phone, microwave, oven,
toaster, sink, refrigerator, book, clock, vase, scissors, teddy bear, hair drier, toothbrush"""
PROBABILITY_BINS = (0, 0.01, 0.1, 0.3, 0.6, 1)


def print_search_results(lab: Lab, activations: np.ndarray, presence: np.ndarray) -> None:
    assert lab.bundle.concepts
    vocabulary, counts = lab.bundle.concepts.vocabulary, np.zeros(3, int)
    for category in COCO_CATEGORIES.split(","):
        is_present = presence[:, vocabulary.indices[vocabulary.find_word(category) or category]]
        results = lab.search(category, 1)
        is_shown = results and is_present[np.argsort(-activations[:, results[0].id])[:3]].sum() >= 2
        counts += bool(results), is_present.sum() >= 2, bool(is_shown)
    print("Of COCO's 80 categories, {} have a result, {} are in two images, and {} pass.".format(*counts))


def print_probe_results(probabilities: np.ndarray, presence: np.ndarray) -> None:
    is_scored = presence.sum(0) >= 3
    aurocs = list(map(roc_auc_score, presence.T[is_scored], probabilities.T[is_scored]))
    print(f"Median AUROC {np.median(aurocs):.3f}, over {len(aurocs)} words with three positives or more.")
    bins = np.digitize(probabilities, PROBABILITY_BINS[1:-1])
    for index in np.unique(bins):
        mask = bins == index
        print(f"  {mask.sum()} at {probabilities[mask].mean():.4f}: {presence[mask].mean():.4f} present")


def main(*directories: str) -> None:
    lab, seconds = Lab.load(), []
    for query in ["dog", "puppies", "ele", "a red car on a street", "qwxzv"]:
        start = time.perf_counter()
        _ = lab.search(query) or lab.suggest_words(query)
        seconds.append(time.perf_counter() - start)
    print(f"First search: {seconds[0] * 1000:.0f} ms. Slowest other: {max(seconds[1:]) * 1000:.0f} ms.")
    concepts, manifest = lab.bundle.concepts, lab.bundle.manifest
    assert concepts and concepts.probe
    context = BuildContext.load_model(manifest.checkpoint, manifest.layer, AUTO_DEVICE)
    embedder = ImageTextEmbedder(context.model.device)
    text_embeddings = embed_words(context, embedder, concepts.vocabulary)
    for directory in directories:
        images = list(open_source(directory).iterate_images(directory))
        features = image_features.compute_tower_features(
            context, lab.bundle.directory / SAE_DIRECTORY, images
        )
        similarities = image_features.embed_images(context, embedder, images) @ text_embeddings.T
        presence = compute_margins(similarities, concepts.vocabulary) > 0
        print_search_results(lab, features.activations, presence)
        print_probe_results(
            concepts.probe.compute_probabilities(features.pooled), presence[:, concepts.probe.words]
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
