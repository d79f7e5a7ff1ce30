"""Trains an aligned basis for an attribute, evaluates it, and adds it to a bundle."""

import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from steerscope.build.context import BuildContext
from steerscope.build.duration_estimate import DurationEstimator, format_duration
from steerscope.bundle.bundle import Bundle
from steerscope.bundle.storage import choose_output_directory
from steerscope.errors import InputError
from steerscope.models.config import AUTO_DEVICE, DeviceConfig
from steerscope.steering.alignment import AlignmentTrainer
from steerscope.steering.attributes import synthetic
from steerscope.steering.attributes.attribute import Attribute, Basis
from steerscope.steering.attributes.dataset import AttributeDataset
from steerscope.steering.attributes.prompts import BUILTIN_PROMPTS, PromptTemplate, select_held_out_prompts
from steerscope.steering.config import AlignmentConfig
from steerscope.steering.evaluation.basis_evaluation import create_evaluator, evaluate_basis
from steerscope.steering.evaluation.metrics import list_object_names
from steerscope.steering.evaluation.protocols import EDITED_IMAGE_COUNTS
from steerscope.steering.output_store import OutputStore
from steerscope.study import add_attribute
from steerscope.study.inputs import StudyInputs, open_output_store

OFF_TARGET_ATTRIBUTES = ("size", "color")  # an aligned swap of another attribute must not change their words
OFF_TARGET_PROMPT_COUNT = 3  # for each of them


def align_attribute(
    bundle: Bundle,
    inputs: StudyInputs,
    config: AlignmentConfig,
    *,
    source: str | None = None,
    target: str | None = None,
    output_directory: Path | None = None,
    name: str | None = None,
    overwrite: bool = False,
    refine: bool = False,
    device_config: DeviceConfig = AUTO_DEVICE,
) -> tuple[Attribute, Path]:
    """Train a basis with `config`. Return the attribute that holds it, and the stored bundle's directory.

    The basis is evaluated between the classes `source` and `target`, into `report["aligned"]`. With `refine`,
    training starts from the stored basis. The other arguments are those of `add_attribute`.
    """
    output_directory = choose_output_directory(bundle, output_directory, overwrite)
    name = add_attribute.resolve_attribute_name(bundle, inputs, name)
    stored, checkpoint, layer = bundle.attributes.get(name), bundle.manifest.checkpoint, bundle.manifest.layer
    inputs = inputs.with_stored_prompts(stored)
    classes = inputs.choose_class_pair(source, target)
    training_prompts = _select_training_prompts(inputs.prompts, classes)
    is_in_place = output_directory.resolve() == bundle.directory
    initial = stored.aligned if stored and refine else None
    if refine and not (initial and initial.rank == config.rank):
        raise InputError(f"`refine` needs a stored aligned basis of '{name}' with rank {config.rank}.")
    basis = _find_reusable_basis(stored, config, inputs.prompts) if is_in_place and not overwrite else None

    store = open_output_store(checkpoint, device_config)
    if config.rank > store.tower.width:
        raise InputError(f"rank must be at most the tower's width, {store.tower.width}, got {config.rank}.")
    dataset = _create_training_dataset(inputs, config.max_images)
    context = BuildContext(store.create_runner(layer).vlm, checkpoint, layer, store.cache)
    duration = format_duration(DurationEstimator(context).estimate_alignment(config, len(dataset.images)))
    print(f"From scratch, this takes {duration}. If it stops, the same command resumes.", file=sys.stderr)

    if inputs.built_in:
        attribute = bundle.attributes[name]
    else:
        attribute = add_attribute.fit_custom_attribute(bundle, inputs, name, store, overwrite)
    off_target_names = [other for other in OFF_TARGET_ATTRIBUTES if other != name and inputs.built_in]
    off_target_prompts = [
        prompt for other in off_target_names for prompt in BUILTIN_PROMPTS[other][:OFF_TARGET_PROMPT_COUNT]
    ]
    basis = basis or AlignmentTrainer(
        store, layer, dataset, training_prompts, off_target_prompts, config
    ).train_basis(initial)
    if missing := set(classes) - set(basis.targets):
        raise InputError(
            f"The model cannot see '{min(missing)}': evaluate other classes with `source` and `target`."
        )
    attribute = replace(attribute, prompts=inputs.prompts, aligned=basis)
    rows = _evaluate_attribute(store, bundle, attribute, inputs, classes, off_target_names)
    report = {"lesson": config.to_json(), "images": len(dataset.images), "rows": rows}
    if stored and initial:
        report["refined_from"] = {
            key: value for key, value in stored.report.get("aligned", {}).items() if key != "rows"
        }
    attribute = replace(attribute, report=attribute.report | {"aligned": report})
    add_attribute.store_attribute(bundle, attribute, output_directory, overwrite)
    return attribute, output_directory


def _select_training_prompts(
    prompts: tuple[PromptTemplate, ...], classes: tuple[str, str]
) -> list[PromptTemplate]:
    training_prompts = [prompt for prompt in prompts if not prompt.held_out]
    is_trainable = any(set(classes) <= set(prompt.words) for prompt in training_prompts)
    if not (is_trainable and select_held_out_prompts(prompts, classes)):
        raise InputError(
            f"`words` must be a file with a training and a held-out prompt for '{classes[0]}' and "
            f"'{classes[1]}'."
        )
    return training_prompts


def _find_reusable_basis(
    stored: Attribute | None, config: AlignmentConfig, prompts: tuple[PromptTemplate, ...]
) -> Basis | None:
    """The aligned basis of `stored`, if it has one. Raise if it has another `config` or other `prompts`."""
    if not (stored and stored.aligned):
        return None
    if stored.prompts != prompts or stored.report.get("aligned", {}).get("lesson") != config.to_json():
        raise InputError(
            f"This would discard the aligned basis of '{stored.name}' (rank {stored.aligned.rank}), which "
            "was trained with other settings or words: choose a new `output_directory`, or add `overwrite`."
        )
    return stored.aligned


def _create_training_dataset(inputs: StudyInputs, max_images: int) -> AttributeDataset:
    """Images of the training objects, in equal numbers for each class."""
    if inputs.built_in:
        return synthetic.create_training_dataset(inputs.dataset.attribute, max_images)
    dataset = inputs.dataset.select_rows(~inputs.dataset.held_out)
    classes = dataset.labels.classes
    images_per_class = max(2, max_images // len(classes))
    sampled = {image for name in classes for image in dataset.sample_class(name, images_per_class).images}
    return dataset.select_rows(np.array([image in sampled for image in dataset.images]))


def _evaluate_attribute(
    store: OutputStore,
    bundle: Bundle,
    attribute: Attribute,
    inputs: StudyInputs,
    classes: tuple[str, str],
    off_target_names: list[str],
) -> list[dict[str, object]]:
    layer, image_count = bundle.manifest.layer, EDITED_IMAGE_COUNTS["held-out"]
    object_names = list_object_names(inputs.dataset)
    evaluator = create_evaluator(
        store, layer, attribute, inputs.test_dataset, classes, object_names, image_count
    )
    off_target = {}
    for name in off_target_names:
        dataset = synthetic.create_test_dataset(name)
        off_target[name] = create_evaluator(
            store, layer, bundle.attributes[name], dataset, dataset.choose_class_pair(), (), image_count
        )
    return [asdict(row) for row in evaluate_basis(attribute, evaluator, off_target)]
