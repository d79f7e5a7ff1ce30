"""A full-size PaliGemma with random weights, and a bundle: `python -m benchmarks.paligemma DIRECTORY`."""

import sys
from pathlib import Path

from benchmarks.random_bundle import save_random_bundle
from scripts.support.random_checkpoints import FULL_TEXT_CONFIG, FULL_VISION_CONFIG, save_paligemma
from steerscope.models.checkpoint import Checkpoint

# The defaults repeat one token, so every draft would be accepted.
TEXT_OVERRIDES = {"tie_word_embeddings": False, "initializer_range": 0.1}


def main(output_directory: str) -> None:
    directory = Path(output_directory).resolve()
    save_paligemma(directory / "model", "gemma", FULL_VISION_CONFIG, FULL_TEXT_CONFIG | TEXT_OVERRIDES)
    save_random_bundle(Checkpoint.resolve(str(directory / "model")), directory / "bundle")


if __name__ == "__main__":
    main(*sys.argv[1:])
