"""The stages that validate and import an SAE that was trained elsewhere."""

import json
import math
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from steerscope.build.context import BuildContext
from steerscope.build.sae_training import add_statistics, measure_norms
from steerscope.bundle.gallery import GalleryImage
from steerscope.bundle.manifest import check_sae, create_sae_metadata
from steerscope.disk_cache import DiskCache, Job, compute_cache_key
from steerscope.errors import InputError
from steerscope.images import hash_content, read_image
from steerscope.paths import get_cache_directory
from steerscope.sae.autoencoder import SparseAutoencoder
from steerscope.sae.config import CONFIG_FILE, STATISTICS_FILE, WEIGHTS_FILE
from steerscope.sae.formats import load_sae
from steerscope.sae.metrics import VarianceAccumulator
from steerscope.sae.normalization import PatchNorms
from steerscope.steering.runner import ModelRunner

FIT_IMAGE_COUNT = 8
MIN_EXPLAINED_VARIANCE = 0.4  # on inlier patches
LAYER_MARGIN = 0.01  # by which an adjacent layer's explained variance may exceed the edit layer's
# By the end of a hook's name, after the block's index. A hook on the block itself reads its output.
HOOK_LAYER_OFFSETS = {None: 1, "hook_resid_post": 1, "hook_resid_pre": 0}


def convert_sae(weights_path: Path) -> Path:
    """The cache directory that holds the SAE of `weights_path` in the format of a bundle."""
    sae, statistics_path = load_sae(weights_path), weights_path.with_name(STATISTICS_FILE)
    # Only a bundle's own SAE has statistics, and its metadata then names its model and layer.
    is_calibrated = statistics_path.exists() and "model_revision" in sae.metadata

    def write_sae(output_directory: Path) -> None:
        sae.save(output_directory)
        if is_calibrated:
            shutil.copyfile(statistics_path, output_directory / STATISTICS_FILE)

    fields = [value.numpy() if isinstance(value, torch.Tensor) else value for value in vars(sae).values()]
    key = compute_cache_key(*fields, is_calibrated and hash_content(statistics_path))
    return DiskCache(get_cache_directory()).run_jobs([Job(f"converted-saes/{key}", write_sae)])[0]


def check_sae_fit(context: BuildContext, directory: Path, gallery: Sequence[GalleryImage]) -> None:
    """Metadata is often missing, so the SAE in `directory` must also fit this layer best on `gallery`."""
    sae, model = SparseAutoencoder.load(directory), context.model
    if sae.width != model.width:
        raise InputError(f"The SAE reads {sae.width} dimensions, but this model's tower has {model.width}.")
    if sae.metadata.keys() >= create_sae_metadata(context.checkpoint, context.layer).keys():
        check_sae(directory, context.checkpoint, context.layer)
    check_declared_origin(sae.metadata, context.checkpoint.id, context.layer)

    images = [read_image(image) for image in gallery[:: math.ceil(len(gallery) / FIT_IMAGE_COUNT)]]
    variances = {}
    for layer in range(max(context.layer - 1, 0), min(context.layer + 1, model.depth) + 1):
        runner = ModelRunner(model, layer)
        variances[layer] = _compute_explained_variance(sae, list(map(runner.compute_activations, images)))
    variance, best_layer = variances[context.layer], max(variances, key=variances.__getitem__)
    if not variance >= MIN_EXPLAINED_VARIANCE:  # also rejects NaN
        raise InputError(
            f"The SAE explains {variance:.2f} of the variance of layer {context.layer} on `images`, below "
            f"{MIN_EXPLAINED_VARIANCE}: it was trained for another model or layer."
        )
    if variances[best_layer] > variance + LAYER_MARGIN:
        raise InputError(
            f"The SAE explains layer {best_layer} ({variances[best_layer]:.2f}) better than layer "
            f"{context.layer} ({variance:.2f}): try `layer` {best_layer}."
        )


def check_declared_origin(metadata: dict[str, Any], model_id: str, layer: int) -> None:
    """Raise if an SAE's `metadata` names another model than `model_id`, or another layer than `layer`."""
    declared_id, is_hub_model = str(metadata.get("model_name") or ""), not Path(model_id).is_absolute()
    if declared_id and is_hub_model and Path(declared_id).name.lower() != Path(model_id).name.lower():
        raise InputError(
            f"The SAE's metadata names the model {declared_id}, not {model_id}. If the two have the same "
            "tower, delete that name from the SAE's config."
        )
    if (layers := _list_declared_layers(metadata)) and layer not in layers:
        choices = " or ".join(map(str, layers))
        raise InputError(
            f"The SAE's files say that it reads the residual stream after {choices} blocks, not after "
            f"{layer}: try `layer` {choices}."
        )


def _list_declared_layers(metadata: dict[str, Any]) -> list[int]:
    """The layers that `metadata` allows; none if it does not say. Block N reads layer N and writes N + 1."""
    if isinstance(layer := metadata.get("tower_layer"), int):
        return [layer]
    if isinstance(index := metadata.get("block_index"), int) and index >= 0:
        return [index, index + 1]  # dictionary_learning leaves the convention to its caller
    hook_name = str(metadata.get("hook_name"))
    if not (match := re.search(r"\b(?:layers?|blocks)\.(\d+)(?:\.(.+))?$", hook_name)):
        return []
    if match[2] not in HOOK_LAYER_OFFSETS:
        raise InputError(f"The SAE reads {hook_name}, but it must read the residual stream between blocks.")
    return [int(match[1]) + HOOK_LAYER_OFFSETS[match[2]]]


def _compute_explained_variance(sae: SparseAutoencoder, activations: list[torch.Tensor]) -> float:
    norms, accumulator = PatchNorms.from_patches(torch.cat(activations)), VarianceAccumulator()
    for patches in activations:
        inlier_mask = norms.compute_inlier_mask(patches)
        accumulator.add_image(patches[inlier_mask], sae.decode(sae.encode(patches))[inlier_mask])
    return accumulator.estimate_explained_variance()["value"]


def import_sae(context: BuildContext, directory: Path, shards: Sequence[Path]) -> Path:
    """A copy of the SAE in `directory`, calibrated on `shards`, with model and layer in its metadata."""

    def write_sae(output_directory: Path) -> None:
        output_directory.mkdir()
        shutil.copyfile(directory / WEIGHTS_FILE, output_directory / WEIGHTS_FILE)
        config = json.loads((directory / CONFIG_FILE).read_bytes())
        metadata = create_sae_metadata(context.checkpoint, context.layer)
        config["metadata"] = (config.get("metadata") or {}) | metadata
        (output_directory / CONFIG_FILE).write_text(json.dumps(config, indent=2) + "\n")
        add_statistics(output_directory, measure_norms(shards), shards)

    file_hashes = [hash_content(directory / name) for name in (CONFIG_FILE, WEIGHTS_FILE)]
    key = compute_cache_key(file_hashes, [shard.name for shard in shards])
    return context.cache.run_jobs([Job(f"saes/{key}", write_sae)])[0]
