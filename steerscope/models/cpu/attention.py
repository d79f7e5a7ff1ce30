"""A tower's attention on a CPU, through oneDNN's products."""

from typing import Any

import torch
from torch import Tensor, nn

from steerscope.models.cpu.onednn import linear


def attend_by_head(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """A tower's unmasked attention. One head's scores fit in the processor's cache."""
    heads = zip(*(part.flatten(0, 1) for part in (query * scaling, key, value)), strict=True)
    outputs = torch.stack([_HeadAttention.apply(*head) for head in heads])
    return outputs.unflatten(0, query.shape[:2]).transpose(1, 2), None


class _HeadAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        probabilities = linear(query, key).softmax(-1)
        ctx.save_for_backward(query, key, value, probabilities)
        return linear(probabilities, value.T)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value, probabilities = (it.to(grads[0].dtype) for it in ctx.saved_tensors)
        scores_grad = torch._softmax_backward_data(linear(grads[0], value), probabilities, -1, value.dtype)
        return linear(scores_grad, key.T), scores_grad.T @ query, probabilities.T @ grads[0]
