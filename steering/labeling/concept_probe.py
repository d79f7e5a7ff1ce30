"""A linear probe from the pooled last tower layer to the probability that each word is present."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from steerscope.steering.attributes.kstar import Pooled


@dataclass(frozen=True, eq=False)
class ConceptProbe:
    words: Int[np.ndarray, " word"]  # the vocabulary indices of those with enough positive images
    mean: Float[np.ndarray, " width"]
    scale: Float[np.ndarray, " width"]
    weights: Float[np.ndarray, "width word"]
    bias: Float[np.ndarray, " word"]

    def compute_probabilities(self, pooled: Pooled) -> Float[np.ndarray, "image word"]:
        log_odds = (pooled - self.mean) / self.scale @ self.weights + self.bias
        return np.exp(-np.logaddexp(0, -log_odds))
