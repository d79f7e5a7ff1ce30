"""The built-in attribute `color` on photographs, where its probe from the renders is not valid."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from steerscope.steering.attributes.kstar import Pooled
from steerscope.steering.attributes.probe import Domain
from steerscope.steering.labeling.concept_probe import ConceptProbe
from steerscope.steering.labeling.presence import Margins
from steerscope.steering.render import COLORS

COLOR_TEXTS = [
    f"a photo of a {name} object." for name in (*COLORS, "white", "black", "gray", "brown", "pink")
]
MIN_LEAD = 0.01  # in cosine similarity over the next color; most photographs have no one color


@dataclass(frozen=True, eq=False)
class ColorProbe:
    probe: ConceptProbe  # its words are all of `COLORS`
    domain: Domain

    def compute_scores(self, pooled: Pooled) -> Float[np.ndarray, "image class"]:
        return self.probe.compute_probabilities(pooled)


def compute_color_margins(similarities: Float[np.ndarray, "image text"]) -> Margins:
    """For each of `COLORS`, by how much it leads the other `COLOR_TEXTS`, beyond `MIN_LEAD`."""
    centered = similarities - similarities.mean(0)
    leads = [centered[:, index] - np.delete(centered, index, axis=1).max(1) for index in range(len(COLORS))]
    return np.stack(leads, axis=1) - MIN_LEAD
