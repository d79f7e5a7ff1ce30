"""An aligned swap's effect on the words, and its side effects, compared with its controls."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steerscope.bootstrap import Estimate, estimate_mean
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS
from steerscope.steering.attributes.attribute import Attribute
from steerscope.steering.attributes.dataset import AttributeDataset, RowMask
from steerscope.steering.attributes.prompts import MIN_AUC, select_held_out_prompts
from steerscope.steering.edits import Swap
from steerscope.steering.evaluation.baselines import create_random_basis
from steerscope.steering.evaluation.metrics import EditEvaluator, EditScore, Readout, compute_class_log_odds
from steerscope.steering.interventions import SubspaceIntervention
from steerscope.steering.output_store import InterventionFactory, ModelOutputs, OutputStore
from steerscope.text import get_word_keys

METHODS = ("aligned", "difference of means", "pca", "random")
MIN_CAPTIONS = 8  # that name the source class; a rate over fewer is noise


@dataclass(frozen=True)
class BasisEvaluation(EditScore):
    """Its fields are keys in `attribute.json` and of `--json`."""

    method: str
    rank: int
    source: str
    target: str
    words_auc: float
    by_wording: list[Estimate | None]  # the word gap closed under each held-out prompt
    own_class: Estimate | None  # the word gap closed by a swap to the source class
    others: dict[str, Estimate | None]  # the mean absolute change in another attribute's words, over its gap
    others_real: dict[str, float]  # the mean difference in those words between the unedited classes
    captions: Estimate | None  # the caption flip rate


def create_evaluator(
    store: OutputStore,
    layer: int,
    attribute: Attribute,
    dataset: AttributeDataset,
    classes: tuple[str, str],
    object_names: Sequence[str],
    image_count: int,
) -> EditEvaluator:
    """Evaluate on `image_count` images of each of `classes`, by `attribute`'s probe and held-out prompts."""
    source, target = (dataset.sample_class(name, image_count) for name in classes)
    axis = attribute.probe.get_contrast_axis(*map(attribute.classes.index, classes))
    prompts = select_held_out_prompts(attribute.prompts, classes)
    return EditEvaluator(store, layer, classes, source, target, axis, None, prompts, object_names)


def evaluate_basis(
    attribute: Attribute, evaluator: EditEvaluator, off_target: Mapping[str, EditEvaluator]
) -> list[BasisEvaluation]:
    """Each method in both directions. `off_target` evaluates the attributes that should not change."""
    questions = [prompt.to_question() for other in off_target.values() for prompt in other.prompts]
    evaluator = replace(evaluator, off_target_questions=questions)
    return [
        *_evaluate_direction(attribute, evaluator, off_target),
        *_evaluate_direction(attribute, evaluator.reverse_direction(), off_target),
    ]


def _evaluate_direction(
    attribute: Attribute, evaluator: EditEvaluator, off_target: Mapping[str, EditEvaluator]
) -> Iterator[BasisEvaluation]:
    source, target = evaluator.classes

    def create_intervention(method: str, class_name: str, image_index: int) -> SubspaceIntervention:
        start, end = (attribute.prototypes[attribute.classes.index(name)] for name in (source, class_name))
        if method == "difference of means":
            return SubspaceIntervention.from_offset(end - start)
        if method == "random":
            directions = create_random_basis(attribute.bases["aligned"].rank, len(end), seed=image_index)
            return SubspaceIntervention(directions, end)
        return SubspaceIntervention(*attribute.resolve_swap(Swap(attribute.name, class_name, basis=method)))

    def create_pair(method: str, image_index: int) -> list[SubspaceIntervention]:
        return [create_intervention(method, name, image_index) for name in (target, source)]

    def read_prompt(index: int, outputs: ModelOutputs) -> Readout:
        return compute_class_log_odds([evaluator.prompts[index]], [outputs.answers[index]], evaluator.classes)

    def read_off_target(outputs: ModelOutputs) -> dict[str, Readout]:
        """The words of each off-target attribute, in units of its gap."""
        start, readouts = len(outputs.answers) - len(evaluator.off_target_questions), {}
        for name, other in off_target.items():
            gap = (
                other.read_words(other.target_outputs).mean() - other.read_words(other.source_outputs).mean()
            )
            readouts[name] = (
                compute_class_log_odds(other.prompts, outputs.answers[start:], other.classes) / gap
            )
            start += len(other.prompts)
        return readouts

    flip_rates = estimate_caption_flip_rates(
        attribute, evaluator, lambda index: [create_intervention(method, target, index) for method in METHODS]
    )
    at_source, at_target = map(read_off_target, (evaluator.source_outputs, evaluator.target_outputs))
    for method, flip_rate in zip(METHODS, flip_rates, strict=True):
        edited = evaluator.get_edited_outputs(
            partial(create_pair, method), f"Evaluating {source} to {target}: {method}"
        )
        at_edit = read_off_target(edited[0])
        yield BasisEvaluation(
            **vars(evaluator.score_edit(edited[0])),
            method=method,
            rank=len(create_intervention(method, target, 0).directions),
            source=source,
            target=target,
            words_auc=evaluator.compute_auc(evaluator.read_words),
            by_wording=[
                evaluator.estimate_gap_closed(partial(read_prompt, index), edited[0])
                for index in range(len(evaluator.prompts))
            ],
            own_class=evaluator.estimate_gap_closed(evaluator.read_words, edited[1]),
            others={  # absolute, since changes of both signs would cancel
                name: estimate_mean(np.abs(at_edit[name] - at_source[name]), evaluator.source.objects)
                if other.compute_auc(other.read_words) >= MIN_AUC
                else None
                for name, other in off_target.items()
            },
            others_real={
                name: float(abs(at_target[name].mean() - at_source[name].mean())) for name in off_target
            },
            captions=flip_rate,
        )


def estimate_caption_flip_rates(
    attribute: Attribute, evaluator: EditEvaluator, interventions: InterventionFactory
) -> list[Estimate | None]:
    """Of the captions that name the source class, the fraction that each intervention flips to the target."""
    source, target = evaluator.classes

    def get_captions(dataset: AttributeDataset, factory: InterventionFactory) -> np.ndarray:
        return evaluator.store.get_captions(dataset.images, evaluator.layer, factory, DEFAULT_MAX_NEW_TOKENS)

    def match_class(name: str, captions: np.ndarray) -> RowMask:
        phrases = [get_word_keys(prompt.words[name]) for prompt in attribute.prompts if name in prompt.words]
        return np.array([any(phrase <= keys for phrase in phrases) for keys in map(get_word_keys, captions)])

    identity = SubspaceIntervention.from_offset(0 * evaluator.axis)
    rows = match_class(source, get_captions(evaluator.source, lambda _: [identity])[0])
    if rows.sum() < MIN_CAPTIONS:
        return [None] * len(interventions(0))
    dataset = evaluator.source.select_rows(rows)
    return [
        estimate_mean(match_class(target, captions) & ~match_class(source, captions), dataset.objects)
        for captions in get_captions(dataset, interventions)
    ]
