"""Fine-tunes an SAE on squared error plus the KL divergence of the captions (Karvonen, arXiv 2503.17272).

Only the decoder is trained, so every neuron fires exactly where it did.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm import trange

from steerscope.models.generation import generate_tokens
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS
from steerscope.sae.activation_store import read_shard
from steerscope.sae.autoencoder import Patches, SparseAutoencoder
from steerscope.steering.runner import ModelRunner

LEARNING_RATE = 2e-4  # for the decoder's unit rows; it decays linearly to 0


@torch.enable_grad()
def fine_tune_decoder(runner: ModelRunner, shards: Sequence[Path], step_count: int) -> SparseAutoencoder:
    """The SAE of `runner` after `step_count` steps, each on one image of `shards`."""
    original = runner.sae.autoencoder
    decoder, bias = (weight.clone().requires_grad_() for weight in (original.decoder, original.decoder_bias))
    sae = replace(original, decoder=decoder, decoder_bias=bias)
    optimizer = torch.optim.Adam([decoder, bias], LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, step_count)
    order = np.random.default_rng(0).permutation(len(shards))
    for step in trange(step_count, desc="Fine-tuning the SAE", unit="step"):
        squared_error, divergence = compute_losses(runner, sae, read_shard(shards[order[step % len(order)]]))
        # The divergence is rescaled to the size of the squared error, as in the paper.
        (squared_error + divergence * (squared_error / (divergence + 1e-8)).detach()).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return replace(original, decoder=decoder.detach(), decoder_bias=bias.detach())


def compute_losses(runner: ModelRunner, sae: SparseAutoencoder, patches: Patches) -> tuple[Tensor, Tensor]:
    """The squared error on the inlier patches, and the mean divergence over the model's own caption."""
    vlm, reconstruction = runner.vlm, sae.decode(sae.encode(patches))
    tokens = runner.forward_from_layer(patches[None]).tokens
    *_, answers = generate_tokens(vlm, tokens, vlm.default_prompt, DEFAULT_MAX_NEW_TOKENS)

    def compute_log_probs(image_tokens: Tensor) -> Tensor:
        options = {"use_cache": False, "logits_to_keep": len(answers[0]) + 1}
        logits = vlm.run_prompt(image_tokens, vlm.default_prompt, answers, **options).logits
        return logits[0, :-1].float().log_softmax(-1).cpu()

    expected = compute_log_probs(tokens)
    actual = compute_log_probs(runner.forward_from_layer(reconstruction[None]).tokens)
    errors = (reconstruction - patches)[runner.sae.norms.compute_inlier_mask(patches)]
    return errors.square().sum(1).mean(), F.kl_div(actual, expected, reduction="batchmean", log_target=True)
