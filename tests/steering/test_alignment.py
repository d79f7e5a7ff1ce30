"""`AlignmentTrainer` on a tiny PaliGemma."""

import numpy as np
import pytest
import torch

from steerscope.bundle.bundle import Bundle
from steerscope.disk_cache import DiskCache
from steerscope.steering.alignment import AlignmentTrainer
from steerscope.steering.config import AlignmentConfig
from steerscope.steering.output_store import OutputStore
from steerscope.study.inputs import StudyInputs, open_output_store

pytest_plugins = ["tests.study.fixtures"]


@pytest.mark.slow
def test_training_lowers_loss_and_resumes_to_same_basis(
    tiny_bundle, custom_arguments, words_path, tmp_path, monkeypatch
):
    inputs = StudyInputs.from_arguments("scale", **custom_arguments, words=words_path)
    store = open_output_store(Bundle.open(tiny_bundle).manifest.checkpoint)
    arguments = (2, inputs.dataset, inputs.prompts[1:], [], AlignmentConfig(rank=3, steps=60, seed=5))
    expected = AlignmentTrainer(OutputStore(store.tower, DiskCache(tmp_path)), *arguments).train_basis()

    run_steps, start_steps, checkpoints = AlignmentTrainer.run_steps, [], []

    def interrupt_second_call(trainer, state, steps, progress):
        start_steps.append(steps.start)
        if len(start_steps) == 2:
            raise KeyboardInterrupt
        checkpoints.append(run_steps(trainer, state, steps, progress))
        return checkpoints[-1]

    monkeypatch.setattr(AlignmentTrainer, "run_steps", interrupt_second_call)
    with pytest.raises(KeyboardInterrupt):
        AlignmentTrainer(store, *arguments).train_basis()
    trainer = AlignmentTrainer(store, *arguments)
    resumed = trainer.train_basis()
    assert start_steps == [0, 20, 20, 40]
    np.testing.assert_array_equal(resumed.directions, expected.directions)

    restored = trainer.create_basis(trainer.pack_parameters(resumed))
    projectors = [basis.directions.T @ basis.directions for basis in (restored, resumed)]
    np.testing.assert_allclose(*projectors, atol=1e-4)
    np.testing.assert_allclose(restored.targets["high"], resumed.targets["high"], atol=1e-3)

    def compute_word_loss(parameters):
        batches = (
            trainer.compute_losses(torch.tensor(parameters), np.random.default_rng(seed))
            for seed in range(10)
        )
        return np.mean([float(losses["words"]) for losses in batches])

    assert compute_word_loss(checkpoints[-1][0]) < 0.7 * compute_word_loss(trainer.initialize_parameters())
