"""An SAE's reconstruction quality on held-out images."""

from collections.abc import Iterable
from itertools import batched
from typing import Any

import numpy as np
import torch

from steerscope.bootstrap import estimate_statistic
from steerscope.models.generation import generate_tokens
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS
from steerscope.models.scoring import compute_token_log_probs
from steerscope.models.vlm import VLM, ImageTokens
from steerscope.sae.autoencoder import Patches
from steerscope.sae.metrics import VarianceAccumulator
from steerscope.steering.runner import ModelRunner

BATCH_SIZE = 10


def measure_sae_quality(runner: ModelRunner, images: Iterable[Patches]) -> dict[str, Any]:
    """The metrics of `runner`'s SAE, under a manifest's keys. `images` holds each image's activations."""
    sae, norms = runner.sae.autoencoder, runner.sae.norms
    all_variance, inlier_variance = VarianceAccumulator(), VarianceAccumulator()
    activation_counts, patch_count, inlier_count = torch.zeros(sae.neuron_count, dtype=torch.long), 0, 0
    losses = []
    for batch in batched(images, BATCH_SIZE):
        variants = []
        for patches in batch:
            codes, inlier_mask = sae.encode(patches), norms.compute_inlier_mask(patches)
            reconstruction = sae.decode(codes)
            all_variance.add_image(patches, reconstruction)
            inlier_variance.add_image(patches[inlier_mask], reconstruction[inlier_mask])
            activation_counts += codes.count_activations()
            patch_count += len(patches)
            inlier_count += int(inlier_mask.sum())
            variants.append(runner.forward_from_layer(torch.stack([patches, reconstruction])).tokens)
        mean_tokens = runner.forward_from_layer(norms.center.expand_as(patches)[None]).tokens
        losses += _compute_caption_losses(
            runner.vlm, *torch.stack(variants, dim=1), mean_tokens.expand(len(batch), -1, -1)
        )
    loss_table = np.array(losses)

    def compute_loss_recovered(rows: np.ndarray) -> float:
        unedited, with_sae, with_mean = loss_table[rows].sum(0)
        return float((with_mean - with_sae) / (with_mean - unedited))

    return {
        "images": len(loss_table),
        "active_neurons_per_patch": int(activation_counts.sum()) / patch_count,
        "share_never_firing": float((activation_counts == 0).float().mean()),
        "share_ordinary_patches": inlier_count / patch_count,
        "explained_variance_ordinary": inlier_variance.estimate_explained_variance(),
        "explained_variance_all": all_variance.estimate_explained_variance(),
        "caption_loss_recovered": estimate_statistic(compute_loss_recovered, np.arange(len(loss_table))),
    }


def _compute_caption_losses(vlm: VLM, *variants: ImageTokens) -> list[list[float]]:
    """For each image, each variant's summed loss on the caption of the first."""
    *_, captions = generate_tokens(vlm, variants[0], vlm.default_prompt, DEFAULT_MAX_NEW_TOKENS)
    scores = [compute_token_log_probs(vlm, tokens, vlm.default_prompt, captions) for tokens in variants]
    return [[-float(log_probs.sum()) for log_probs in image] for image in zip(*scores, strict=True)]
