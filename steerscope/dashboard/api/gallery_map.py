"""What the map shows beyond its points, and where an upload lands on it."""

import math
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from typing import Literal

from steerscope.bundle.bundle import Bundle
from steerscope.bundle.cluster_words import find_clusters
from steerscope.bundle.embedding import MIN_NEAR_SIMILARITY
from steerscope.dashboard.api.serialization import Json
from steerscope.errors import InputError
from steerscope.images import ImageLike
from steerscope.inference.attribute_probes import AttributeProbes
from steerscope.lab import Lab

Layer = Literal["clusters", "probes"]


def create_layers_handler(lab: Lab) -> Callable[[Layer], Json]:
    """Each layer is computed at its first request, so that none delays the first paint."""

    @cache
    def get_layer(layer: Layer) -> Json:
        if layer == "clusters":
            return {"clusters": list(map(asdict, find_clusters(lab.bundle)))}
        return {"probes": read_gallery_probes(lab.bundle)}

    return get_layer


def read_gallery_probes(bundle: Bundle) -> Json:
    """For each attribute, every image's top class and its score. The class is -1 where no probe is valid."""
    if bundle.embedding.pooled is None:
        raise InputError("This bundle stores no probe inputs for its gallery: build it again.")
    probes: Json = {
        name: {"classes": attribute.classes, "topClasses": [], "topScores": []}
        for name, attribute in bundle.attributes.items()
    }
    for pooled in bundle.embedding.pooled[:, None]:
        for name, class_scores in AttributeProbes(bundle, pooled).compute_scores(pooled).items():
            scores = list(class_scores.values())
            is_valid = not math.isnan(top_score := max(scores))
            probes[name]["topClasses"].append(scores.index(top_score) if is_valid else -1)
            probes[name]["topScores"].append(round(top_score, 2) if is_valid else None)
    return probes


def describe_placement(lab: Lab, image: ImageLike) -> Json:
    placement = lab.bundle.embedding.place_image(lab.runner.encode_image(image).image_activations)
    return {
        "position": placement.position.tolist(),
        "placement": {
            "neighbors": placement.neighbors.tolist(),
            "similarities": placement.similarities.tolist(),
            "isNear": placement.is_near,
            "threshold": MIN_NEAR_SIMILARITY,
        },
    }
