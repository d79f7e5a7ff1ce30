"""`kstar` and `sweep`."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import fspath
from typing import Literal

from steerscope.build.first_run import open_bundle
from steerscope.bundle.bundle import Bundle
from steerscope.errors import InputError
from steerscope.models.checkpoint import Checkpoint
from steerscope.models.config import DeviceConfig
from steerscope.paths import DEFAULT_BUNDLE_DIRECTORY
from steerscope.steering.attributes.kstar import DEFAULT_COMPONENT_COUNT
from steerscope.steering.attributes.synthetic import DEFAULT_SERIES_COUNT
from steerscope.steering.evaluation.kstar_report import KStarReport, compute_kstar_report
from steerscope.steering.evaluation.protocols import PROTOCOLS
from steerscope.steering.evaluation.rank_sweep import SweepConfig, SweepCurves, check_ranks, run_sweep
from steerscope.study.inputs import StrPath, StudyInputs, open_output_store, resolve_layer
from steerscope.validation import validate_integer


@dataclass(frozen=True)
class KStar(KStarReport):
    model: str
    revision: str
    attribute: str
    kind: str
    images: int
    objects: int
    layers: list[KStarReport]  # every layer that was measured


@dataclass(frozen=True)
class Sweep(SweepCurves):
    model: str
    revision: str
    attribute: str


def kstar(
    model: StrPath,
    attribute: str,
    *,
    layer: int | Literal["all"] | None = None,
    images: StrPath | None = None,
    labels: StrPath | None = None,
    kind: str | None = None,
    components: int = DEFAULT_COMPONENT_COUNT,
    series: int = DEFAULT_SERIES_COUNT,
    device: object = None,
    dtype: object = None,
) -> KStar:
    """Measure k* of an attribute, k* with shuffled labels, and how well a probe reads the attribute.

    Args:
        model: An alias such as "dinov2", a Hub id or a directory.
        attribute: "size", "orientation" or "color", or a column of `labels`.
        layer: By default 10 in a VLM, and an encoder's penultimate layer. With "all", `.layers` has
            layers 1 and up, and the other fields are the default layer's.
        images: The directory of a custom attribute's images.
        labels: The table of their labels.
        kind: "continuous", "circular" or "categorical". By default the labels determine it.
        components: The number of principal components.
        series: The number of rendered series of each object, for a built-in attribute.
        device: Where the model runs, as in `Lab.load`.
        dtype: The type of its weights, as in `Lab.load`.
    """
    dataset = StudyInputs.from_arguments(attribute, images, labels, kind, series=series).dataset
    validate_integer(components, "components", 2)
    checkpoint = Checkpoint.resolve(fspath(model))
    store = open_output_store(checkpoint, DeviceConfig.from_arguments(device, dtype))
    main_layer = resolve_layer(store.tower, None if layer == "all" else layer)
    pooled = store.get_pooled_layers(dataset.images)
    # At layer 0 a CLS token is the same for every image.
    layers = range(1, store.tower.depth + 1) if layer == "all" else [main_layer]
    reports = {index: compute_kstar_report(pooled[:, index], dataset, index, components) for index in layers}
    return KStar(
        **vars(reports[main_layer]),
        model=checkpoint.id,
        revision=checkpoint.revision,
        attribute=dataset.attribute,
        kind=dataset.labels.kind,
        images=len(pooled),
        objects=len(set(dataset.objects)),
        layers=list(reports.values()),
    )


def sweep(
    model: StrPath | None,
    attribute: str,
    *,
    layer: int | None = None,
    images: StrPath | None = None,
    labels: StrPath | None = None,
    kind: str | None = None,
    components: int = DEFAULT_COMPONENT_COUNT,
    series: int = DEFAULT_SERIES_COUNT,
    protocol: str = "held-out",
    source: str | None = None,
    target: str | None = None,
    ranks: Sequence[int] | None = None,
    max_images: int | None = None,
    words: StrPath | None = None,
    ask: bool = True,
    bundle: StrPath | None = None,
    device: object = None,
    dtype: object = None,
) -> Sweep:
    """Measure gap closed and identity kept for a swap at many ranks, and for its controls.

    Args:
        model: An alias, a Hub id or a directory. None is the model of `bundle`, or else "smolvlm".
        attribute: "size", "orientation" or "color", or a column of `labels`.
        layer: The layer to edit, with the default of `kstar`.
        images: The directory of a custom attribute's images.
        labels: The table of their labels.
        kind: "continuous", "circular" or "categorical". By default the labels determine it.
        components: The number of principal components, which is the maximum rank.
        series: The number of rendered series of each object, for a built-in attribute.
        protocol: "held-out" edits objects that nothing is fitted on; "study" holds nothing out.
        source: The class of the edited images, by default the first.
        target: The class to swap to, by default the second or the opposite angle.
        ranks: By default the study's grid and seven ranks around k*. 0 is always added.
        max_images: The number of images to edit: by default 48, or 40 in the "study" protocol.
        words: A JSON file of prompts for a VLM.
        ask: Whether a VLM's words are measured as well as its tower.
        bundle: A bundle that supplies the model, the layer, the prompts and an aligned basis.
        device: Where the model runs, as in `Lab.load`.
        dtype: The type of its weights, as in `Lab.load`.
    """
    inputs = StudyInputs.from_arguments(attribute, images, labels, kind, words, series)
    if protocol not in PROTOCOLS:
        raise InputError(f"protocol must be {' or '.join(map(repr, PROTOCOLS))}, got {protocol!r}.")
    check_ranks(ranks or (), validate_integer(components, "components", 2))
    if max_images is not None:
        validate_integer(max_images, "max_images", 2)
    if bundle is None:
        reference = Bundle.open(DEFAULT_BUNDLE_DIRECTORY)
        checkpoint = Checkpoint.resolve(fspath(model or "smolvlm"))
    else:
        reference = open_bundle(fspath(bundle), None if model is None else fspath(model), layer)
        checkpoint, layer = reference.manifest.checkpoint, reference.manifest.layer
    name = inputs.dataset.attribute
    stored = reference.attributes.get(name) if bundle or inputs.built_in else None
    inputs = inputs.with_stored_prompts(stored)
    classes = inputs.choose_class_pair(source, target)

    store = open_output_store(checkpoint, DeviceConfig.from_arguments(device, dtype))
    layer = resolve_layer(store.tower, layer)
    config = SweepConfig(layer, classes, protocol, components, ranks, max_images, ask)
    is_same_layer = (reference.manifest.checkpoint, reference.manifest.layer) == (checkpoint, layer)
    aligned = stored.aligned if stored and is_same_layer and protocol == "held-out" else None
    curves = run_sweep(store, inputs.dataset, inputs.test_dataset, config, inputs.prompts, aligned)
    return Sweep(**vars(curves), model=checkpoint.id, revision=checkpoint.revision, attribute=name)
