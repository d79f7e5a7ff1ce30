"""Rough durations: the time of one image and of one caption, multiplied by their counts."""

import time
from collections.abc import Callable

from PIL import Image

from steerscope.build.context import BuildContext
from steerscope.steering.config import ALIGNMENT_BATCH_SIZE, AlignmentConfig

EVALUATION_CAPTION_COUNT = 1200  # the cost of evaluating an aligned basis: about 100 images under 12 edits


class DurationEstimator:
    """Times the model of `context` on construction. Estimates are in seconds."""

    def __init__(self, context: BuildContext) -> None:
        runner, image = context.create_runner(), Image.new("RGB", (384, 384), "gray")
        activations = runner.compute_activations(image)
        self._image_seconds = _measure_seconds(lambda: runner.compute_activations(image))
        # In a batch, the first token is about half of a caption's cost.
        self._caption_seconds = 2 * _measure_seconds(lambda: runner.generate_captions([activations], 1))

    def estimate_duration(self, image_count: float, caption_count: float) -> float:
        """For `image_count` passes up to the edit layer, and `caption_count` captions from there."""
        return image_count * self._image_seconds + caption_count * self._caption_seconds

    def estimate_alignment(self, config: AlignmentConfig, image_count: int) -> float:
        """For `image_count` training images. A pass over a few questions costs about one caption."""
        caption_count = image_count + config.steps * ALIGNMENT_BATCH_SIZE + EVALUATION_CAPTION_COUNT
        return self.estimate_duration(image_count, caption_count)


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return "about a minute"
    return f"about {seconds / 60:.0f} minutes" if seconds < 5400 else f"about {seconds / 3600:.1f} hours"


def _measure_seconds(function: Callable[[], object]) -> float:
    """The duration of the second call, since the first compiles kernels."""
    function()
    start = time.perf_counter()
    function()
    return time.perf_counter() - start
