"""The hyperparameters of an aligned basis. This module does not import torch."""

from dataclasses import dataclass

from steerscope.validation import validate_integer

MAX_RANK = 32
ALIGNMENT_BATCH_SIZE = 4
WARMUP_STEPS = 10


@dataclass(frozen=True)
class AlignmentConfig:
    rank: int = 8
    steps: int = 360
    max_images: int = 240  # in the training set
    seed: int = 0
    learning_rate: float = 4e-3
    target_lr_scale: float = 10.0  # of the targets relative to the directions, in class distances
    max_grad_norm: float = 10.0
    gap_multiplier: float = 1.2  # above 1, since an unseen prompt follows only about 0.8 of a shift

    # The weight of each loss.
    words_weight: float = 1.0  # the attribute's words shift by the real gap, or by 0 within a class
    probe_weight: float = 2.0  # the same, for probes of the last layer
    drift_weight: float = 0.3  # the rest of the last layer shifts as it does between the real classes
    off_target_weight: float = 0.8  # the words of other attributes are unchanged
    identity_weight: float = 2.0  # the distribution over the objects' names is unchanged

    def __post_init__(self) -> None:
        validate_integer(self.rank, "rank", 1, MAX_RANK)
        validate_integer(self.steps, "steps", 1)
        validate_integer(self.max_images, "max_images", 1)
        validate_integer(self.seed, "seed", 0)

    def get_learning_rate(self, step: int) -> float:
        """A linear warm-up, then a linear decay to zero."""
        return self.learning_rate * min((step + 1) / WARMUP_STEPS, 1 - step / self.steps)

    def to_json(self) -> dict[str, float]:
        """The fields under the keys that bundles store and `--json` prints."""
        return {
            "rank": self.rank,
            "steps": self.steps,
            "images": self.max_images,
            "seed": self.seed,
            "rate": self.learning_rate,
            "reach": self.target_lr_scale,
            "steepest": self.max_grad_norm,
            "stretch": self.gap_multiplier,
            "words": self.words_weight,
            "tower": self.probe_weight,
            "drift": self.drift_weight,
            "aside": self.off_target_weight,
            "identity": self.identity_weight,
        }
