"""Deciding whether a bundle serves a fine-tune or a LoRA adapter of its model, without a build."""

import gc
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from steerscope.bundle.bundle import Bundle
from steerscope.bundle.manifest import MANIFEST_FILE
from steerscope.bundle.reuse import open_reused_bundle
from steerscope.disk_cache import DiskCache, compute_cache_key
from steerscope.errors import InputError, format_cause
from steerscope.models.checkpoint import Checkpoint
from steerscope.paths import DEFAULT_BUNDLE_DIRECTORY, get_cache_directory


def reuse_bundle(base: Bundle, fine_tune: Checkpoint) -> Bundle:
    """The copy of `base` for `fine_tune`. The `InputError` says why their edit layers differ."""
    manifest = base.manifest
    if (model_type := fine_tune.read_model_type()) != (expected := manifest.checkpoint.read_model_type()):
        raise InputError(f"its model_type is '{model_type}', not '{expected}'.")
    difference = _get_tower_difference(manifest.checkpoint, fine_tune)
    if difference and difference["layer"] <= manifest.layer:
        raise InputError(f"{difference['cause']}, which changes layer {manifest.layer}.")
    bundle = open_reused_bundle(base, fine_tune, is_same_last_layer=not difference)
    dropped = "captions, tested strengths and scores"
    if difference:
        dropped += f", and without its attributes and probes, since {difference['cause']}"
    print(
        f"{fine_tune.id} has the tower of {manifest.model} up to layer {manifest.layer}, so it reuses that "
        f"model's SAE, map and names, without its {dropped}. Default strengths may differ from "
        f"that model's. Its bundle is in {bundle.directory}.",
        file=sys.stderr,
    )
    return bundle


def find_reusable_bundle(fine_tune: Checkpoint, layer: int) -> Bundle | None:
    """`reuse_bundle` on the first that fits, of the shipped bundle and those of earlier first runs."""
    model_type = fine_tune.read_model_type()
    cached = sorted((get_cache_directory() / "bundles").glob(f"[!.]*-layer{layer}/{MANIFEST_FILE}"))
    for directory in (DEFAULT_BUNDLE_DIRECTORY, *(path.parent for path in cached)):
        if base := _open_candidate(directory, model_type, layer):
            try:
                return reuse_bundle(base, fine_tune)
            except InputError as error:
                message = f"The bundle of {base.manifest.model} does not fit {fine_tune.id}"
                print(f"{message}: {format_cause(error)}.", file=sys.stderr)
    return None


def _open_candidate(directory: Path, model_type: str, layer: int) -> Bundle | None:
    try:
        bundle = Bundle.open(directory)
        is_candidate = (
            bundle.manifest.layer == layer and bundle.manifest.checkpoint.read_model_type() == model_type
        )
    except InputError:  # a damaged bundle or a deleted model must not block another model
        return None
    return bundle if is_candidate else None


def _get_tower_difference(base: Checkpoint, fine_tune: Checkpoint) -> dict[str, Any] | None:
    """The fields of `TowerDifference`. They are cached, so that a later run opens without torch."""

    def compare_towers() -> dict[str, Any] | None:
        from steerscope.models.tower_comparison import find_tower_difference  # imports torch

        difference = find_tower_difference(base, replace(fine_tune, known_base=base))
        gc.collect()  # both models must be freed before the next one loads
        return asdict(difference) if difference else None

    key = compute_cache_key(base.revision, fine_tune.revision)
    return DiskCache(get_cache_directory()).get_json(f"tower-differences/{key}", compare_towers)
