"""The training step against SAELens's, and training on synthetic data."""

import numpy as np
import pytest
import torch
from sae_lens.saes.sae import TrainStepInput

from steerscope.sae.activation_store import read_shard
from steerscope.sae.architectures import SparseTopK, compute_patch_weights
from steerscope.sae.config import SAETrainingConfig
from steerscope.sae.normalization import PatchNorms
from steerscope.sae.top_k import select_top_k
from steerscope.sae.training import train_autoencoder


def create_step_input(patches, dead_neuron_mask=None):
    return TrainStepInput(patches, {}, dead_neuron_mask, n_training_steps=0, is_logging_step=False)


@pytest.fixture
def full_precision(monkeypatch):
    monkeypatch.setattr("steerscope.models.device.has_fast_bf16", lambda device: False)


@pytest.mark.parametrize("seed", range(4))
def test_sparse_topk_matches_dense_loss_and_gradients(seed, full_precision):
    torch.manual_seed(seed)
    sae, patches = SparseTopK(16, SAETrainingConfig(expansion=4, k=5)), torch.randn(40, 16) / 4
    with torch.no_grad():
        for parameter in sae.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    step_input = create_step_input(patches, torch.rand(64) < 0.1 * seed)
    actual = sae.training_forward_pass(step_input)
    expected = super(SparseTopK, sae).training_forward_pass(step_input)
    torch.testing.assert_close(actual.loss, expected.loss)
    torch.testing.assert_close(
        *(torch.autograd.grad(output.loss, list(sae.parameters())) for output in (actual, expected))
    )
    assert torch.equal(actual.feature_acts[0] > 0, (expected.feature_acts > 0).any(0))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize(
    ("shape", "k"), [((150, 3072), 32), ((3, 40), 40), ((2, 2**16), 5), ((2, 70_000), 5)]
)
def test_select_top_k_matches_torch(shape, k, dtype):
    torch.manual_seed(0)
    values = (torch.randn(shape) + torch.linspace(-9, 3, shape[0])[:, None]).to(
        dtype
    )  # some rows are negative
    values[:, ::7] = 0
    top_values, indices = select_top_k(values, k)
    assert torch.equal(top_values.sort(descending=True).values, values.topk(k).values)
    assert torch.equal(values.gather(1, indices), top_values) and indices.sort().values.diff().all()


@pytest.mark.filterwarnings("ignore:.*one matryoshka level")
def test_patch_weights_scale_outlier_to_median():
    patches = torch.eye(3) * torch.tensor([1.0, 2.9, 12.0])
    torch.testing.assert_close(
        compute_patch_weights(patches) * patches.square().sum(1), torch.tensor([1.0, 2.9**2, 1.0])
    )


def test_training_recovers_directions_despite_offset_and_outliers(tmp_path):
    rng = np.random.default_rng(0)
    directions = np.linalg.qr(rng.normal(size=(16, 16))).Q
    images = 5 + (rng.uniform(1, 2, (8, 256, 2, 1)) * directions[rng.integers(12, size=(8, 256, 2))]).sum(2)
    images[:, :5] += 30 * directions[15]
    shards = [tmp_path / f"{index}.npy" for index in range(8)]
    for shard, image in zip(shards, images, strict=True):
        np.save(shard, image.astype(np.float16))
    patches = torch.cat([read_shard(shard) for shard in shards])
    norms = PatchNorms.from_patches(patches)
    config = SAETrainingConfig(expansion=2, k=3, epochs=60, batch=256, learning_rate=1e-2)
    sae = train_autoencoder(shards, norms, config)

    inliers = patches[norms.compute_inlier_mask(patches)]
    assert len(inliers) == 8 * 251
    squared_error = (sae.decode(sae.encode(inliers)) - inliers).square().sum()
    assert squared_error < 0.1 * inliers.var(0).sum() * len(inliers)
    assert np.median((directions[:12] @ sae.decoder.numpy().T).max(1)) > 0.9
