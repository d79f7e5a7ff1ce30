"""The log-probabilities of given answers. They are differentiable, and are returned on the CPU."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from steerscope.models.kv_cache import get_attention_window
from steerscope.models.requests import Question
from steerscope.models.vlm import VLM, ImageTokens, compute_batch_size

MAX_TREE_SIZE = 1024  # tokens
MIN_COMPLEMENT_PROBABILITY = 1e-6  # fp32 cannot tell a likelier word from a certain one


class Branch(NamedTuple):
    prompt: tuple[int, ...]
    prefix: tuple[int, ...]  # the start of the answer
    scored: tuple[int, ...]


class PrefixTree:
    """Many answers as one sequence. Each token attends to its ancestors alone, as in a pass of its own."""

    def __init__(
        self, branches: Sequence[Branch], get_bidirectional_span: Callable[[Sequence[int]], slice]
    ) -> None:
        self.ids: list[int] = []
        self.positions: list[int] = []
        self.predictions: list[tuple[int, int, int]] = []  # (branch, node, the token that it predicts)
        self._paths: list[tuple[list[int], slice]] = []
        nodes: dict[Hashable, int] = {}
        for index, (prompt, prefix, scored) in enumerate(branches):
            path: list[int] = []
            span = get_bidirectional_span(prompt)
            root = prompt[: span.stop]  # a span's tokens depend on its end, so only equal spans share nodes
            for position, token in enumerate([*prompt, *prefix, *scored[:-1]]):
                path.append(nodes.setdefault((path[-1] if path else root, token), len(nodes)))
                if path[-1] == len(self.ids):
                    self.ids.append(token)
                    self.positions.append(position)
            self.predictions += zip([index] * len(scored), path[-len(scored) :], scored, strict=True)
            self._paths.append((path, span))

    def create_attention_mask(self) -> Bool[Tensor, "node node"]:
        mask = torch.zeros(len(self.ids), len(self.ids), dtype=torch.bool)
        for path, span in self._paths:
            block = torch.ones(len(path), len(path), dtype=torch.bool).tril()
            block[span, span] = True
            mask[torch.tensor(path)[:, None], path] = block
        return mask


def compute_token_log_probs(
    model: VLM, tokens: ImageTokens, prompt: str, answers: Sequence[Sequence[int]]
) -> list[Tensor]:
    """For each image, the log-probability of each token of its answer, given all that precedes it."""
    batch_size, log_probs = compute_batch_size(tokens), []
    for start in range(0, len(tokens), batch_size):
        rows = slice(start, start + batch_size)
        logit_count = max(map(len, answers[rows])) + 1
        output = model.run_prompt(
            tokens[rows], prompt, answers[rows], use_cache=False, logits_to_keep=logit_count
        )
        scores = output.logits.float().log_softmax(-1).cpu()
        log_probs += [row[range(len(ids)), list(ids)] for row, ids in zip(scores, answers[rows], strict=True)]
    return log_probs


def compute_word_log_probs(
    model: VLM, tokens: ImageTokens, questions: Sequence[Question]
) -> list[Float[Tensor, "image word"]]:
    """For each question, the log-probability that the answer continues with each word, in either case."""
    words = [branches for question in questions for branches in _create_branches(model, question)]
    branches = [branch for word in words for branch in word]
    batches = tokens.split(compute_batch_size(tokens))
    scores = torch.cat([_score_branches(model, batch, branches) for batch in batches])
    totals = [word.logsumexp(1) for word in scores.split([len(word) for word in words], dim=1)]
    return list(torch.stack(totals, dim=1).split([len(question.words) for question in questions], dim=1))


def compute_log_odds(model: VLM, tokens: ImageTokens, question: Question) -> Float[Tensor, " image"]:
    """The log-odds of the question's first word: against its second, or if it has none, against all else."""
    log_prob, *others = compute_word_log_probs(model, tokens, [question])[0].T
    if others:
        return log_prob - others[0]
    return log_prob - (MIN_COMPLEMENT_PROBABILITY - log_prob.clamp(max=0).expm1()).log()


def _create_branches(model: VLM, question: Question) -> Iterator[list[Branch]]:
    """For each word, a branch for each of its letter cases."""
    model.check_text(" ".join([question.prompt, question.prefix, *question.words]))
    prompt_ids = tuple(model.get_prompt_ids(question.prompt))
    prefix = model.answer_separator + question.prefix.strip() if question.prefix.strip() else ""
    prefix_length, separator = len(model.encode_text(prefix)), " " if prefix else model.answer_separator
    for word in map(str.strip, question.words):
        cases = word, word.lower(), word[:1].upper() + word[1:]
        # Two cases with the same tokens are one event, and count once.
        answers = dict.fromkeys(tuple(model.encode_text(prefix + separator + case)) for case in cases)
        yield [Branch(prompt_ids, ids[:prefix_length], ids[prefix_length:]) for ids in answers]


def _score_branches(
    model: VLM, tokens: ImageTokens, branches: Sequence[Branch]
) -> Float[Tensor, "image branch"]:
    tree = PrefixTree(branches, model.get_bidirectional_span)
    if max(tree.positions) >= get_attention_window(model.model):
        # The tree has one mask for all layers, which would switch the sliding window off.
        return torch.stack([_score_branch(model, tokens, branch) for branch in branches], 1)
    if len(tree.ids) > MAX_TREE_SIZE and (half := len(branches) // 2):
        return torch.cat(
            [_score_branches(model, tokens, part) for part in (branches[:half], branches[half:])], 1
        )
    branch, node, token = torch.tensor(tree.predictions, device=model.device).T
    nodes, row = node.unique(return_inverse=True)
    ids = torch.tensor(tree.ids, device=model.device)
    image_count = int((ids == model.model.config.image_token_id).sum()) // tokens.shape[1]
    mask = torch.where(tree.create_attention_mask(), 0, torch.finfo(model.dtype).min)
    logits = model.run_language_model(
        tokens.repeat_interleave(image_count, dim=0),
        input_ids=ids.expand(len(tokens), -1),
        position_ids=torch.tensor([tree.positions], device=model.device),
        attention_mask=mask.to(model.device, model.dtype).expand(len(tokens), 1, -1, -1),
        use_cache=False,
        logits_to_keep=nodes,
    ).logits.float()
    log_probs = logits[:, row, token] - logits.logsumexp(-1)[:, row]
    return log_probs.new_zeros(len(tokens), len(branches)).index_add(1, branch, log_probs).cpu()


def _score_branch(model: VLM, tokens: ImageTokens, branch: Branch) -> Float[Tensor, " image"]:
    """In a pass of its own, under the masks that the model creates."""
    prompt, prefix, scored = branch
    answers = [[*prefix, *scored[:-1]]] * len(tokens)
    logits = model.run_prompt_ids(tokens, prompt, answers, use_cache=False, logits_to_keep=len(scored)).logits
    return logits.float().log_softmax(-1)[:, range(len(scored)), list(scored)].sum(1).cpu()
