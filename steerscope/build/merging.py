"""What a build keeps of the bundle that it replaces, and what it cannot keep."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from steerscope.bundle.bundle import NAMES_FILE, SAE_DIRECTORY, Bundle
from steerscope.bundle.gallery import GalleryImage
from steerscope.bundle.names import Names, merge_names
from steerscope.disk_cache import compute_cache_key
from steerscope.errors import InputError
from steerscope.images import hash_content
from steerscope.models.checkpoint import Checkpoint
from steerscope.paths import DEFAULT_BUNDLE_DIRECTORY
from steerscope.sae.config import WEIGHTS_FILE, SAETrainingConfig
from steerscope.steering.attributes.attribute import Attribute
from steerscope.steering.attributes.prompts import BUILTIN_PROMPTS

BUILTIN_ATTRIBUTES = set(
    BUILTIN_PROMPTS
)  # not from `synthetic`, which would import scikit-learn at every start

# Optional keys of the manifest's `made_with`.
TRAINING_KEY = "training_key"  # a digest of the SAE's training images and settings
CAPTIONS_KEY = "source_captions_key"  # a digest of the captions that the images came with


class DataLossError(InputError):
    def __init__(self, directory: Path, losses: Sequence[str]) -> None:
        self.summary = f"This build would discard from '{directory}': {'; '.join(losses)}."
        super().__init__(
            f"{self.summary} Choose another `output_directory`, or pass `overwrite` to discard them."
        )


def compute_training_key(image_hashes: Iterable[str], config: SAETrainingConfig) -> str:
    """The `TRAINING_KEY` of an SAE trained with `config` on the images with these pixel hashes."""
    return compute_cache_key(sorted(set(image_hashes)), asdict(config))


def get_build_seed(bundle: Bundle) -> int:
    """The seed of the build of `bundle`. Only a build that trains the SAE records it."""
    return bundle.manifest.made_with.get("sae", {}).get("seed", SAETrainingConfig.seed)


def record_source_captions(provenance: dict[str, Any], gallery: Sequence[GalleryImage]) -> dict[str, Any]:
    """`provenance` with the `CAPTIONS_KEY` of `gallery`, or without one if `gallery` has no captions."""
    captions = [(image.name, image.caption) for image in gallery if image.caption is not None]
    others = {key: value for key, value in provenance.items() if key != CAPTIONS_KEY}
    return others | ({CAPTIONS_KEY: compute_cache_key(captions)} if captions else {})


def check_losses(stored: Bundle, checkpoint: Checkpoint, layer: int, is_same_sae: bool) -> None:
    """Raise if `stored` holds data that does not apply to this model, layer and SAE."""
    losses = []
    if not is_same_layer(stored, checkpoint, layer):
        reason = f"fitted for layer {stored.manifest.layer} of {stored.manifest.model}"
        for name, attribute in stored.attributes.items():
            if name not in BUILTIN_ATTRIBUTES:
                losses.append(f"the attribute '{name}', {reason}")
            elif attribute.aligned:
                losses.append(f"the aligned basis of '{name}', {reason}")
    if not is_same_sae and has_custom_names(stored):
        losses.append(
            f"{len(stored.names.words)} neuron names and their strengths, which belong to another SAE"
        )
    caption_count = sum(image.caption is not None and image.caption_by == "model" for image in stored.gallery)
    if caption_count and stored.manifest.revision != checkpoint.revision:
        losses.append(f"{caption_count} captions, written by {stored.manifest.model}")
    if losses:
        raise DataLossError(stored.directory, losses)


def merge_bundles(stored: Bundle | None, built: Bundle, has_new_names: bool, overwrite: bool) -> Bundle:
    """`built`, with everything in `stored` that applies to it.

    `has_new_names` is true if `built` was just labeled. Without `overwrite`, losing data is an error.
    """
    if stored is None:
        return built
    manifest = built.manifest
    is_same_sae = has_same_weights(stored, built.directory / SAE_DIRECTORY)
    if not overwrite:
        check_losses(stored, manifest.checkpoint, manifest.layer, is_same_sae)
    built = replace(built, gallery=_merge_captions(stored, built))
    if not is_same_layer(stored, manifest.checkpoint, manifest.layer):
        return built
    attributes = _merge_attributes(stored.attributes, built.attributes)
    names, concepts, quality = built.names, built.concepts, manifest.quality
    if is_same_sae:
        quality = quality or stored.manifest.quality
        if has_custom_names(stored):
            names = merge_names(stored.names, names) if has_new_names else stored.names
            concepts = concepts if has_new_names else stored.concepts or concepts
        concepts = concepts or stored.concepts
    manifest = replace(manifest, attributes=list(attributes), quality=quality)
    return replace(built, manifest=manifest, attributes=attributes, names=names, concepts=concepts)


def is_same_layer(stored: Bundle, checkpoint: Checkpoint, layer: int) -> bool:
    return (stored.manifest.revision, stored.manifest.layer) == (checkpoint.revision, layer)


def has_same_weights(stored: Bundle, sae_directory: Path) -> bool:
    from steerscope.sae.autoencoder import SparseAutoencoder  # imports torch

    if not (sae_directory / WEIGHTS_FILE).exists():
        return False
    stored_sae = SparseAutoencoder.load(stored.directory / SAE_DIRECTORY)
    return stored_sae.has_same_weights(SparseAutoencoder.load(sae_directory))


def has_custom_names(bundle: Bundle) -> bool:
    """Whether a user generated or edited any of its names."""
    names = bundle.names
    return bool(names.words or names.find_edited_neurons()) and not _is_shipped(names)


def get_tracked_names(bundle: Bundle) -> Names:
    """Its names. An exact copy of the shipped ones is known to be unedited, even without a record."""
    return bundle.names.mark_as_generated() if _is_shipped(bundle.names) else bundle.names


def _is_shipped(names: Names) -> bool:
    shipped = Names.from_json(json.loads((DEFAULT_BUNDLE_DIRECTORY / NAMES_FILE).read_bytes()))
    is_edited = names.generated is not None and bool(names.find_edited_neurons())
    return not is_edited and (names.words, names.strengths) == (shipped.words, shipped.strengths)


def _merge_attributes(
    stored: Mapping[str, Attribute], built: Mapping[str, Attribute]
) -> dict[str, Attribute]:
    # Names that differ only in case are one directory on macOS and Windows.
    stored_names = {name.lower() for name in stored}
    merged = {name: built[name] for name in built if name in stored or name.lower() not in stored_names}
    for name, attribute in stored.items():
        if name not in BUILTIN_ATTRIBUTES or name not in built:
            merged[name] = attribute
        elif attribute.aligned:
            aligned_report = {key: value for key, value in attribute.report.items() if key == "aligned"}
            report = built[name].report | aligned_report
            merged[name] = replace(
                built[name], aligned=attribute.aligned, prompts=attribute.prompts, report=report
            )
    return merged


def _merge_captions(stored: Bundle, built: Bundle) -> list[GalleryImage]:
    """An image keeps its stored caption, unless the source's captions changed and include one for it."""
    is_same_model = stored.manifest.revision == built.manifest.revision
    is_same_source = stored.manifest.made_with.get(CAPTIONS_KEY) == built.manifest.made_with.get(CAPTIONS_KEY)
    candidates: dict[str, dict[str, GalleryImage]] = {}  # by content, then by name for duplicate images
    for image in stored.gallery:
        if image.caption is not None and (is_same_model or image.caption_by == "source"):
            candidates.setdefault(hash_content(image), {})[image.name] = image

    def merge_caption(image: GalleryImage) -> GalleryImage:
        matches = candidates.get(hash_content(image))
        if not matches or (image.caption_by == "source" and not is_same_source):
            return image
        match = matches.get(image.name) or next(iter(matches.values()))
        return replace(image, caption=match.caption, caption_by=match.caption_by)

    return list(map(merge_caption, built.gallery))
