"""Replacing a frozen model's layers with oneDNN's."""

from threading import Lock
from typing import Any

import torch
from cachetools import LRUCache, cached
from torch import Tensor, nn
from transformers import AttentionInterface

from steerscope.allocator import trim_heap
from steerscope.models.cpu.attention import attend_by_head
from steerscope.models.cpu.llama_decoder import LlamaWeights, is_plain_llama
from steerscope.models.cpu.onednn import (
    MAX_PACKED_WEIGHTS,
    is_mkl_tensor,
    multiply_untransposed,
    multiply_weight,
    pack_weight,
)

MAX_COPY_BYTES = 2**31  # for each kind of second copy of a model's weights
MIN_LONG_SEQUENCE = 512
MAX_STREAMED_ROWS = 8  # more repay oneDNN's reordering of unpacked weights


def install_cpu_kernels(model: Any) -> Any:
    """Make a frozen model compute in fp32, in place. Gradients reach its inputs."""
    if not is_mkl_tensor(next(model.parameters())):
        return model.float()
    copies: LRUCache[Any, Tensor] = LRUCache(MAX_COPY_BYTES, lambda w: w.numel() * w.element_size())
    repack: Any = cached(copies, lock=Lock())(_repack_weight)
    vision = getattr(model.config, "vision_config", model.config)
    is_long = (vision.image_size // vision.patch_size) ** 2 >= MIN_LONG_SEQUENCE
    # Without AVX-512, MKL leaves nothing unused on a long sequence, and the stock tower is the faster.
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    skipped_modules = set(model.get_encoder("image").modules()) if is_long and not has_avx512 else set()
    llama_layers = _list_llama_layers(model)
    # A large fp32 checkpoint stays mapped from its file. Packing would copy all of it, for little gain.
    is_large = sum(it.nbytes for it in model.parameters() if it.dtype == torch.float32) > MAX_COPY_BYTES
    for module in model.modules():
        is_linear = type(module) is nn.Linear and module not in skipped_modules
        is_packed = is_linear and not is_large and module.weight.numel() <= MAX_PACKED_WEIGHTS
        if is_linear:
            module.__class__ = _PackedLinear if is_packed else _OneDnnLinear
            module.repack, module.keeps_weight = repack, module in llama_layers
        for name, parameter in module.named_parameters(recurse=False):
            if not (is_packed and name == "weight"):
                parameter.data = parameter.data.float()
    if llama_layers:
        model.llama_weights = LlamaWeights(model)
    if is_long and has_avx512:
        AttentionInterface.register("by_head", attend_by_head)
        vision._attn_implementation = "by_head"
    return model


def pack_layers(model: nn.Module) -> None:
    """Pack every layer now, in a process that will use them often."""
    for module in model.modules():
        if isinstance(module, _PackedLinear):
            module.is_used = True
            module.get_weight()


def _list_llama_layers(model: Any) -> set[nn.Linear]:
    """The layers that `LlamaDecoder` reads unpacked, if it fits the model and the copy fits in memory."""
    if not (hasattr(model, "lm_head") and is_plain_llama(model.config)):
        return set()
    layers = {it for it in (*model.get_decoder().modules(), model.lm_head) if type(it) is nn.Linear}
    return layers if sum(layer.weight.nbytes for layer in layers) <= MAX_COPY_BYTES else set()


class _OneDnnLinear(nn.Linear):
    """It reads its fp32 weights as PyTorch stores them."""

    repack: Any

    def forward(self, input: Tensor) -> Tensor:
        x = input.bfloat16() if torch.is_autocast_enabled("cpu") else input.float()
        return _FrozenMatmul.apply(x, self) if x.requires_grad else self.compute_product(x)

    def compute_product(self, x: Tensor) -> Tensor:
        weight = self.get_weight() if x.dtype == torch.float32 else self.repack(self, x.dtype, False)
        is_few_rows = x.numel() <= MAX_STREAMED_ROWS * self.in_features
        if is_few_rows and self.bias is None and not weight.is_mkldnn:
            return _stream_weight(x, weight)
        return multiply_weight(x, weight, None if self.bias is None else self.bias.detach().to(x.dtype))

    def get_weight(self) -> Tensor:
        return self.get_dense_weight()

    def get_dense_weight(self) -> Tensor:
        return self.weight.float().contiguous()


class _PackedLinear(_OneDnnLinear):
    """From their second use, its weights are kept in oneDNN's own layout, which saves a copy at every call.

    A process that writes one caption would spend longer on filling that memory than it saves.
    """

    keeps_weight: bool
    _packed: Tensor | None = None
    is_used = False

    def get_weight(self) -> Tensor:
        if self._packed is not None:
            return self._packed
        # A later call may need gradients, which a tensor from inference mode would refuse.
        with torch.inference_mode(False):
            packed = pack_weight(self.get_dense_weight())
        if self.is_used:
            self._packed = packed
            if not self.keeps_weight:
                self.weight = None  # type: ignore[assignment]
                trim_heap()  # or every replaced weight would count toward the peak
        self.is_used = True
        return packed

    def get_dense_weight(self) -> Tensor:
        if (weight := self.weight) is not None:
            return weight.float()
        return self.get_weight().to_dense()


class _FrozenMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: _OneDnnLinear) -> Tensor:
        ctx.layer = layer
        return layer.compute_product(x)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        if grads[0].dtype == torch.float32:  # a cached fp32 transpose would double the weights' memory
            return multiply_untransposed(grads[0], ctx.layer.get_dense_weight()), None
        return multiply_weight(grads[0], ctx.layer.repack(ctx.layer, grads[0].dtype, True), None), None


def _stream_weight(x: Tensor, weight: Tensor) -> Tensor:
    """x @ weight.T, at the rate at which memory is read."""
    from steerscope.models.cpu import compilation, llama_kernels  # Numba is slow to import

    if not compilation.prepare_kernels(llama_kernels.run_product_example):
        return multiply_weight(x, weight, None)
    rows = x.detach().reshape(-1, x.shape[-1]).contiguous().numpy()
    out = llama_kernels.multiply_rows(rows, weight.detach().numpy(), torch.get_num_threads())
    return torch.from_numpy(out).reshape(*x.shape[:-1], len(weight))


def _repack_weight(layer: _OneDnnLinear, dtype: torch.dtype, transposed: bool) -> Tensor:
    weight = layer.get_dense_weight().to(dtype)
    return pack_weight(weight.T if transposed else weight)
