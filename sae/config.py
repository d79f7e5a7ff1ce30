"""The files of a stored SAE, and the settings of training."""

from dataclasses import dataclass

from steerscope.errors import InputError
from steerscope.validation import validate_integer

# The first two are SAELens's format.
CONFIG_FILE = "cfg.json"
WEIGHTS_FILE = "sae_weights.safetensors"
STATISTICS_FILE = "statistics.safetensors"
SAE_FILES = (CONFIG_FILE, WEIGHTS_FILE, STATISTICS_FILE)


@dataclass(frozen=True)
class SAETrainingConfig:
    """The field names are keys in a bundle's manifest."""

    expansion: int = 8  # neurons for each dimension of the tower
    k: int = 64  # active neurons for each patch
    epochs: float = 8.0
    batch: int = 4096  # patches in each step
    learning_rate: float = 2e-3
    seed: int = 0

    def __post_init__(self) -> None:
        validate_integer(self.expansion, "expansion", 1, 1000)
        validate_integer(self.k, "k", 1, 1000)
        validate_integer(self.seed, "seed", 0, 2**32 - 1)
        if not 0 < self.epochs <= 1000:
            raise InputError(f"epochs must be above 0 and at most 1000, got {self.epochs}.")

    def count_steps(self, patch_count: int) -> int:
        return max(round(self.epochs * patch_count / self.batch), 2)
