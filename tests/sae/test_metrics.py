"""Explained variance, and its confidence interval."""

import numpy as np
import pytest
import torch

from steerscope.bootstrap import estimate_statistic
from steerscope.sae.metrics import VarianceAccumulator


@pytest.mark.parametrize("noise", [None, 0.0, 0.5])
def test_explained_variance_subtracts_large_mean(noise):
    torch.manual_seed(0)
    patches = 1000 + torch.randn(6, 50, 4) + torch.randn(6, 1, 4)
    mean = patches.mean((0, 1))
    reconstructions = (
        mean.expand_as(patches) if noise is None else patches + noise * torch.randn_like(patches)
    )
    accumulator = VarianceAccumulator()
    for image, reconstruction in zip(patches, reconstructions, strict=True):
        accumulator.add_image(image, reconstruction)
    expected = 1 - (patches - reconstructions).square().sum() / (patches - mean).square().sum()
    assert accumulator.estimate_explained_variance()["value"] == pytest.approx(
        0 if noise is None else float(expected), abs=1e-4
    )


def test_interval_ignores_repeats_within_cluster():
    scores = np.random.default_rng(0).random(6)
    single = estimate_statistic(lambda rows: scores[rows].mean(), np.arange(6))
    repeated = estimate_statistic(lambda rows: scores.repeat(50)[rows].mean(), np.arange(6).repeat(50))
    assert single["low"] < single["value"] < single["high"]
    assert repeated == pytest.approx({**single, "n": 300})
