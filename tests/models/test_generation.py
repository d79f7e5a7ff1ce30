import json

import pytest
import torch

from scripts.support.random_checkpoints import save_gemma3
from steerscope.models.checkpoint import Checkpoint
from steerscope.models.generation import generate_captions, propose_draft_tokens
from steerscope.models.loading import load_vlm


@pytest.mark.parametrize("generation_config", [{}, {"eos_token_id": None}, {"eos_token_id": []}])
def test_generation_stops_at_tokenizer_eos_without_eos_token_id(tmp_path, generation_config):
    (save_gemma3(tmp_path) / "generation_config.json").write_text(json.dumps(generation_config))
    model = load_vlm(Checkpoint.resolve(str(tmp_path)))
    assert model.tokenizer.convert_ids_to_tokens(model.stop_token_ids) == ["<eos>", "<end_of_turn>"]
    assert len(generate_captions(model, torch.ones(2, 16, 48), model.default_prompt, 4)) == 2


def test_propose_draft_tokens_follows_and_rejoins_draft():
    draft = list(range(10))
    assert propose_draft_tokens([], [draft]) == [0, 1, 2]
    assert propose_draft_tokens([0, 1, 2, 3], [[9], draft]) == draft[4:]
    assert propose_draft_tokens([20, 4, 5], [draft]) == [6, 7, 8]
    assert propose_draft_tokens([20, 21], [draft]) == []
    assert propose_draft_tokens([20, 21, 22, 20], []) == [21, 22, 20]
