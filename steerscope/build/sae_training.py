"""The stages that train, calibrate and evaluate an SAE."""

from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from steerscope.build.activations import store_activations
from steerscope.build.context import BuildContext
from steerscope.build.merging import compute_training_key
from steerscope.build.sources import Source
from steerscope.bundle.manifest import create_sae_metadata
from steerscope.disk_cache import Job, compute_cache_key
from steerscope.errors import InputError
from steerscope.images import hash_content, hash_pixels
from steerscope.sae.activation_store import SHUFFLE_BUFFER_SIZE, read_shard, sample_patches
from steerscope.sae.autoencoder import SparseAutoencoder
from steerscope.sae.calibration import CalibratedSAE
from steerscope.sae.config import SAE_FILES, SAETrainingConfig
from steerscope.sae.normalization import PatchNorms
from steerscope.steering.evaluation.sae_quality import measure_sae_quality
from steerscope.steering.sae_fine_tuning import LEARNING_RATE, fine_tune_decoder


def get_sae_directory(context: BuildContext, training_key: str) -> Path:
    return context.cache.root / "saes" / training_key


def train_sae(context: BuildContext, shards: Sequence[Path], config: SAETrainingConfig) -> Path:
    """The cache directory of the SAE trained on `shards` with `config`. Interrupted training resumes."""
    directory = get_sae_directory(context, compute_training_key((shard.stem for shard in shards), config))
    checkpoint_path = directory.with_suffix(".checkpoint")

    def write_sae(output_directory: Path) -> None:
        from steerscope.sae.training import train_autoencoder  # imports SAELens

        norms, device = measure_norms(shards), str(context.model.device)
        sae = train_autoencoder(shards, norms, config, checkpoint_path=checkpoint_path, device=device)
        metadata = sae.metadata | create_sae_metadata(context.checkpoint, context.layer)
        replace(sae, metadata=metadata).to(torch.float16).save(output_directory)
        add_statistics(output_directory, norms, shards)

    context.cache.run_jobs([Job(str(directory.relative_to(context.cache.root)), write_sae)])
    checkpoint_path.unlink(missing_ok=True)
    return directory


def fine_tune_sae(context: BuildContext, directory: Path, shards: Sequence[Path], step_count: int) -> Path:
    """The cache directory of the SAE in `directory` after `step_count` steps on `shards`."""
    sae = CalibratedSAE.load(directory)
    if sae.autoencoder.k is None:
        raise InputError("`fine_tune_steps` needs a TopK SAE.")

    def write_sae(output_directory: Path) -> None:
        fine_tune_decoder(context.create_runner(sae), shards, step_count).save(output_directory)
        sae.save_statistics(output_directory)

    key = compute_cache_key(hash_sae(directory), [shard.stem for shard in shards], step_count, LEARNING_RATE)
    return context.cache.run_jobs([Job(f"saes/{key}", write_sae)])[0]


def measure_norms(shards: Sequence[Path]) -> PatchNorms:
    patches = sample_patches(shards, SHUFFLE_BUFFER_SIZE, np.random.default_rng(0))
    return PatchNorms.from_patches(patches.float())


def add_statistics(directory: Path, norms: PatchNorms, shards: Sequence[Path]) -> None:
    """Calibrate the SAE in `directory` on `shards`, from its weights as stored, after any rounding."""
    patches = map(read_shard, tqdm(shards, "Calibrating the SAE", unit="image"))
    CalibratedSAE.from_activations(SparseAutoencoder.load(directory), norms, patches).save_statistics(
        directory
    )


def check_held_out(source: Source, used_hashes: Container[str]) -> None:
    """Raise if the pixel hash of an image of `source` is in `used_hashes`."""
    for entry, image in source.iterate_entries("Checking evaluation images"):
        if hash_pixels(image) in used_hashes:
            raise InputError(
                f"'{entry.name}' is also an image for training or naming, so it cannot be in `eval_images`."
            )


def evaluate_sae(context: BuildContext, sae_directory: Path, source: Source) -> dict[str, Any]:
    """The quality metrics of the SAE in `sae_directory` on the images of `source`."""
    shards = store_activations(context, source.iterate_images("Reading evaluation images"))

    def compute_quality() -> dict[str, Any]:
        activations = map(read_shard, tqdm(shards, "Evaluating the SAE", unit="image"))
        return measure_sae_quality(context.create_runner(CalibratedSAE.load(sae_directory)), activations)

    settings = hash_sae(sae_directory), context.model.default_prompt, [shard.name for shard in shards]
    return context.cache.get_json(f"quality/{compute_cache_key(*settings)}", compute_quality)


def hash_sae(directory: Path) -> str:
    return compute_cache_key(*(hash_content(directory / name) for name in SAE_FILES))
