"""SAE training against the fastest of SAELens's TopK options, on the same batches at the same precision.

At the product's sizes, SAELens's 500 steps take a quarter of an hour on two cores. So the width, the neuron
count, k and the batch size are all halved, and the patches are cut to that width.
"""

import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import torch
from sae_lens import TopKTrainingSAE
from sae_lens.training.sae_trainer import SAETrainer

from benchmarks.speed.timing import ComparisonRow, Timing, time_call
from steerscope import Lab
from steerscope.images import read_image
from steerscope.models.device import has_fast_bf16
from steerscope.sae.activation_store import sample_batches
from steerscope.sae.architectures import SparseTopK
from steerscope.sae.autoencoder import Patches
from steerscope.sae.config import SAETrainingConfig
from steerscope.sae.normalization import PatchNorms
from steerscope.sae.training import create_trainer, train_autoencoder

TRAINING_IMAGE_COUNT, HELD_OUT_COUNT = 20, 4
STEP_COUNT, TRIAL_STEP_COUNT = 500, 7
SIZE_DIVISOR = 2


@dataclass(frozen=True)
class BaselineOption:
    is_sparse: bool  # SAELens's `use_sparse_activations`
    use_autocast: bool

    def __str__(self) -> str:
        return (
            f"{'sparse' if self.is_sparse else 'dense'}, {'bf16 autocast' if self.use_autocast else 'fp32'}"
        )


@dataclass(frozen=True)
class TrainingTask:
    shard: Path
    norms: PatchNorms
    config: SAETrainingConfig

    def create_baseline_trainer(self, option: BaselineOption) -> SAETrainer:
        """SAELens's own SAE, with our initial weights, memory layout, schedule and fused optimizer."""
        torch.manual_seed(self.config.seed)
        initial = SparseTopK(len(self.norms.center), self.config)
        sae = TopKTrainingSAE(replace(initial.cfg, use_sparse_activations=option.is_sparse))
        sae.load_state_dict(initial.state_dict(), assign=True)
        return create_trainer(sae, self._generate_batches(), self.config, STEP_COUNT, option.use_autocast)

    def _generate_batches(self) -> Iterator[Patches]:
        rng = np.random.default_rng(self.config.seed)
        while True:
            yield from map(
                self.norms.standardize_patches, sample_batches([self.shard], self.config.batch, rng)
            )

    def time_trial_step(self, option: BaselineOption) -> float:
        """The median duration of a step with `option`, or infinity if SAELens cannot run it."""
        trainer, durations = self.create_baseline_trainer(option), []
        try:
            for _ in range(TRIAL_STEP_COUNT):
                batch, start = next(trainer.data_provider), time.perf_counter()
                trainer.step(batch)
                durations.append(time.perf_counter() - start)
        except RuntimeError as error:
            print(f"SAELens, {option}: {error}", file=sys.stderr)
            return float("inf")
        print(f"SAELens, {option}: {median(durations):.3f} s a step", file=sys.stderr)
        return median(durations)


def run_benchmark(lab: Lab, paths: Sequence[Path], _: int) -> Iterator[ComparisonRow]:
    held_out = _read_patches(lab, paths[:HELD_OUT_COUNT])
    training = _read_patches(lab, paths[HELD_OUT_COUNT:][:TRAINING_IMAGE_COUNT])
    norms, defaults = PatchNorms.from_patches(training), SAETrainingConfig()
    training = training[norms.compute_inlier_mask(training)]  # on these, the two losses are the same
    batch_size = defaults.batch // SIZE_DIVISOR
    epochs = STEP_COUNT * batch_size / len(training)
    config = replace(defaults, k=defaults.k // SIZE_DIVISOR, batch=batch_size, epochs=epochs)
    precisions = {False, has_fast_bf16(torch.device("cpu"))}  # emulated bf16 is never the fastest
    with TemporaryDirectory() as directory:
        np.save(shard := Path(directory, "patches.npy"), training.half().numpy())
        task = TrainingTask(shard, norms, config)
        option = min(
            (BaselineOption(*it) for it in product([False, True], precisions)), key=task.time_trial_step
        )
        baseline = time_call(lambda: task.create_baseline_trainer(option).fit())
        with patch("steerscope.models.device.has_fast_bf16", lambda _: option.use_autocast):
            ours = time_call(lambda: train_autoencoder([shard], norms, config, device="cpu"))
    inputs = norms.standardize_patches(held_out)
    with torch.no_grad():
        baseline_loss = _compute_loss(baseline.result(inputs), inputs)
    loss = _compute_loss(norms.standardize_patches(ours.result.decode(ours.result.encode(held_out))), inputs)
    description = (
        f"{STEP_COUNT} steps of SAE training ({ours.result.width} x {ours.result.neuron_count}, "
        f"k = {config.k}, batches of {batch_size}), "
        f"to held-out losses of {baseline_loss:.4f} in SAELens and {loss:.4f} here"
    )
    yield ComparisonRow(
        description, f"SAELens ({option})", [Timing(baseline.seconds)], [Timing(ours.seconds)]
    )


def _read_patches(lab: Lab, paths: Sequence[Path]) -> Patches:
    """The inlier patches of the images at `paths`, at the reduced width."""
    images = map(read_image, paths)
    patches = torch.cat([lab.runner.uncached.compute_activations(image).cpu() for image in images])
    return patches[lab.bundle.sae.norms.compute_inlier_mask(patches), : patches.shape[1] // SIZE_DIVISOR]


def _compute_loss(reconstruction: Patches, patches: Patches) -> float:
    return float((reconstruction - patches).square().sum(1).mean())
