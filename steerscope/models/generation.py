"""Greedy decoding for every family, with speculative tokens from earlier captions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from steerscope.models import cuda
from steerscope.models.kv_cache import create_prompt_cache
from steerscope.models.requests import GPU_BATCH_SIZE
from steerscope.models.vlm import VLM, ImageTokens, compute_batch_size

DRAFT_CONTEXT_LENGTH = 3  # tokens that are matched against earlier answers
DRAFT_LENGTH = 3  # verifying this many costs hardly more than decoding one token
GPU_BYTES_PER_ELEMENT = 512  # of the image tokens: an upper bound on the prompt's pass and the KV caches


@dataclass(frozen=True)
class Caption:
    text: str
    complete: bool  # the model ended it; otherwise it is still growing or met the token limit


@torch.inference_mode()
def generate_tokens(
    model: VLM, tokens: ImageTokens, prompt: str, max_new_tokens: int, drafts: Sequence[list[int]] = ()
) -> Iterator[list[list[int]]]:
    """Yield every image's answer so far, after each token.

    `drafts` are answers that the result may resemble. They change the number of passes, never the result.
    """
    answers: list[list[int]] = [[] for _ in tokens]
    active_rows, remaining_count = set(range(len(tokens))), max_new_tokens

    def propose_draft(max_length: int) -> list[int]:
        """A batch seldom accepts a draft in every row."""
        return propose_draft_tokens(answers[0], drafts)[:max_length] if len(tokens) == 1 else []

    draft = propose_draft(remaining_count - 1)
    cache = create_prompt_cache()
    output = model.run_prompt(
        tokens, prompt, [draft] * len(tokens), cache=cache, use_cache=True, logits_to_keep=len(draft) + 1
    )
    predictions = output.logits.argmax(-1).T.tolist()
    with model.decoder_pool.open_decoder(cache, len(tokens), max_new_tokens) as decoder:
        while True:
            for next_ids in predictions:
                for row in active_rows:
                    answers[row].append(next_ids[row])
                active_rows = {row for row in active_rows if next_ids[row] not in model.stop_token_ids}
                remaining_count -= 1
                yield [list(answer) for answer in answers]
                if not active_rows or not remaining_count:
                    return
                if draft[:1] != next_ids:
                    break
                draft.pop(0)
            if draft:
                decoder.discard_tokens(len(draft))
            draft = propose_draft(min(remaining_count - 1, decoder.max_draft_length))
            predictions = decoder.predict_tokens([[token_id, *draft] for token_id in next_ids])


def stream_captions(
    model: VLM, tokens: ImageTokens, prompt: str, max_new_tokens: int, drafts: Sequence[str] = ()
) -> Iterator[list[Caption]]:
    """`generate_tokens`, as text."""
    draft_ids = [model.encode_text(model.answer_separator + draft) for draft in drafts]
    # A caption may spell the image's placeholder, which must not reach the model as that token.
    draft_ids = [ids for ids in draft_ids if model.model.config.image_token_id not in ids]
    for answers in generate_tokens(model, tokens, prompt, max_new_tokens, draft_ids):
        yield [Caption(model.decode_text(ids), ids[-1] in model.stop_token_ids) for ids in answers]


def generate_captions(model: VLM, tokens: ImageTokens, prompt: str, max_new_tokens: int) -> list[str]:
    """Each image's final caption, in batches that fit in memory."""
    batch_size, captions = compute_batch_size(tokens), []
    if cuda.is_usable(model.device):
        row_count = torch.cuda.mem_get_info(model.device)[0] // (GPU_BYTES_PER_ELEMENT * tokens[0].numel())
        batch_size = max(1, min(row_count, GPU_BATCH_SIZE))
    for batch in tokens.split(batch_size):
        *_, answers = generate_tokens(model, batch, prompt, max_new_tokens)
        captions += [model.decode_text(ids) for ids in answers]
    return captions


def propose_draft_tokens(answer: list[int], drafts: Sequence[list[int]]) -> list[int]:
    """The rest of a draft that starts with `answer`, or else what follows its last tokens in one."""
    for draft in drafts:
        if draft[: len(answer)] == answer:
            return draft[len(answer) :] if len(answer) > DRAFT_LENGTH else draft[len(answer) :][:DRAFT_LENGTH]
    for length in range(min(DRAFT_CONTEXT_LENGTH, len(answer)), 0, -1):
        for draft in (*drafts, answer):
            for end in range(length, len(draft)):
                if draft[end - length : end] == answer[-length:]:
                    return draft[end : end + DRAFT_LENGTH]
    return []
