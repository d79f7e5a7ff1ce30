"""Training a TopK SAE with SAELens's trainer."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sae_lens import TrainingSAE
from sae_lens.config import SAETrainerConfig
from sae_lens.training.sae_trainer import SAETrainer

from steerscope.models.device import select_device
from steerscope.sae.activation_store import sample_batches
from steerscope.sae.architectures import SparseTopK
from steerscope.sae.autoencoder import Patches, SparseAutoencoder
from steerscope.sae.checkpointing import load_checkpoint, save_checkpoint
from steerscope.sae.config import SAETrainingConfig
from steerscope.sae.normalization import PatchNorms

DEAD_NEURON_PATCH_COUNT = 200_000  # a neuron that is inactive for this many patches is dead
CHECKPOINT_INTERVAL_SECONDS = 60


def train_autoencoder(
    shards: Sequence[Path],
    norms: PatchNorms,
    config: SAETrainingConfig,
    checkpoint_path: Path | None = None,
    device: str | None = None,
) -> SparseAutoencoder:
    """Train on the patches of `shards`, standardized by `norms`. Return an autoencoder of raw patches.

    With `checkpoint_path`, training resumes from that file if it exists, and updates it periodically.
    """
    width, device = len(norms.center), str(select_device(device))
    step_count = config.count_steps(sum(len(np.load(shard, mmap_mode="r")) for shard in shards))
    with torch.random.fork_rng():
        torch.manual_seed(config.seed)
        sae = SparseTopK(width, config)
    rng = np.random.default_rng(config.seed)

    def generate_batches() -> Iterator[Patches]:
        saved_at = time.monotonic()
        while True:
            yield from map(norms.standardize_patches, sample_batches(shards, config.batch, rng))
            # Between two shuffle buffers, the state of `rng` is the whole position in the data.
            if checkpoint_path and time.monotonic() - saved_at >= CHECKPOINT_INTERVAL_SECONDS:
                save_checkpoint(checkpoint_path, trainer, rng)
                saved_at = time.monotonic()

    trainer = create_trainer(sae.to(device), generate_batches(), config, step_count)
    if checkpoint_path and checkpoint_path.exists():
        load_checkpoint(checkpoint_path, trainer, rng)
    weights = {name: weight.cpu() for name, weight in trainer.fit().state_dict().items()}
    return SparseAutoencoder(
        encoder=weights["W_enc"].T.contiguous(),
        encoder_bias=weights["b_enc"] * norms.median - norms.center @ weights["W_enc"],
        decoder=weights["W_dec"],
        decoder_bias=weights["b_dec"] * norms.median + norms.center,
        k=sae.cfg.k,
        metadata={"sae_lens_version": sae.cfg.metadata.sae_lens_version},
    )


def create_trainer(
    sae: TrainingSAE[Any],
    batches: Iterator[Patches],
    config: SAETrainingConfig,
    step_count: int,
    use_autocast: bool = False,
) -> SAETrainer[Any, Any]:
    """A trainer for `step_count` of `batches`, on the device of `sae`. `SparseTopK` autocasts by itself."""
    trainer_config = SAETrainerConfig(
        total_training_samples=step_count * config.batch,
        train_batch_size_samples=config.batch,
        lr=config.learning_rate,
        lr_end=0.0,
        lr_warm_up_steps=step_count // 50,
        lr_decay_steps=step_count // 2,
        dead_feature_window=DEAD_NEURON_PATCH_COUNT // config.batch,
        feature_sampling_window=step_count + 1,
        device=str(sae.W_dec.device),
        autocast=use_autocast,
    )
    trainer = SAETrainer(trainer_config, sae, batches)
    trainer.optimizer.param_groups[0]["fused"] = True
    return trainer
