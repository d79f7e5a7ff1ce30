"""Encoding, storage and calibration."""

import pytest
import torch
from sae_lens import SAE

from steerscope.models.patch_grid import PatchGrid
from steerscope.sae.autoencoder import SparseAutoencoder
from steerscope.sae.calibration import CalibratedSAE
from steerscope.sae.normalization import PatchNorms


def calibrate_identity_sae(patches, k):
    autoencoder = SparseAutoencoder(torch.eye(2), torch.zeros(2), torch.eye(2), torch.zeros(2), k, {})
    return CalibratedSAE.from_activations(autoencoder, PatchNorms(torch.zeros(2), 1.0), [patches])


def compute_image_activations(sae, patches):
    return sae.encode_patches(patches, PatchGrid(1, len(patches), 0)).pool_top_patches(2).tolist()


def test_saved_autoencoder_matches_saelens(tmp_path):
    torch.manual_seed(0)
    weights = torch.randn(40, 8), torch.randn(40), torch.randn(40, 8), torch.randn(8)
    SparseAutoencoder(*weights, 6, {}).save(tmp_path)
    sae, reference = SparseAutoencoder.load(tmp_path), SAE.load_from_disk(tmp_path)
    patches = torch.randn(30, 8)
    torch.testing.assert_close(sae.encode(patches).to_dense(), reference.encode(patches))
    torch.testing.assert_close(sae.decode(sae.encode(patches)), reference(patches), atol=1e-4, rtol=1e-4)


def test_calibration_ignores_outlier_patches():
    patches = torch.tensor([[2.0, 0], [1, 0], [50, 0], [0, 40]])
    sae = calibrate_identity_sae(patches, k=1)
    assert sae.scale.tolist() == compute_image_activations(sae, patches) == [2, 0]
    assert sae.frequency.tolist() == [1, 0]
    assert compute_image_activations(sae, patches[2:]) == [0, 0]


def test_pooling_averages_top_patches():
    patches = torch.stack([torch.linspace(0, 2, 64), torch.eye(64)[0]], dim=1)
    sae = calibrate_identity_sae(patches, k=2)
    assert compute_image_activations(sae, patches) == pytest.approx([2 - 1 / 63, 0.5])
