import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from scripts.support.random_checkpoints import TEXT_CONFIG, save_paligemma
from steerscope import InputError
from steerscope.models.checkpoint import Checkpoint
from steerscope.models.loading import load_vlm
from tests.support.fine_tunes import LANGUAGE_MODULES, save_lora


@torch.no_grad()
@pytest.mark.filterwarnings("ignore:.*tie_word_embeddings")
@pytest.mark.parametrize(
    ("target_modules", "options"),
    [(LANGUAGE_MODULES, {}), ("all-linear", {"use_dora": True}), (["lm_head"], {})],
)
def test_merged_adapter_matches_peft(tmp_path, target_modules, options):
    base = save_paligemma(tmp_path / "base", text=TEXT_CONFIG | {"tie_word_embeddings": True})
    stock = save_lora(base, tmp_path / "lora", target_modules, **options)
    model = load_vlm(Checkpoint.resolve(str(tmp_path / "lora")))
    ids = torch.tensor([model.get_prompt_ids("caption en")])
    inputs = {"input_ids": ids, "pixel_values": torch.randn(1, 3, 56, 56), "token_type_ids": 0 * ids}
    expected = stock(**inputs).logits
    actual = model.model(**{name: value.to(model.device) for name, value in inputs.items()}).logits.cpu()
    torch.testing.assert_close(actual, expected, atol=2e-3, rtol=0)
    with stock.disable_adapter():
        assert (stock(**inputs).logits - expected).abs().max() > 0.1


def test_adapter_revision_covers_base_weights(tmp_path):
    save_lora(save_paligemma(tmp_path / "base"), tmp_path / "lora")
    before = Checkpoint.resolve(str(tmp_path / "lora"))
    save_paligemma(tmp_path / "base", seed=1)
    assert Checkpoint.resolve(str(tmp_path / "lora")).revision != before.revision
    with pytest.raises(InputError, match="base' are not those that the bundle was made for"):
        load_vlm(before)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"peft_type": "PROMPT_TUNING"}, "must be 'LORA', got 'PROMPT_TUNING'"),
        ({"base_model_name_or_path": None}, "Set base_model_name_or_path"),
        ({"base_model_name_or_path": "/no/such/model"}, "is an adapter, and needs its base model"),
        ({"r": 2}, "cannot be merged into its base model: .*size mismatch"),
    ],
)
def test_load_vlm_rejects_invalid_adapter_config(tiny_model, tmp_path, config, message):
    save_lora(tiny_model, tmp_path)
    path = tmp_path / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))
    with pytest.raises(InputError, match=message):
        load_vlm(Checkpoint.resolve(str(tmp_path)))


def test_load_vlm_rejects_adapter_whose_keys_match_no_module(tiny_model, tmp_path):
    save_lora(tiny_model, tmp_path)
    path = tmp_path / "adapter_model.safetensors"
    save_file({name.replace("layers", "blocks"): it.clone() for name, it in load_file(path).items()}, path)
    with pytest.raises(InputError, match="missing adapter keys"):
        load_vlm(Checkpoint.resolve(str(tmp_path)))


def test_resolve_rejects_pickled_adapter(tiny_model, tmp_path):
    save_lora(tiny_model, tmp_path)
    (tmp_path / "adapter_model.safetensors").rename(tmp_path / "adapter_model.bin")
    with pytest.raises(InputError, match="no model weights in safetensors format"):
        Checkpoint.resolve(str(tmp_path))
