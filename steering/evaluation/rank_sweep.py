"""Gap closed and identity kept against the rank of a swap, compared with its controls."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from steerscope.errors import InputError
from steerscope.models.vlm import VLM
from steerscope.steering.attributes.attribute import Basis
from steerscope.steering.attributes.dataset import AttributeDataset
from steerscope.steering.attributes.fitting import compute_class_means
from steerscope.steering.attributes.kstar import DEFAULT_COMPONENT_COUNT, compute_pca, fit_spectrum
from steerscope.steering.attributes.prompts import MIN_AUC, PromptTemplate, select_held_out_prompts
from steerscope.steering.evaluation.baselines import create_random_basis
from steerscope.steering.evaluation.metrics import EditEvaluator, EditScore, list_object_names
from steerscope.steering.evaluation.nearest_neighbors import NearestImages, find_nearest_images
from steerscope.steering.evaluation.protocols import EDITED_IMAGE_COUNTS, PROTOCOLS
from steerscope.steering.interventions import Directions, SubspaceIntervention
from steerscope.steering.output_store import InterventionFactory, OutputStore
from steerscope.validation import validate_integer

STUDY_RANKS = (0, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89)
KSTAR_FACTORS = (0.6, 0.75, 0.9, 1, 1.1, 1.25, 1.5)
VLM_CONTROL_RANKS = (1, 3, 8, 21, 55)  # fewer, since an edit costs twenty times an encoder's


@dataclass(frozen=True)
class SweepConfig:
    layer: int
    classes: tuple[str, str]
    protocol: str = "held-out"
    component_count: int = DEFAULT_COMPONENT_COUNT
    ranks: Sequence[int] | None = None
    max_images: int | None = None  # to edit
    ask: bool = True  # whether a VLM's words are measured


@dataclass(frozen=True)
class SweepPoint(EditScore):
    method: str
    rank: int
    alignment: float | None  # the fraction of the word gradient that lies in the edited subspace


@dataclass(frozen=True)
class AlignmentCorrelation:
    """Spearman correlations with the word gap closed, over all points of rank 1 or more."""

    alignment: float
    alignment_over_random: float
    points: int


@dataclass(frozen=True)
class SweepCurves:
    """Its fields are keys in `study/results.json` and of `--json`."""

    layer: int
    protocol: str
    source: str
    target: str
    kstar: int  # of the images that the subspace is fitted on
    kstar_shuffled: int
    components: int
    width: int
    fitted_images: int
    edited_images: int
    edited_objects: int
    tower_auc: float
    words_auc: float | None
    notes: list[str]  # why a readout is missing
    points: list[SweepPoint]
    prediction: AlignmentCorrelation | None
    likeness: NearestImages


def create_rank_grid(kstar: int, component_count: int) -> list[int]:
    """The study's ranks, and more around `kstar`, up to `component_count`."""
    near_kstar = (round(kstar * factor) for factor in KSTAR_FACTORS)
    return sorted({rank for rank in (*STUDY_RANKS, *near_kstar, component_count) if rank <= component_count})


