"""The trainable SAE: its forward pass and its losses."""

from typing import Any

import torch
from jaxtyping import Bool
from sae_lens import TopKTrainingSAE, TopKTrainingSAEConfig
from sae_lens.saes.sae import TrainStepInput, TrainStepOutput
from torch import Tensor
from torch.nn import functional as F

from steerscope.models.cpu.onednn import linear
from steerscope.models.device import autocast_bf16
from steerscope.sae.autoencoder import Patches, SparseCodes
from steerscope.sae.config import SAETrainingConfig
from steerscope.sae.normalization import OUTLIER_THRESHOLD
from steerscope.sae.top_k import select_top_k

AUXILIARY_PATCH_COUNT = 512  # of each batch, since the auxiliary loss is dense


def compute_patch_weights(patches: Patches) -> Tensor:
    """The loss weights of standardized `patches`. An outlier contributes as much as a median patch."""
    norm = patches.norm(dim=-1)
    return torch.where(norm < OUTLIER_THRESHOLD, 1.0, norm**-2)


def compute_weighted_loss(residual: Patches, weights: Tensor) -> Tensor:
    return (weights * residual.square().sum(-1)).mean()


class SparseTopK(TopKTrainingSAE):
    """SAELens's TopK with a weighted loss, whose decoding and gradients use only the active rows."""

    def __init__(self, width: int, config: SAETrainingConfig) -> None:
        neuron_count = config.expansion * width
        super().__init__(
            TopKTrainingSAEConfig(
                d_in=width,
                d_sae=neuron_count,
                k=min(config.k, neuron_count),
                decoder_init_norm=1.0,
                apply_b_dec_to_input=False,
                rescale_acts_by_decoder_norm=False,
                aux_loss_coefficient=1 / 32,  # Gao et al., arXiv 2406.04093
            )
        )
        self.W_enc.data = self.W_dec.data.clone().T  # each neuron's weights are contiguous

    def encode_top_k(self, patches: Patches, k: int) -> SparseCodes:
        values, indices = _TopKLinear.apply(patches, self.W_enc.T, self.b_enc, k)
        return SparseCodes(values.relu(), indices, self.cfg.d_sae)

    def decode_masked(self, codes: SparseCodes, mask: Bool[Tensor, "patch k"]) -> Patches:
        """Decode the entries of `codes` in `mask`, without the bias."""
        counts = mask.sum(1)
        starts, values = counts.cumsum(0) - counts, codes.values[mask]
        return F.embedding_bag(codes.indices[mask], self.W_dec, starts, per_sample_weights=values, mode="sum")

    def training_forward_pass(self, step_input: TrainStepInput) -> TrainStepOutput:
        patches = step_input.sae_in
        codes, weights = self.encode_top_k(patches, self.cfg.k), compute_patch_weights(patches)
        residual = patches - self.b_dec - self.decode_masked(codes, codes.values > 0)
        losses = {
            "mse_loss": compute_weighted_loss(residual, weights),
            "auxiliary_loss": self.compute_auxiliary_loss(step_input, residual.detach(), weights),
        }
        # The trainer reads the activations only to find the active neurons, so one row of counts is enough.
        counts, loss = codes.count_activations()[None], torch.stack(list(losses.values())).sum()
        return TrainStepOutput(patches, patches - residual, counts, codes.values, loss, losses)

    def compute_auxiliary_loss(
        self, step_input: TrainStepInput, residual: Patches, weights: Tensor
    ) -> Tensor:
        """The error of the dead neurons' reconstruction of `residual`."""
        if step_input.dead_neuron_mask is None or not step_input.dead_neuron_mask.any():
            return residual.new_zeros(())
        dead_ids = step_input.dead_neuron_mask.nonzero()[:, 0]
        rows, max_k = slice(AUXILIARY_PATCH_COUNT), self.cfg.d_in // 2
        pre_activations = F.linear(step_input.sae_in[rows], self.W_enc.T[dead_ids], self.b_enc[dead_ids])
        top = pre_activations.topk(min(max_k, len(dead_ids)), sorted=False)
        activations = torch.zeros_like(pre_activations).scatter(-1, top.indices, top.values)
        loss = compute_weighted_loss(activations @ self.W_dec[dead_ids] - residual[rows], weights[rows])
        return loss * self.cfg.aux_loss_coefficient * min(len(dead_ids) / max_k, 1.0)

    @torch.no_grad()
    def post_optimizer_step(self) -> None:
        self.W_dec /= self.W_dec.norm(dim=-1, keepdim=True)


class _TopKLinear(torch.autograd.Function):
    """The k largest outputs of a linear layer. The backward pass skips the others."""

    @staticmethod
    def forward(ctx: Any, patches: Patches, weight: Tensor, bias: Tensor, k: int) -> tuple[Tensor, Tensor]:
        with autocast_bf16(patches.device):
            values, indices = select_top_k(linear(patches, weight, bias), k)
        ctx.save_for_backward(patches, indices)
        ctx.neuron_count = len(weight)
        return values.float(), indices

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, Tensor, Tensor, None]:
        patches, indices = ctx.saved_tensors
        grad, neurons = grads[0].flatten(), indices.flatten()
        order, counts = neurons.argsort(stable=True), torch.bincount(neurons, minlength=ctx.neuron_count)
        rows, starts = order // indices.shape[1], counts.cumsum(0) - counts
        weight_grad = F.embedding_bag(rows, patches, starts, per_sample_weights=grad[order], mode="sum")
        return None, weight_grad, grad.new_zeros(ctx.neuron_count).index_add(0, neurons, grad), None
