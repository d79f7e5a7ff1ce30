"""Decoding on the static KV cache against the growing one. On a GPU, the static passes are CUDA graphs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from copy import deepcopy

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoModelForImageTextToText

from scripts.support.random_checkpoints import TEXT_CONFIG, save_paligemma
from steerscope.models import kv_cache
from steerscope.models.checkpoint import Checkpoint
from steerscope.models.generation import generate_captions, generate_tokens
from steerscope.models.loading import load_vlm
from tests.models.checkpoints import resolve_checkpoint

TOKEN_COUNT = 20

pytestmark = pytest.mark.filterwarnings("error:CUDA graph capture failed")


@pytest.fixture(scope="module", params=["smolvlm", "gemma", "gemma2", "gemma3-tiny", "llava-tiny"])
def model(request, tmp_path_factory):
    model = load_vlm(resolve_checkpoint(request.param, tmp_path_factory))
    model.stop_token_ids = []  # so that every answer has TOKEN_COUNT tokens
    return model


def create_tokens(model, row_count):
    shape = row_count, model.processor.image_seq_len if hasattr(model.processor, "image_seq_len") else 16
    width = model.model.config.get_text_config().hidden_size
    return torch.randn(*shape, width, generator=torch.Generator().manual_seed(0))


def generate_steps(model, tokens, drafts=()):
    return list(generate_tokens(model, tokens, model.default_prompt, TOKEN_COUNT, drafts))


def generate_expected_steps(model, tokens):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kv_cache, "use_static_cache", lambda device: False)
        return generate_steps(model, tokens)


@pytest.fixture(autouse=True)
def force_static_cache(monkeypatch):
    monkeypatch.setattr(kv_cache, "use_static_cache", lambda device: True)


@pytest.mark.parametrize("row_count", [1, 3])
def test_static_decoder_matches_dynamic_decoder(model, row_count):
    tokens = create_tokens(model, row_count)
    assert generate_steps(model, tokens) == generate_expected_steps(model, tokens)
    assert (4 if row_count == 3 else 1, 128) in model.decoder_pool._idle


def test_static_decoder_discards_rejected_drafts(model):
    tokens = create_tokens(model, 1)
    expected = generate_expected_steps(model, tokens)
    (answer,) = expected[-1]
    for draft in (answer, [*answer[:6], 7, *answer[6:]], answer[::-1]):
        assert generate_steps(model, tokens, [draft]) == expected


def test_static_decoder_clears_nan_before_reuse(model):
    tokens = create_tokens(model, 1)
    generate_steps(model, tokens * torch.nan)
    assert generate_steps(model, tokens) == generate_expected_steps(model, tokens)


@pytest.mark.parametrize("width", [1, kv_cache.DRAFT_WIDTH])
def test_static_pass_uses_no_host_data(model, width):
    """A graph cannot capture a host copy. Reading a meta tensor raises, and the mode records CPU tensors."""
    device_types = set()

    class DeviceRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            device_types.update(leaf.device.type for leaf in tree_leaves(args) if torch.is_tensor(leaf))
            return function(*args, **(kwargs or {}))

    with torch.device("meta"):
        meta_model = AutoModelForImageTextToText.from_config(deepcopy(model.model.config)).eval()
    cache = kv_cache._StaticCache(meta_model, (2, 128))
    ids = torch.zeros(2, width, dtype=torch.long, device="meta")
    with pytest.MonkeyPatch.context() as patch, torch.no_grad(), DeviceRecorder():
        patch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it rejects the meta device
        assert kv_cache._run_static_pass(meta_model, cache, ids).shape == (width, 2)
    assert device_types == {"meta"}


def test_decoder_pool_isolates_interleaved_generations(model):
    rows = create_tokens(model, 2).split(1)
    expected = [generate_expected_steps(model, row) for row in rows]
    assert expected[0] != expected[1]
    generators = [generate_tokens(model, row, model.default_prompt, TOKEN_COUNT) for row in rows]
    assert list(zip(*generators, strict=True)) == list(zip(*expected, strict=True))


def test_decoder_pool_isolates_threads(model):
    rows = create_tokens(model, 3).split(1)
    expected = [generate_expected_steps(model, row) for row in rows]
    with ThreadPoolExecutor(len(rows)) as executor:
        assert list(executor.map(lambda row: generate_steps(model, row), rows)) == expected


def test_decoder_pool_reuses_decoder_of_closed_generation(tiny_model):
    model = load_vlm(Checkpoint.resolve(str(tiny_model)))
    assert not model.decoder_pool._idle
    decoders = []
    for _ in range(2):
        generator = generate_tokens(model, create_tokens(model, 1), model.default_prompt, TOKEN_COUNT)
        next(generator)
        assert not model.decoder_pool._idle
        generator.close()
        decoders += model.decoder_pool._idle.values()
    first, second = decoders
    assert first is second


def test_decoder_pool_evicts_oldest_decoder(tiny_model, monkeypatch):
    monkeypatch.setattr(kv_cache, "MAX_IDLE_DECODERS", 2)
    model = load_vlm(Checkpoint.resolve(str(tiny_model)))
    for row_count in (1, 2, 4, 2, 1):
        tokens = create_tokens(model, row_count)
        assert generate_steps(model, tokens) == generate_expected_steps(model, tokens)
    assert list(model.decoder_pool._idle) == [(2, 128), (1, 128)]


def test_decoder_pool_uses_dynamic_cache_beyond_sliding_window(tmp_path):
    model = load_vlm(
        Checkpoint.resolve(str(save_paligemma(tmp_path, "gemma2", text=TEXT_CONFIG | {"sliding_window": 32})))
    )
    assert generate_captions(model, create_tokens(model, 2), model.default_prompt, TOKEN_COUNT)
    assert not model.decoder_pool._idle