def run_sweep(
    store: OutputStore,
    dataset: AttributeDataset,
    test_dataset: AttributeDataset,
    config: SweepConfig,
    prompts: Sequence[PromptTemplate] = (),
    aligned: Basis | None = None,
) -> SweepCurves:
    """Fit a subspace on `dataset`, and score its swaps on `test_dataset` if the protocol holds that out.

    A VLM answers the held-out `prompts`. `aligned` is scored as one more method.
    """
    layer, classes = config.layer, config.classes
    pooled_layers = store.get_pooled_layers(dataset.images)
    image_count = config.max_images or EDITED_IMAGE_COUNTS[config.protocol]
    design = PROTOCOLS[config.protocol](dataset, test_dataset, pooled_layers[:, -1], classes, image_count)
    train, pooled = dataset.select_rows(design.train_mask), pooled_layers[design.train_mask, layer]
    spectrum = fit_spectrum(pooled, train.labels.columns, config.component_count, train.objects)
    component_count, width = spectrum.directions.shape
    means = dict(zip(train.labels.classes, compute_class_means(pooled, train.labels), strict=True))
    start, end = (means[name] for name in classes)

    ranks = sorted({0, *(config.ranks or create_rank_grid(spectrum.kstar, component_count))})
    check_ranks(ranks, component_count)
    is_vlm, control_ranks = isinstance(store.tower, VLM), ranks[1:]
    if is_vlm and not config.ranks:
        control_ranks = [
            rank for rank in ranks if rank in (*VLM_CONTROL_RANKS, spectrum.kstar, component_count)
        ]

    def create_swaps(directions: Directions, swap_ranks: Sequence[int]) -> list[SubspaceIntervention]:
        return [SubspaceIntervention(directions[:rank], end) for rank in swap_ranks]

    methods: dict[str, InterventionFactory] = {
        "swap": lambda _: create_swaps(spectrum.directions, ranks),
        "difference of means": lambda _: [SubspaceIntervention.from_offset(end - start)],
    }
    if control_ranks:
        _, by_variance = compute_pca(pooled, component_count)
        # Each image has its own random subspace, so that no single sample determines the curve.
        methods["random"] = lambda index: create_swaps(
            create_random_basis(component_count, width, seed=index), control_ranks
        )
        methods["top variance"] = lambda _: create_swaps(by_variance, control_ranks)
    if aligned and classes[1] in aligned.targets:
        methods["aligned"] = lambda _: [SubspaceIntervention(aligned.directions, aligned.targets[classes[1]])]

    ask = is_vlm and config.ask
    evaluator = EditEvaluator(
        store,
        layer,
        classes,
        design.source,
        design.target,
        design.axis,
        design.classify_objects,
        prompts=select_held_out_prompts(prompts, classes) if ask else (),
        object_names=list_object_names(dataset) if ask else (),
        min_tower_auc=design.min_auc,
    )
    tower_auc = evaluator.compute_auc(evaluator.read_tower)
    words_auc = evaluator.compute_auc(evaluator.read_words) if evaluator.prompts else None
    edited = {
        name: evaluator.get_edited_outputs(factory, f"Editing: {name}") for name, factory in methods.items()
    }
    alignments = _compute_alignments(evaluator, methods) if words_auc and words_auc >= MIN_AUC else {}
    points = [
        SweepPoint(
            **vars(evaluator.score_edit(edited[name][index])),
            method=name,
            rank=len(intervention.directions),
            alignment=float(alignments[name][index]) if alignments else None,
        )
        for name, factory in methods.items()
        for index, intervention in enumerate(factory(0))
    ]
    return SweepCurves(
        layer=layer,
        protocol=config.protocol,
        source=classes[0],
        target=classes[1],
        kstar=spectrum.kstar,
        kstar_shuffled=spectrum.kstar_shuffled,
        components=component_count,
        width=width,
        fitted_images=len(pooled),
        edited_images=len(design.source.images),
        edited_objects=len(set(design.source.objects)),
        tower_auc=tower_auc,
        words_auc=words_auc,
        notes=_create_notes(evaluator, tower_auc, words_auc, points[0]),
        points=points,
        prediction=_correlate_alignment(points),
        likeness=find_nearest_images(
            store, dataset, test_dataset, design.source, ranks, edited["swap"].pooled
        ),
    )


def check_ranks(ranks: Sequence[int], component_count: int) -> None:
    for rank in ranks:
        if not 0 <= validate_integer(rank, "Each of ranks") <= component_count:
            raise InputError(
                f"ranks must be from 0 to {component_count}, the number of components, got {rank}."
            )


def _compute_alignments(
    evaluator: EditEvaluator, methods: dict[str, InterventionFactory]
) -> dict[str, np.ndarray]:
    """For each intervention, the mean over images of |gradient in its subspace|^2 / |gradient|^2."""
    questions = [prompt.to_question(evaluator.classes) for prompt in evaluator.prompts]
    fractions: dict[str, list[list[float]]] = {name: [] for name in methods}
    for index, image in enumerate(evaluator.source.images):
        gradient = evaluator.store.get_gradient(image, evaluator.layer, questions)
        gradient /= np.linalg.norm(gradient)
        for name, factory in methods.items():
            fractions[name].append([np.square(gradient @ edit.directions.T).sum() for edit in factory(index)])
    return {name: np.mean(rows, axis=0) for name, rows in fractions.items()}


def _correlate_alignment(points: Sequence[SweepPoint]) -> AlignmentCorrelation | None:
    rows = [
        (point.alignment, point.alignment / point.rank, point.words["value"])
        for point in points
        if point.alignment and point.words
    ]
    if len(rows) < 5:
        return None
    absolute, relative, gaps = zip(*rows, strict=True)
    return AlignmentCorrelation(
        float(spearmanr(absolute, gaps)[0]), float(spearmanr(relative, gaps)[0]), len(rows)
    )


def _create_notes(
    evaluator: EditEvaluator, tower_auc: float, words_auc: float | None, unedited: EditScore
) -> list[str]:
    def describe_low_auc(readout: str, auc: float) -> str:
        source, target = evaluator.classes
        return f"{readout} cannot tell real '{source}' from real '{target}' (AUC {auc:.2f}, under {MIN_AUC})"

    notes = []
    if tower_auc < MIN_AUC:
        effect = (
            "its gap closed says little about the attribute" if unedited.gap else "there is no gap to close"
        )
        notes.append(f"{describe_low_auc('The readout of the tower', tower_auc)}, so {effect}.")
    if words_auc is not None and unedited.words is None:
        notes.append(f"The model cannot see this attribute: {describe_low_auc('its words', words_auc)}.")
    if evaluator.classify_objects is None:
        notes.append("Identity is not measured, since the labels name no objects.")
    elif unedited.identity is None:
        notes.append("Identity is not measured, since no unedited image is recognised.")
    return notes
