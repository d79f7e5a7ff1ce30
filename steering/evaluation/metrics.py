"""Scores the edited images of one class against the unedited images of another."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float
from sklearn.metrics import roc_auc_score

from steerscope.bootstrap import Estimate, estimate_mean, estimate_statistic
from steerscope.models.requests import Question
from steerscope.steering.attributes.dataset import AttributeDataset, ObjectIds, RowMask
from steerscope.steering.attributes.kstar import Pooled
from steerscope.steering.attributes.prompts import MIN_AUC, PromptTemplate, create_identity_question
from steerscope.steering.interventions import Vector
from steerscope.steering.output_store import InterventionFactory, ModelOutputs, OutputStore

MAX_OBJECT_NAMES = 64

Readout = Float[np.ndarray, " image"]
ReadoutFunction = Callable[[ModelOutputs], Readout]
ObjectClassifier = Callable[[Pooled], ObjectIds]


@dataclass(frozen=True)
class EditScore:
    """A field is None if it was not measured, or if the unedited model fails at it."""

    gap: Estimate | None  # the gap closed at the tower's last layer
    identity: Estimate | None  # identity kept, by a classifier of that layer
    words: Estimate | None  # the gap closed in the words
    named: Estimate | None  # identity kept, by the language model's choice of name


@dataclass(frozen=True, eq=False)
class EditEvaluator:
    store: OutputStore
    layer: int
    classes: tuple[str, str]  # source and target
    source: AttributeDataset
    target: AttributeDataset
    axis: Vector  # the weights of the tower's readout
    classify_objects: ObjectClassifier | None = None
    prompts: Sequence[PromptTemplate] = ()
    object_names: Sequence[str] = ()  # among which the language model chooses
    off_target_questions: Sequence[Question] = ()  # asked last, and scored by the caller
    min_tower_auc: float = MIN_AUC

    @cached_property
    def source_outputs(self) -> ModelOutputs:
        return self.store.get_unedited_outputs(self.source.images, self.layer, self._questions)

    @cached_property
    def target_outputs(self) -> ModelOutputs:
        return self.store.get_unedited_outputs(self.target.images, self.layer, self._questions)

    def reverse_direction(self) -> "EditEvaluator":
        return replace(
            self, classes=self.classes[::-1], source=self.target, target=self.source, axis=-self.axis
        )

    def get_edited_outputs(self, interventions: InterventionFactory, description: str) -> ModelOutputs:
        """The source images' outputs under `interventions`. `description` labels the progress bar."""
        images = self.source.images
        return self.store.get_edited_outputs(images, self.layer, interventions, self._questions, description)

    def score_edit(self, edited: ModelOutputs) -> EditScore:
        """`edited` holds the source images' outputs under one intervention."""
        return EditScore(
            gap=self.estimate_gap_closed(self.read_tower, edited, self.min_tower_auc),
            identity=self._estimate_identity(self._is_classified, edited) if self.classify_objects else None,
            words=self.estimate_gap_closed(self.read_words, edited) if self.prompts else None,
            named=self._estimate_identity(self._is_named, edited) if self.object_names else None,
        )

    def read_tower(self, outputs: ModelOutputs) -> Readout:
        return outputs.pooled @ self.axis

    def read_words(self, outputs: ModelOutputs) -> Readout:
        return compute_class_log_odds(self.prompts, outputs.answers, self.classes)

    def compute_auc(self, readout: ReadoutFunction) -> float:
        """How well `readout` separates the unedited source images from the unedited target images."""
        source, target = readout(self.source_outputs), readout(self.target_outputs)
        return float(roc_auc_score([0] * len(source) + [1] * len(target), np.concatenate([source, target])))

    def estimate_gap_closed(
        self, readout: ReadoutFunction, edited: ModelOutputs, min_auc: float = MIN_AUC
    ) -> Estimate | None:
        """The shift of `readout` in `edited`, over the gap between the classes. None below `min_auc`."""
        if self.compute_auc(readout) < min_auc:
            return None
        unedited = np.concatenate([readout(self.source_outputs), readout(self.target_outputs)])
        shifts = readout(edited) - readout(self.source_outputs)

        def compute_ratio(rows: np.ndarray) -> float:
            source, target = rows[rows < len(shifts)], rows[rows >= len(shifts)]
            return shifts[source].mean() / (unedited[target].mean() - unedited[source].mean())

        estimate = estimate_statistic(
            compute_ratio, np.concatenate([self.source.objects, self.target.objects])
        )
        estimate["n"] = len(shifts)
        return estimate

    def _estimate_identity(
        self, is_correct: Callable[[ModelOutputs], RowMask], edited: ModelOutputs
    ) -> Estimate | None:
        """The accuracy after the edit, on the images that were correct before it."""
        rows = is_correct(self.source_outputs)
        return estimate_mean(is_correct(edited)[rows], self.source.objects[rows]) if rows.any() else None

    def _is_classified(self, outputs: ModelOutputs) -> RowMask:
        assert self.classify_objects
        return self.classify_objects(outputs.pooled) == self.source.objects

    def _is_named(self, outputs: ModelOutputs) -> RowMask:
        predicted = np.array(self.object_names)[outputs.answers[len(self.prompts)].argmax(1)]
        return predicted == list(map(normalize_object_name, self.source.objects))

    @property
    def _questions(self) -> list[Question]:
        identity = [create_identity_question(self.object_names, held_out=True)] if self.object_names else []
        return [*(prompt.to_question() for prompt in self.prompts), *identity, *self.off_target_questions]


def compute_class_log_odds(
    prompts: Sequence[PromptTemplate], answers: Sequence[np.ndarray], classes: Sequence[str]
) -> Readout:
    """The log-odds of the second of `classes` against the first, averaged over `prompts`' `answers`."""
    pairs = (
        answer[:, [list(prompt.words).index(name) for name in classes]]
        for prompt, answer in zip(prompts, answers, strict=False)
    )
    return np.mean([pair[:, 1] - pair[:, 0] for pair in pairs], axis=0)


def normalize_object_name(name: str) -> str:
    """`name` without its trailing number: `cow12` becomes `cow`."""
    return re.sub(r"[\s_-]+", " ", re.sub(r"[\s\d_-]+$", "", name)).lower()


def list_object_names(dataset: AttributeDataset) -> list[str]:
    """The object names of `dataset`, or none if a language model cannot choose among them."""
    names = sorted(set(map(normalize_object_name, dataset.objects)))
    return names if dataset.has_object_names and all(names) and 2 <= len(names) <= MAX_OBJECT_NAMES else []
