"""Adds a thing: fits the strengths of its neurons on one band of the image, through the frozen model."""

from collections.abc import Iterator, Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from steerscope.models.generation import stream_captions
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS, Question
from steerscope.models.scoring import compute_word_log_probs
from steerscope.models.vlm import ImageTokens
from steerscope.steering.edits import MAX_STRENGTH, Clamp
from steerscope.steering.regions import Box
from steerscope.steering.runner import EncodedImage, ModelRunner
from steerscope.steering.search.goal import Goal, SearchStep
from steerscope.text import contains_phrase, is_fluent

Strengths = Float[Tensor, " neuron"]

WIDTH = 3 / 8
BANDS = ((0, 0, WIDTH, 1), (1 - WIDTH, 0, 1, 1), (0, 0, 1, WIDTH), (0, 1 - WIDTH, 1, 1))
BAND_COUNT = 2  # that are fitted, the most promising first
STEPS_PER_BAND = 8
CAPTION_INTERVAL = 2  # steps
INITIAL_NORM = 1.0  # of the edit on each patch, in median patch norms
LEARNING_RATE = 0.08  # of each neuron's part of the edit, in the same unit
# A fit to one wording seldom carries over to others.
EXTRA_PROMPTS = (("What do you see?", "I see"), ("What is in this picture?", "There is"))


def search_addition(
    runner: ModelRunner, image: EncodedImage, goal: Goal, subject: str | None, neurons: Sequence[int]
) -> Iterator[SearchStep]:
    """Raise the strengths of `neurons`, the best first, until the caption has the word and `subject`."""
    fit = AdditionFit(runner, image, goal, subject, neurons)
    bands, step_count = fit.rank_bands()[:BAND_COUNT], 0
    drafts = [goal.caption]
    for band in bands:
        strengths = fit.initial_strengths.clone()
        optimizer = torch.optim.Adam([strengths], LEARNING_RATE, betas=(0.5, 0.9))
        for step in range(STEPS_PER_BAND + 1):
            step_count += 1
            progress = step_count / (len(bands) * (STEPS_PER_BAND + 1))
            clamps = fit.create_clamps(strengths, band)
            with torch.enable_grad():
                activations = runner.apply_edits(image, [*goal.edits, *clamps]).detach().requires_grad_()
                tokens = runner.forward_from_layer(activations[None]).tokens
            caption = None
            if not step % CAPTION_INTERVAL:
                *_, (last,) = stream_captions(
                    runner.vlm, tokens.detach(), goal.prompt, DEFAULT_MAX_NEW_TOKENS, drafts
                )
                drafts.insert(0, caption := last.text)
                if clamps and is_added(caption, goal.word, subject):
                    yield SearchStep(progress, clamps, caption)
                    return
            yield SearchStep(progress, caption=caption)
            if step < STEPS_PER_BAND:
                strengths.grad = fit.compute_gradient(tokens, activations, band)
                optimizer.step()
                strengths.clamp_(min=0)


def is_added(caption: str, word: str, subject: str | None) -> bool:
    return is_fluent(caption) and all(contains_phrase(caption, it) for it in (word, subject) if it)


class AdditionFit:
    """Its strengths are the norms of the neurons' parts of the edit, in median patch norms."""

    def __init__(
        self,
        runner: ModelRunner,
        image: EncodedImage,
        goal: Goal,
        subject: str | None,
        neurons: Sequence[int],
    ) -> None:
        self._runner, self._image, self._goal, self._neurons = runner, image, goal, list(neurons)
        self._editor = runner.get_editor(image.activations)
        self._questions = _create_questions(goal, subject, runner.vlm.question_prefix)
        sae = runner.sae
        rows = sae.autoencoder.decoder[self._neurons]
        self._directions = rows / rows.norm(dim=1, keepdim=True)
        self._unit_strengths = sae.norms.median / (rows.norm(dim=1) * sae.scale[self._neurons])
        weights = 1 / (torch.arange(len(neurons)) + 8)
        self.initial_strengths = INITIAL_NORM * weights / (weights @ self._directions).norm()

    def create_clamps(self, strengths: Strengths, band: Box, digits: int = 2) -> list[Clamp]:
        values = (strengths * self._unit_strengths).clamp(max=MAX_STRENGTH).tolist()
        pairs = sorted(zip(self._neurons, values, strict=True), key=lambda pair: -pair[1])
        return [Clamp(neuron, round(value, digits), band) for neuron, value in pairs if round(value, digits)]

    def rank_bands(self) -> list[Box]:
        def compute_initial_loss(band: Box) -> float:
            edits = [*self._goal.edits, *self.create_clamps(self.initial_strengths, band)]
            return float(
                self.compute_loss(self._runner.compute_tokens([self._runner.apply_edits(self._image, edits)]))
            )

        return sorted(BANDS, key=compute_initial_loss)

    @torch.enable_grad()
    def compute_gradient(self, tokens: ImageTokens, activations: Tensor, band: Box) -> Strengths:
        """Of the loss of `tokens`, which were computed from `activations`."""
        (gradient,) = torch.autograd.grad(self.compute_loss(tokens), activations)
        inlier_mask = self._editor.sae.norms.compute_inlier_mask(self._image.activations)
        band_gradient = gradient[self._editor.create_mask((band,), inlier_mask)].sum(0).cpu()
        return self._editor.sae.norms.median * self._directions @ band_gradient

    def compute_loss(self, tokens: ImageTokens) -> Tensor:
        """For each question, the negative log-probability that the answer is one of its phrases."""
        log_probs = compute_word_log_probs(self._runner.vlm, tokens, self._questions)
        return -torch.stack([each.logsumexp(1) for each in log_probs]).sum()


def _create_questions(goal: Goal, subject: str | None, question_prefix: str) -> list[Question]:
    word = _add_article(goal.word)
    phrases = (
        (word,)
        if subject is None
        else (f"{_add_article(subject)} and {word}", f"{word} and {_add_article(subject)}")
    )
    extras = [Question(question_prefix + prompt, phrases, prefix) for prompt, prefix in EXTRA_PROMPTS]
    return [Question(goal.prompt, phrases), *extras]


def _add_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"
