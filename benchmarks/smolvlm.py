"""SmolVLM-256M's architecture with random weights, and a bundle: `python -m benchmarks.smolvlm DIRECTORY`."""

import sys
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

from benchmarks.random_bundle import save_random_bundle
from steerscope.models.checkpoint import Checkpoint

INITIALIZER_RANGE = 0.06  # the default repeats a few tokens, so every draft would be accepted


def main(output_directory: str) -> None:
    directory, source = Path(output_directory).resolve(), Checkpoint.resolve("smolvlm")
    config = AutoConfig.from_pretrained(source.id, revision=source.revision)
    config.text_config.initializer_range = INITIALIZER_RANGE
    torch.manual_seed(0)
    model = AutoModelForImageTextToText.from_config(config, dtype=torch.float32)
    model.bfloat16().save_pretrained(directory / "model")  # the published checkpoint's dtype
    AutoProcessor.from_pretrained(source.id, revision=source.revision).save_pretrained(directory / "model")
    save_random_bundle(Checkpoint.resolve(str(directory / "model")), directory / "bundle")


if __name__ == "__main__":
    main(*sys.argv[1:])
