"""Linear readouts of the pooled last tower layer, and a test of whether they apply to an image."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from steerscope.steering.attributes.kstar import Pooled


@dataclass(frozen=True, eq=False)
class Probe:
    weights: Float[np.ndarray, "width class"]
    bias: Float[np.ndarray, " class"]

    def compute_scores(self, pooled: Pooled) -> Float[np.ndarray, "image class"]:
        return np.asarray(pooled @ self.weights + self.bias)

    def get_contrast_axis(self, source: int, target: int) -> Float[np.ndarray, " width"]:
        """The weights of the score of the class index `target` minus that of `source`."""
        return self.weights[:, target] - self.weights[:, source]


@dataclass(frozen=True, eq=False)
class Domain:
    """The region of a probe's training images. Outside it, the scores are extrapolated."""

    mean: Float[np.ndarray, " width"]
    scale: Float[np.ndarray, " width"]
    axes: Float[np.ndarray, "axis width"]  # in units of `scale`

    def compute_distance(self, pooled: Pooled) -> Float[np.ndarray, " image"]:
        """The distance of each row of `pooled` from the span of the axes. Above 1 is out of domain."""
        scaled = (pooled - self.mean) / self.scale
        return np.asarray(np.linalg.norm(scaled - scaled @ self.axes.T @ self.axes, axis=-1))
