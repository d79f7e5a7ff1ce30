"""Matrix products in oneDNN. PyTorch sends fp32 to MKL, which underuses an AMD processor."""

import torch
from torch import Tensor
from torch.nn import functional as F

LAYOUT_ROW_COUNT = 256  # oneDNN chooses a layout for this many
MIN_BACKWARD_ROWS = 128  # fewer do not repay oneDNN's reordering of the weights
MAX_PACKED_WEIGHTS = 2**26  # a larger layer shares its weights with the embedding, and packing copies them


def is_mkl_tensor(tensor: Tensor) -> bool:
    # Not `is_cpu`, which stays true for a tensor that ZeroGPU reports on "cuda".
    return tensor.device.type == "cpu" and torch.backends.mkl.is_available()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, for weights that change or are used once."""
    needs_grad = torch.is_grad_enabled() and any(
        it is not None and it.requires_grad for it in (x, weight, bias)
    )
    if needs_grad or not is_mkl_tensor(x) or torch.is_autocast_enabled("cpu"):
        return F.linear(x, weight, bias)
    return multiply_weight(x.contiguous(), weight.contiguous(), bias)


def pack_weight(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), LAYOUT_ROW_COUNT)


def multiply_weight(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """x @ weight.T + bias. `weight` must be packed or contiguous."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def multiply_untransposed(x: Tensor, weight: Tensor) -> Tensor:
    """x @ weight, as a transposed 1 x 1 convolution, which needs no transposed copy of `weight`."""
    rows = x.reshape(-1, x.shape[-1]).contiguous()
    if len(rows) < MIN_BACKWARD_ROWS or weight.numel() > MAX_PACKED_WEIGHTS:
        return x @ weight
    pixels, kernel = rows[None, :, None].permute(0, 3, 1, 2), weight[:, :, None, None]
    out = torch.ops.mkldnn._convolution_transpose_pointwise(
        pixels, kernel, None, (0, 0), (0, 0), (1, 1), (1, 1), 1, "none", [], ""
    )
    return out[0, :, :, 0].T.reshape(*x.shape[:-1], -1)
