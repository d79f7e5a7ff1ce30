"""The passes that follow a prompt's: on a growing KV cache, or on a static one that CUDA graphs can use."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import Cache, DynamicCache

from steerscope.models import cuda
from steerscope.models.cpu.llama_decoder import MAX_ROWS, LlamaDecoder

TokenIds = list[list[int]]
CacheShape = tuple[int, int]  # rows, positions

DRAFT_WIDTH = 8  # tokens in a static pass that verifies a draft; each width needs its own graph
CAPACITY_STEP = 128  # positions; rounding up lets similar requests reuse a graph
MAX_IDLE_DECODERS = 8


class DynamicDecoder:
    max_draft_length = sys.maxsize

    def __init__(self, model: Any, cache: Cache) -> None:
        self._model, self._cache = model, cache

    def predict_tokens(self, ids: TokenIds) -> TokenIds:
        """Append each row of `ids` to the cache. Return the greedy next tokens, by position and then row."""
        inputs = torch.tensor(ids, device=self._model.device)
        logits = self._model(input_ids=inputs, cache=self._cache, use_cache=True).logits
        return logits.argmax(-1).T.tolist()

    def discard_tokens(self, count: int) -> None:
        self._cache.crop(-count)


class StaticDecoder:
    """The same interface, with fixed shapes and addresses. Unused rows and positions are padding."""

    max_draft_length = DRAFT_WIDTH - 1

    def __init__(self, model: Any, shape: CacheShape) -> None:
        self._model, self._length = model, 0
        self._cache = _StaticCache(model, shape)
        self._passes: dict[int, tuple[Tensor, Callable[[], Tensor]]] = {}

    def load_prompt(self, cache: Any) -> None:
        states = torch.stack([part for layer in cache.layers for part in (layer.keys, layer.values)])
        _, row_count, _, self._length, _ = states.shape
        self._cache.states.zero_()  # a mask does not hide an earlier generation's NaN
        self._cache.states[:, :row_count, :, : self._length] = states

    def predict_tokens(self, ids: TokenIds) -> TokenIds:
        row_count, token_count = len(ids), len(ids[0])
        width = 1 if token_count == 1 else DRAFT_WIDTH
        torch.add(self._cache.offsets, self._length, out=self._cache.positions)
        if width not in self._passes:
            buffer = self._cache.positions.new_zeros(self._cache.states.shape[1], width)
            run_pass = partial(_run_static_pass, self._model, self._cache, buffer)
            self._passes[width] = buffer, cuda.capture_graph(run_pass, buffer.device)
        buffer, replay = self._passes[width]
        buffer[:row_count, :token_count] = torch.tensor(ids)
        self._length += token_count
        return [position[:row_count] for position in replay().tolist()[:token_count]]

    def discard_tokens(self, count: int) -> None:
        self._length -= count


class DecoderPool:
    """Lends each static decoder to one generation at a time. It allocates nothing before the first."""

    def __init__(self, model: Any) -> None:
        self._model = model
        # No lock: the garbage collector may close a generator at any point, and dict operations are atomic.
        self._idle: dict[CacheShape, StaticDecoder] = {}

    @contextmanager
    def open_decoder(
        self, cache: Cache, row_count: int, max_new_tokens: int
    ) -> Iterator[DynamicDecoder | StaticDecoder | LlamaDecoder]:
        """A decoder that continues from the prompt in `cache`."""
        length = cache.get_seq_length() + max_new_tokens + DRAFT_WIDTH
        if not use_static_cache(self._model.device) or length > get_attention_window(self._model):
            weights = getattr(self._model, "llama_weights", None)
            if weights and row_count <= MAX_ROWS and weights.is_ready():
                yield LlamaDecoder(weights, cache, length)
            else:
                yield DynamicDecoder(self._model, cache)
            return
        shape = 1 << (row_count - 1).bit_length(), length + -length % CAPACITY_STEP
        decoder = self._idle.pop(shape, None) or StaticDecoder(self._model, shape)
        decoder.load_prompt(cache)
        try:
            yield decoder
        finally:
            self._idle[shape] = decoder
            for oldest in list(self._idle)[:-MAX_IDLE_DECODERS]:
                self._idle.pop(oldest, None)


def create_prompt_cache() -> Cache:
    """It keeps every position. A sliding-window layer's own cache cannot discard a rejected draft."""
    return DynamicCache()


def get_attention_window(model: Any) -> int:
    """The length of the longest sequence in which every layer attends to all earlier tokens."""
    return getattr(model.config.get_text_config(), "sliding_window", None) or sys.maxsize


def use_static_cache(device: torch.device) -> bool:
    """Without a graph, the padding is only extra work."""
    return cuda.is_usable(device)


class _StaticCache(Cache):
    """All layers share `positions`. transformers' StaticCache adds three kernels a layer to count them."""

    def __init__(self, model: Any, shape: CacheShape) -> None:
        super().__init__(layers=[])
        config, (row_count, capacity) = model.config.get_text_config(), shape
        head_width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        size = 2 * config.num_hidden_layers, row_count, config.num_key_value_heads, capacity, head_width
        self.states = torch.zeros(size, dtype=model.dtype, device=model.device)
        self.offsets = torch.arange(DRAFT_WIDTH, device=model.device)
        self.positions = self.offsets.clone()  # where the next pass writes

    def update(
        self, key_states: Tensor, value_states: Tensor, layer_idx: int, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        keys, values = self.states[2 * layer_idx], self.states[2 * layer_idx + 1]
        positions = self.positions[: key_states.shape[2]]
        return keys.index_copy_(2, positions, key_states), values.index_copy_(2, positions, value_states)

    def get_seq_length(self, layer_idx: int = 0) -> Any:
        return self.positions[0]  # a tensor, since a graph would freeze an int


def _run_static_pass(model: Any, cache: _StaticCache, ids: Tensor) -> Tensor:
    row_count, width = ids.shape
    is_future = torch.arange(cache.states.shape[3], device=ids.device) > cache.positions[:width, None]
    mask = (is_future.to(model.dtype) * torch.finfo(model.dtype).min).expand(row_count, 1, -1, -1)
    # Later callers replay the graph, so it must not depend on this caller's autocast state.
    with torch.autocast(ids.device.type, enabled=False):
        return model(input_ids=ids, attention_mask=mask, cache=cache, use_cache=True).logits.argmax(-1).T
