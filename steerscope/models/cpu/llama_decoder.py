"""Decoding through `llama_kernels`, for a Llama language model on a CPU."""

from threading import get_ident
from typing import Any

import numpy as np
import torch
from torch import nn

MAX_ROWS = 16  # of tokens in a pass; beyond it, oneDNN's products are the faster


def is_plain_llama(config: Any) -> bool:
    """Whether the kernels compute the language model of `config`."""
    text = config.get_text_config()
    return (
        text.model_type == "llama"
        and text.hidden_act == "silu"
        and not (text.attention_bias or text.mlp_bias)
        and text.rope_parameters["rope_type"] in ("default", "linear", "llama3")  # independent of the length
    )


class LlamaWeights:
    """Views of a model's weights, for the kernels."""

    def __init__(self, model: Any) -> None:
        self.decoder = model.get_decoder()
        self.blocks = [_view_block(block) for block in self.decoder.layers]
        self.head = _view_weight(model.lm_head), self.decoder.norm.weight.numpy()
        self.epsilon = float(self.decoder.config.rms_norm_eps)

    def is_ready(self, wait: bool = False) -> bool:
        """Whether the kernels are compiled. Until then, transformers decodes."""
        from steerscope.models.cpu import compilation, llama_kernels  # Numba is slow to import

        dtypes = self.blocks[0][0][0].dtype.name, self.head[0].dtype.name
        return compilation.prepare_kernels(llama_kernels.run_block_example, *dtypes, wait=wait)


class LlamaDecoder:
    """The interface of `kv_cache.DynamicDecoder`, for up to `capacity` positions."""

    max_draft_length = MAX_ROWS - 1

    def __init__(self, weights: LlamaWeights, cache: Any, capacity: int) -> None:
        self._weights = weights
        row_count, head_count, self._length, width = cache.layers[0].keys.shape
        self._states = np.empty((len(cache.layers), 2, row_count, head_count, capacity, width), np.float32)
        for states, layer in zip(self._states, cache.layers, strict=True):
            states[0, :, :, : self._length] = layer.keys.float().numpy()
            states[1, :, :, : self._length] = layer.values.float().numpy()
        rotation = weights.decoder.rotary_emb(torch.empty(0), torch.arange(capacity)[None])
        self._rotation = torch.cat(rotation).numpy()

    def predict_tokens(self, ids: list[list[int]]) -> list[list[int]]:
        from steerscope.models.cpu.compilation import set_thread_count  # Numba is slow to import

        # Gradio may advance a generator in another thread than the one that began it.
        set_thread_count(get_ident(), thread_count := torch.get_num_threads())
        return self.compute_logits(ids, thread_count).argmax(-1).T.tolist()

    def discard_tokens(self, count: int) -> None:
        self._length -= count

    def compute_logits(self, ids: list[list[int]], thread_count: int) -> np.ndarray:
        """Append each row of `ids` to the cache. Return the logits, by row and then position."""
        from steerscope.models.cpu import llama_kernels  # Numba is slow to import

        weights, start = self._weights, self._length
        self._length += len(ids[0])
        assert self._length <= self._rotation.shape[1], "the kernels do not check their indices"
        hidden = weights.decoder.embed_tokens(torch.tensor(ids)).flatten(0, 1).numpy()
        for block, states in zip(weights.blocks, self._states, strict=True):
            llama_kernels.run_block(
                hidden, *block, states, self._rotation, start, weights.epsilon, thread_count
            )
        logits = llama_kernels.compute_logits(hidden, *weights.head, weights.epsilon, thread_count)
        return logits.reshape(len(ids), len(ids[0]), -1)


def _view_block(block: Any) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
    attention, mlp = block.self_attn, block.mlp
    layers = [attention.q_proj, attention.k_proj, attention.v_proj, attention.o_proj]
    layers += [mlp.gate_proj, mlp.up_proj, mlp.down_proj]
    norms = block.input_layernorm.weight.numpy(), block.post_attention_layernorm.weight.numpy()
    return tuple(map(_view_weight, layers)), norms


def _view_weight(layer: nn.Linear) -> np.ndarray:
    """NumPy has no bf16, so those weights go as their bits."""
    weight = layer.weight.detach()
    return (weight.view(torch.uint16) if weight.dtype == torch.bfloat16 else weight).numpy()
