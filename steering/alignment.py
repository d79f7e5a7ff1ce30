"""Trains a swap's basis and targets through the frozen model, so that the swap changes its words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

from steerscope.disk_cache import compute_cache_key
from steerscope.errors import InputError
from steerscope.models.device import autocast_bf16
from steerscope.steering.attributes.attribute import Basis
from steerscope.steering.attributes.dataset import AttributeDataset
from steerscope.steering.attributes.fitting import compute_class_means, fit_probe
from steerscope.steering.attributes.prompts import MIN_AUC, PromptTemplate, create_identity_question
from steerscope.steering.config import AlignmentConfig
from steerscope.steering.evaluation.metrics import compute_class_log_odds, list_object_names
from steerscope.steering.interventions import swap_subspace
from steerscope.steering.output_store import OutputStore

CHECKPOINT_INTERVAL = 20  # steps
PROBE_COUNT = 8


@dataclass(frozen=True, eq=False)
class ShiftLoss:
    """The loss of a readout that an edit should shift by the difference between two class means."""

    unedited: Float[Tensor, "image column"]
    class_means: Float[Tensor, "class column"]
    scale: Tensor  # the mean squared error of an edit that changes nothing

    @classmethod
    def from_readout(
        cls, unedited: np.ndarray, dataset: AttributeDataset, classes: Sequence[int]
    ) -> "ShiftLoss":
        means = torch.tensor(compute_class_means(unedited, dataset.labels), dtype=torch.float32)
        scale = torch.pdist(means[classes]).square().mean()
        return cls(torch.tensor(unedited, dtype=torch.float32), means, scale)

    def __call__(
        self, edited: Tensor, rows: Tensor, source: Tensor, target: Tensor, multiplier: float
    ) -> Tensor:
        expected = self.unedited[rows] + multiplier * (self.class_means[target] - self.class_means[source])
        return (edited - expected).square().sum(1).mean() / self.scale


class AlignmentTrainer:
    """Trains a swap at `layer` that shifts the answers to `prompts`, and not to `off_target_prompts`."""

    def __init__(
        self,
        store: OutputStore,
        layer: int,
        dataset: AttributeDataset,
        prompts: Sequence[PromptTemplate],
        off_target_prompts: Sequence[PromptTemplate],
        config: AlignmentConfig,
    ) -> None:
        self.store, self.layer, self.dataset, self.config = store, layer, dataset, config
        object_names = list_object_names(dataset)
        self.questions = [prompt.to_question() for prompt in (*prompts, *off_target_prompts)]
        self.off_target_indices = range(len(prompts), len(self.questions))
        self.identity_indices = [len(self.questions)] if object_names else []
        self.questions += [create_identity_question(object_names, held_out=False)] if object_names else []
        self.unedited = store.get_unedited_outputs(dataset.images, layer, self.questions)
        answers, last_layer = self.unedited.answers, self.unedited.pooled

        self.classes_by_prompt = {
            index: [dataset.labels.classes.index(name) for name in prompt.words]
            for index, prompt in enumerate(prompts)
            if _compute_prompt_auc(prompt, answers[index], dataset) >= MIN_AUC
        }
        if not self.classes_by_prompt:
            raise InputError(
                f"The model cannot see '{dataset.attribute}': under no training prompt do its words separate "
                f"the real classes with an AUC of {MIN_AUC}, so there is no gap to learn."
            )
        self.trained_classes = sorted(set().union(*self.classes_by_prompt.values()))
        self.word_losses = {
            index: ShiftLoss.from_readout(
                _center_log_probs(torch.tensor(answers[index])).numpy(), dataset, classes
            )
            for index, classes in self.classes_by_prompt.items()
        }
        self.probes = _fit_probe_ensemble(last_layer, dataset)
        self.probe_loss = ShiftLoss.from_readout(
            last_layer @ self.probes.numpy(), dataset, self.trained_classes
        )
        self.output_std = torch.tensor(last_layer.std(0)).clamp_min(1e-12)
        self.drift_loss = ShiftLoss.from_readout(
            last_layer / self.output_std.numpy(), dataset, self.trained_classes
        )

        moments = [torch.std_mean(store.get_activations(image, layer), 0) for image in dataset.images]
        stds, pooled = map(torch.stack, zip(*moments, strict=True))
        # A few dimensions have fifty times the standard deviation of the rest, and would dominate each step.
        self.damping = (stds.mean(0).median() / stds.mean(0)).clamp(max=1)
        self.class_means = torch.tensor(compute_class_means(pooled.numpy(), dataset.labels))
        self.class_distance = torch.pdist(self.class_means[self.trained_classes]).mean()

    def train_basis(self, initial: Basis | None = None) -> Basis:
        """Train for `config.steps`, from `initial` if given. It resumes from the store's last checkpoint."""
        config, parameters = (
            self.config,
            self.pack_parameters(initial) if initial else self.initialize_parameters(),
        )
        state = np.stack([parameters, 0 * parameters, 0 * parameters])  # with Adam's two moments
        shared_key = compute_cache_key(
            Path(__file__).read_bytes(),
            self.unedited.pooled,
            self.dataset.labels.members,
            self.layer,
            self.questions,
            config,
        )
        with tqdm(total=config.steps, desc="Training the basis", unit="step", smoothing=0.1) as progress:
            for start in range(0, config.steps, CHECKPOINT_INTERVAL):
                steps = range(start, min(start + CHECKPOINT_INTERVAL, config.steps))
                key = f"bases/{compute_cache_key(shared_key, state, steps)}"
                state = self.store.cache.get_array(key, partial(self.run_steps, state, steps, progress))
                progress.update(steps.stop - progress.n)
        return self.create_basis(state[0])

    def initialize_parameters(self) -> np.ndarray:
        """The directions between the class means, then random ones; and zero offsets from the means."""
        rank, means = self.config.rank, self.class_means[self.trained_classes].numpy()
        between_class = np.linalg.svd(means - means.mean(0), full_matrices=False).Vh[: len(means) - 1]
        noise = np.random.default_rng(self.config.seed).normal(size=(rank, means.shape[1]))
        directions = np.linalg.qr(np.concatenate([between_class, noise])[:rank].T).Q.T / self.damping.numpy()
        return np.concatenate([directions.ravel(), np.zeros(len(self.class_means) * rank)], dtype=np.float32)

    def pack_parameters(self, basis: Basis) -> np.ndarray:
        """The parameters that give the swaps of `basis`."""
        means = self.class_means.numpy()
        targets = [
            basis.targets.get(name, mean)
            for name, mean in zip(self.dataset.labels.classes, means, strict=True)
        ]
        offsets = (
            (targets - means)
            @ basis.directions.T
            / (self.config.target_lr_scale * float(self.class_distance))
        )
        return np.concatenate(
            [(basis.directions / self.damping.numpy()).ravel(), offsets.ravel()], dtype=np.float32
        )

    def unpack_parameters(
        self, parameters: Tensor
    ) -> tuple[Float[Tensor, "rank width"], Float[Tensor, "class width"]]:
        """The orthonormal directions, and each class's target."""
        rank, (class_count, width) = self.config.rank, self.class_means.shape
        rows = parameters[: rank * width].view(rank, width) * self.damping
        offsets = (
            parameters[rank * width :].view(class_count, rank)
            * self.config.target_lr_scale
            * self.class_distance
        )
        # Gram-Schmidt by Cholesky, which unlike QR never flips the sign of a direction between steps.
        directions = torch.linalg.solve_triangular(torch.linalg.cholesky(rows @ rows.T), rows, upper=False)
        return directions, self.class_means + offsets @ directions

    def create_basis(self, parameters: np.ndarray) -> Basis:
        """The basis, rotated within its span so that the targets differ most along its first directions."""
        directions, targets = (part.numpy() for part in self.unpack_parameters(torch.tensor(parameters)))
        coordinates = targets[self.trained_classes] @ directions.T
        rotation = np.linalg.svd(coordinates - coordinates.mean(0)).Vh
        named_targets = {self.dataset.labels.classes[index]: targets[index] for index in self.trained_classes}
        return Basis(rotation @ directions, named_targets, self.config.rank)

    @torch.enable_grad()
    def run_steps(self, state: np.ndarray, steps: range, progress: "tqdm[Any]") -> np.ndarray:
        """The checkpoint after `steps`, from the checkpoint `state`."""
        config = self.config
        parameters, exp_avg, exp_avg_sq = torch.tensor(state).unbind()
        parameters = parameters.clone().requires_grad_()
        optimizer = torch.optim.Adam([parameters])
        optimizer.state[parameters] = {
            "step": torch.tensor(float(steps.start)),
            "exp_avg": exp_avg,
            "exp_avg_sq": exp_avg_sq,
        }
        weights = {
            "words": config.words_weight,
            "probe": config.probe_weight,
            "drift": config.drift_weight,
            "off_target": config.off_target_weight,
            "identity": config.identity_weight,
        }
        for step in steps:
            optimizer.param_groups[0]["lr"] = config.get_learning_rate(step)
            optimizer.zero_grad()
            losses = self.compute_losses(parameters, np.random.default_rng([config.seed, step]))
            torch.stack([weights[name] * loss for name, loss in losses.items()]).sum().backward()
            torch.nn.utils.clip_grad_norm_(parameters, config.max_grad_norm, error_if_nonfinite=True)
            optimizer.step()
            progress.set_postfix({name: f"{loss:.2f}" for name, loss in losses.items()}, refresh=False)
            progress.update()
        return torch.stack([parameters.detach(), exp_avg, exp_avg_sq]).numpy()

    def compute_losses(self, parameters: Tensor, rng: np.random.Generator) -> dict[str, Tensor]:
        """The losses on a random batch: two images of each of two classes, one swapped to each class."""
        first_prompt, *other_prompts = rng.permutation(list(self.classes_by_prompt))
        first, second = map(int, rng.choice(self.classes_by_prompt[first_prompt], 2, replace=False))
        compatible = [
            index for index in other_prompts if {first, second} <= set(self.classes_by_prompt[index])
        ]
        prompt_indices = [first_prompt, *compatible[:1]]
        off_target_indices = list(rng.permutation(self.off_target_indices)[:1])
        source, target = torch.tensor([[first, first, second, second], [second, first, first, second]])
        members = self.dataset.labels.members
        rows = torch.tensor([rng.choice(np.flatnonzero(members[:, index])) for index in source.tolist()])

        directions, targets = self.unpack_parameters(parameters)
        hidden = torch.stack(
            [self.store.get_activations(self.dataset.images[row], self.layer) for row in rows]
        )
        edited = swap_subspace(hidden, directions, targets[target, None])
        question_indices = [*prompt_indices, *off_target_indices, *self.identity_indices]
        with autocast_bf16(self.store.tower.device):
            pooled, *log_probs = self.store.create_runner(self.layer).score_questions(
                edited, [self.questions[index] for index in question_indices]
            )
        answers = dict(zip(question_indices, log_probs, strict=True))

        shift = rows, source, target, self.config.gap_multiplier
        word_losses = [
            self.word_losses[index](_center_log_probs(answers[index]), *shift) for index in prompt_indices
        ]
        losses = {
            "words": torch.stack(word_losses).mean(),
            "probe": self.probe_loss(pooled @ self.probes, *shift),
            "drift": self.drift_loss(pooled / self.output_std, *shift)
            * self.drift_loss.scale
            / pooled.shape[1],
        }
        for index in off_target_indices:
            unedited = _center_log_probs(torch.tensor(self.unedited.answers[index]))
            change = _center_log_probs(answers[index]) - unedited[rows]
            losses["off_target"] = change.square().mean(0).sum() / unedited.var(0).sum()
        for index in self.identity_indices:
            unedited = torch.tensor(self.unedited.answers[index])[rows].softmax(1)
            losses["identity"] = F.kl_div(answers[index].log_softmax(1), unedited, reduction="batchmean")
        return losses


def _center_log_probs(log_probs: Float[Tensor, "image word"]) -> Float[Tensor, "image word"]:
    """Subtract most of the mean over the words. The remainder keeps the words likely as answers."""
    return log_probs - 0.8 * log_probs.mean(1, keepdim=True)


def _compute_prompt_auc(prompt: PromptTemplate, answers: np.ndarray, dataset: AttributeDataset) -> float:
    """The mean AUC over all pairs of the prompt's classes."""
    aucs = []
    for pair in combinations(prompt.words, 2):
        source, target = map(dataset.get_class_mask, pair)
        log_odds = compute_class_log_odds([prompt], [answers], pair)
        aucs.append(roc_auc_score(target[source | target], log_odds[source | target]))
    return float(np.mean(aucs))


def _fit_probe_ensemble(pooled: np.ndarray, dataset: AttributeDataset) -> Float[Tensor, "width score"]:
    """Each probe reads a random half of the dimensions, since an edit can overfit a single probe."""
    masks = np.random.default_rng(0).random((PROBE_COUNT, pooled.shape[1])) < 0.5
    weights = [fit_probe(pooled * mask, dataset.labels, dataset.objects).weights for mask in masks]
    return torch.tensor(np.concatenate(weights, axis=1), dtype=torch.float32)
