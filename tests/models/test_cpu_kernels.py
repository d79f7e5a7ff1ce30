from copy import deepcopy

import pytest
import torch
from torch.nn import functional as F
from transformers import DynamicCache, LlamaConfig, LlamaForCausalLM

from steerscope.models.checkpoint import Checkpoint
from steerscope.models.cpu import layers, llama_kernels
from steerscope.models.cpu.attention import attend_by_head
from steerscope.models.cpu.compilation import prepare_kernels
from steerscope.models.cpu.llama_decoder import LlamaDecoder, LlamaWeights, is_plain_llama
from steerscope.models.cpu.onednn import linear
from steerscope.models.loading import load_stock_model


@pytest.mark.parametrize("shape", [(1, 12), (2, 1, 12), (3, 50, 12)])
def test_linear_matches_torch_values_and_gradients(shape):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(shape, requires_grad=True), torch.randn(7, 12), torch.randn(7)
    actual, expected = linear(x, weight, bias), F.linear(x, weight, bias)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(linear(x.detach(), weight.T.contiguous().T, bias), expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(out.square().sum(), x)[0] for out in (actual, expected)), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("max_copy_bytes", [1, 2**31])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (3, 50)])
def test_installed_layers_match_stock_values_and_gradients(tiny_model, monkeypatch, max_copy_bytes, shape):
    monkeypatch.setattr(layers, "MAX_COPY_BYTES", max_copy_bytes)
    assert prepare_kernels(llama_kernels.run_product_example, wait=True)
    stock = load_stock_model(Checkpoint.resolve(str(tiny_model)), torch.float32)[0].requires_grad_(False)
    model = layers.install_cpu_kernels(deepcopy(stock))
    torch.manual_seed(0)
    for name in "model.multi_modal_projector.linear", "model.language_model.layers.0.mlp.up_proj":
        layer, stock_layer = model.get_submodule(name), stock.get_submodule(name)
        for _ in range(3):  # the second call packs the weights
            x = torch.randn(*shape, layer.in_features, requires_grad=True)
            actual, expected = layer(x), stock_layer(x)
            torch.testing.assert_close(actual, expected)
            gradients = [torch.autograd.grad(out.square().sum(), x)[0] for out in (actual, expected)]
            torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
        assert (layer.weight is not None) == (max_copy_bytes == 1)


def test_pack_layers_replaces_dense_weights(tiny_model):
    stock = load_stock_model(Checkpoint.resolve(str(tiny_model)), torch.float32)[0].requires_grad_(False)
    model, ids = layers.install_cpu_kernels(deepcopy(stock)), torch.tensor([[5, 6, 7]])
    layers.pack_layers(model)
    assert model.lm_head.weight is None
    torch.testing.assert_close(model(ids).logits, stock(ids).logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1, 3, 4), (2, 3, 70, 8)])
def test_attend_by_head_matches_torch_values_and_gradients(shape):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for _ in range(3)]
    actual = attend_by_head(None, *inputs, None, 0.3)[0].transpose(1, 2)
    expected, output_grad = F.scaled_dot_product_attention(*inputs, scale=0.3), torch.randn(shape)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(out, inputs, output_grad) for out in (actual, expected)))


SIZES = {"vocab_size": 37, "hidden_size": 36, "intermediate_size": 50, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 10}


@pytest.mark.parametrize("dtype", [torch.bfloat16, pytest.param(torch.float32, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("row_count", "token_count", "thread_count"), [(1, 1, 1), (1, 6, 3), (5, 2, 2)])
@torch.inference_mode()
def test_llama_decoder_matches_transformers(dtype, row_count, token_count, thread_count):
    torch.manual_seed(0)
    model = LlamaForCausalLM(LlamaConfig(**SIZES, **HEADS, initializer_range=0.3)).requires_grad_(False)
    for parameter in model.parameters():
        parameter.data = (parameter + 0.2 * torch.randn_like(parameter)).bfloat16().float()
    ids, cache = torch.randint(37, (row_count, 7 + 2 * token_count)), DynamicCache()
    expected = model(ids).logits[:, 7:].split(token_count, 1)
    model(ids[:, :7], cache=cache, use_cache=True)
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.to(dtype)
    weights = LlamaWeights(model)
    assert weights.is_ready(wait=True)
    decoder = LlamaDecoder(weights, cache, ids.shape[1])
    decoder.compute_logits([[1, 2]] * row_count, thread_count)
    decoder.discard_tokens(2)
    for step_ids, logits in zip(ids[:, 7:].split(token_count, 1), expected, strict=True):
        actual = decoder.compute_logits(step_ids.tolist(), thread_count)
        torch.testing.assert_close(torch.from_numpy(actual), logits, atol=1e-4, rtol=1e-4)
    for kernel in llama_kernels.run_block, llama_kernels.compute_logits:  # none was compiled in this process
        assert len(kernel.stats.cache_hits) == len(kernel.signatures)


@pytest.mark.parametrize(
    "option",
    [
        {"mlp_bias": True},
        {"hidden_act": "gelu"},
        {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}},
    ],
)
def test_other_llamas_keep_stock_decoding(option):
    assert is_plain_llama(LlamaConfig()) and not is_plain_llama(LlamaConfig(**option))
