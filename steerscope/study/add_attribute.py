"""Adds a custom attribute, or the built-in ones, to a bundle."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from steerscope.build.merging import get_build_seed
from steerscope.bundle.bundle import Bundle
from steerscope.bundle.storage import choose_output_directory, copy_bundle, reopen_bundle, update_bundle
from steerscope.errors import InputError
from steerscope.models.config import AUTO_DEVICE, DeviceConfig
from steerscope.steering.attributes.attribute import (
    Attribute,
    describe_missing_attribute,
    list_missing_builtins,
)
from steerscope.steering.attributes.builtin import fit_rendered_attributes
from steerscope.steering.attributes.fitting import PooledActivations, fit_attribute
from steerscope.steering.attributes.synthetic import BUILTIN_ATTRIBUTES, DEFAULT_SERIES_COUNT
from steerscope.steering.output_store import OutputStore
from steerscope.study.inputs import StudyInputs, open_output_store


def add_attribute(
    bundle: Bundle,
    inputs: StudyInputs,
    *,
    output_directory: Path | None = None,
    name: str | None = None,
    overwrite: bool = False,
    device_config: DeviceConfig = AUTO_DEVICE,
) -> tuple[Attribute, Path]:
    """Fit the attribute of `inputs` at the layer of `bundle`. Return it, and the stored bundle's directory.

    `output_directory` defaults to the bundle's own, and `name` to the label column. `overwrite` permits
    replacing another attribute of that name. `device_config` sets where the model runs.
    """
    output_directory = choose_output_directory(bundle, output_directory, overwrite)
    name = resolve_attribute_name(bundle, inputs, name)
    if inputs.built_in:
        raise InputError(f"The bundle has '{name}': add a custom attribute with `images` and `labels`.")
    store = open_output_store(bundle.manifest.checkpoint, device_config)
    attribute = fit_custom_attribute(bundle, inputs, name, store, overwrite)
    store_attribute(bundle, attribute, output_directory, overwrite)
    return attribute, output_directory


def add_builtin_attributes(
    bundle: Bundle,
    *,
    output_directory: Path | None = None,
    overwrite: bool = False,
    device_config: DeviceConfig = AUTO_DEVICE,
) -> tuple[list[Attribute], Path]:
    """Fit the built-in attributes that `bundle` lacks, with the series count and seed of its build.

    Return them, and the stored bundle's directory. The other arguments are those of `add_attribute`.
    """
    output_directory = choose_output_directory(bundle, output_directory, overwrite)
    if not (names := list_missing_builtins(bundle.attributes)):
        raise InputError(f"The bundle already has the built-in attributes {', '.join(BUILTIN_ATTRIBUTES)}.")
    manifest = bundle.manifest
    series_count = manifest.made_with.get("render_series", DEFAULT_SERIES_COUNT)
    store = open_output_store(manifest.checkpoint, device_config)
    fitted = fit_rendered_attributes(store, manifest.layer, names, series_count, get_build_seed(bundle))
    with update_bundle(output_directory) as staging_directory:
        latest = reopen_bundle(bundle, output_directory, overwrite)
        copy_bundle(replace(latest, attributes={**fitted, **latest.attributes}), staging_directory)
    return list(fitted.values()), output_directory


def resolve_attribute_name(bundle: Bundle, inputs: StudyInputs, name: str | None) -> str:
    """`name`, by default the attribute of `inputs`, once it is validated as a new key of `bundle`."""
    if inputs.built_in and name:
        raise InputError(f"`name` applies only to a custom attribute, got '{name}' for a built-in one.")
    name = inputs.dataset.attribute if name is None else name
    # Aligning one built-in attribute is evaluated on the others too.
    if inputs.built_in and (missing := list_missing_builtins(bundle.attributes)):
        absent_name = name if name in missing else missing[0]
        raise InputError(describe_missing_attribute(absent_name, bundle.attributes, bundle.directory))
    if not re.fullmatch(r"\w([\w -]{0,38}\w)?", name):
        raise InputError(f"`name` must be 1 to 40 letters, digits, spaces and hyphens, got '{name}'.")
    if not inputs.built_in and name.lower() in BUILTIN_ATTRIBUTES:
        raise InputError(f"'{name}' is a built-in attribute: choose another `name`.")
    _check_case_collision(bundle, name)
    return name


def fit_custom_attribute(
    bundle: Bundle, inputs: StudyInputs, name: str, store: OutputStore, overwrite: bool
) -> Attribute:
    """Fit on `inputs`. If `bundle` has the same fit under `name`, return that, with its aligned basis."""
    dataset, stored = inputs.dataset, bundle.attributes.get(name)
    pooled = store.get_pooled_layers(dataset.images)
    activations = PooledActivations(pooled[:, bundle.manifest.layer], pooled[:, -1], dataset.objects)
    held_out_objects = set(dataset.objects[dataset.held_out].tolist())
    fitted = fit_attribute(name, activations, dataset.labels, np.ones(len(pooled), bool), held_out_objects)
    if stored:
        is_same = stored.classes == fitted.classes and np.allclose(
            stored.prototypes, fitted.prototypes, atol=1e-3
        )
        if is_same and inputs.prompts in ((), stored.prompts):
            return stored
        if not overwrite and (stored.aligned or not is_same):
            raise InputError(f"The bundle has another '{name}': add `overwrite`, or choose another `name`.")
    return replace(fitted, prompts=inputs.prompts, report=fitted.report | {"fitted_on": "labelled images"})


def store_attribute(bundle: Bundle, attribute: Attribute, output_directory: Path, overwrite: bool) -> None:
    """Write `bundle` with `attribute` to `output_directory`, keeping what was stored since it was opened.

    A concurrent change to the same attribute raises, unless `overwrite` is set.
    """
    name = attribute.name
    with update_bundle(output_directory) as staging_directory:
        latest = reopen_bundle(bundle, output_directory, overwrite)
        _check_case_collision(latest, name)
        current, original = latest.attributes.get(name), bundle.attributes.get(name)
        if current and not (overwrite or current.has_same_fit(original) or current.has_same_fit(attribute)):
            raise InputError(
                f"Another command changed '{name}' while this one ran. To discard that change, "
                "repeat this command with `overwrite`: its results are cached."
            )
        copy_bundle(replace(latest, attributes={**latest.attributes, name: attribute}), staging_directory)


def _check_case_collision(bundle: Bundle, name: str) -> None:
    if name.lower() in {other.lower() for other in bundle.attributes if other != name}:
        raise InputError(f"The bundle has '{name}' in another letter case: choose another `name`.")
