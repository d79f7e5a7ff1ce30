"""The same edits on many images, beside a random edit of equal norm. Nothing is cached."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from steerscope.bundle.bundle import Bundle
from steerscope.errors import InputError
from steerscope.evaluation import EvaluationRow, Outcome
from steerscope.images import NamedImage
from steerscope.inference.attribute_probes import AttributeProbes
from steerscope.inference.batching import PreparedImage, iterate_activations, prepare_batches
from steerscope.inference.cached_runner import CachedRunner
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS, Question
from steerscope.steering.attributes.kstar import Pooled
from steerscope.steering.edits import Edit
from steerscope.text import contains_phrase

if TYPE_CHECKING:
    from torch import Tensor

    from steerscope.steering.runner import ModelRunner, VisionOutput


@dataclass(frozen=True)
class EvaluationRequest:
    """Validated arguments of `Lab.evaluate`."""

    edits: tuple[Edit, ...]
    prompt: str
    words: tuple[str, ...] = ()
    answer_prefix: str = ""
    max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS
    control: bool = True


def stream_rows(
    runner: CachedRunner, images: Iterable[NamedImage], request: EvaluationRequest
) -> Iterator[EvaluationRow]:
    """A row for each of `images`, in order, a batch at a time."""
    runner.model.check_text(" ".join([request.prompt, request.answer_prefix, *request.words]))
    for batch in prepare_batches(runner.model, images):
        readable = [image for _, image in batch if isinstance(image, PreparedImage)]
        outcomes = iter(_evaluate_batch(runner, readable, request) if readable else ())
        for name, image in batch:
            if isinstance(image, InputError):
                yield EvaluationRow(name, error=str(image))
            else:
                yield EvaluationRow(name, None, *next(outcomes))


def _evaluate_batch(
    runner: CachedRunner, images: Sequence[PreparedImage], request: EvaluationRequest
) -> Iterator[list[Outcome]]:
    """Each image's outcomes: unedited, edited, and under the control if it is requested."""
    import torch

    from steerscope.models.generation import generate_captions
    from steerscope.models.scoring import compute_word_log_probs

    pairs = zip(iterate_activations(runner.uncached, images), images, strict=True)
    outputs = [_run_variants(runner.uncached, hidden, image.seed, request) for hidden, image in pairs]
    tokens = torch.cat([output.tokens for output in outputs])
    captions = iter(generate_captions(runner.model, tokens, request.prompt, request.max_new_tokens))
    log_probs = torch.empty(len(tokens), 0)
    if request.words:
        question = Question(request.prompt, request.words, request.answer_prefix)
        (log_probs,) = compute_word_log_probs(runner.model, tokens, [question])
    probabilities = iter(log_probs.exp().tolist())
    forms = {word: runner.index.list_word_forms(word) for word in request.words}
    for output in outputs:
        variants = output.pooled.numpy()[:, None]
        probes = AttributeProbes(runner.bundle, variants[0])
        yield [
            Outcome(
                caption=(caption := next(captions)),
                probe=probes.compute_scores(pooled),
                unlike=probes.find_out_of_domain_attributes(pooled),
                probabilities=dict(zip(request.words, next(probabilities), strict=True)),
                mentions={word: any(contains_phrase(caption, it) for it in forms[word]) for word in forms},
                concepts=_probe_words(runner.bundle, pooled, request.words),
            )
            for pooled in variants
        ]


def _run_variants(runner: ModelRunner, hidden: Tensor, seed: int, request: EvaluationRequest) -> VisionOutput:
    import torch

    from steerscope.steering.labeling.metrics import randomize_edit

    variants = [hidden, runner.apply_edits(hidden, request.edits)]
    if request.control:
        variants.append(randomize_edit(hidden, variants[1], [seed]))
    return runner.forward_from_layer(torch.stack(variants))


def _probe_words(bundle: Bundle, pooled: Pooled, words: Sequence[str]) -> dict[str, float]:
    """The concept probe's probability of each of `words` that it can read."""
    if not (words and bundle.concepts):
        return {}
    probabilities, vocabulary = bundle.concepts.compute_probabilities(pooled), bundle.concepts.vocabulary
    known = {word: vocabulary.find_word(word) for word in words}
    return {word: probabilities[it] for word, it in known.items() if it in probabilities}
