import pytest
import torch

from scripts.support.random_checkpoints import TEXT_CONFIG, save_paligemma
from steerscope.models.checkpoint import Checkpoint
from steerscope.models.loading import load_vlm
from steerscope.models.requests import Question
from steerscope.models.scoring import compute_token_log_probs, compute_word_log_probs

WINDOW = 24


def test_word_scores_match_token_scores_across_window_boundary(tmp_path):
    directory = save_paligemma(tmp_path, "gemma2", text=TEXT_CONFIG | {"sliding_window": WINDOW})
    model = load_vlm(Checkpoint.resolve(str(directory)))
    tokens = torch.randn(2, 16, 48, generator=torch.Generator().manual_seed(0))
    prompt_length = len(model.get_prompt_ids("caption en"))
    for sequence_length in (WINDOW - 1, WINDOW, WINDOW + 1):
        prefix = "the " * (sequence_length - prompt_length)
        (actual,) = compute_word_log_probs(model, tokens, [Question("caption en", ("small",), prefix)])
        answers = [model.encode_text(prefix + word) for word in ("small", "Small")]
        expected = compute_token_log_probs(model, tokens[[1, 1]], "caption en", answers)
        assert float(actual[1, 0]) == pytest.approx(
            float(torch.stack(expected)[:, -1].logsumexp(0)), abs=1e-4
        )
