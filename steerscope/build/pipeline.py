"""The stages of a build, in order."""

import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from steerscope.build import gallery_encoding, labeling, merging
from steerscope.build.activations import store_gallery_activations
from steerscope.build.config import BuildConfig
from steerscope.build.context import BuildContext
from steerscope.build.duration_estimate import DurationEstimator, format_duration
from steerscope.build.embedding_fitting import fit_embedding
from steerscope.build.presets import create_swap_presets, find_presets
from steerscope.build.sae_import import check_sae_fit
from steerscope.build.sae_source import Gallery, ImportedSAE, SAESource, open_sae_source
from steerscope.build.sae_training import check_held_out, evaluate_sae, fine_tune_sae
from steerscope.build.sources import Source, open_source
from steerscope.bundle.bundle import GALLERY_DIRECTORY, SAE_DIRECTORY, Bundle
from steerscope.bundle.concepts import Concepts
from steerscope.bundle.embedding import GalleryEmbedding
from steerscope.bundle.manifest import Manifest
from steerscope.bundle.names import Names, merge_names
from steerscope.bundle.storage import check_replaceable, copy_bundle, open_stored_bundle, update_bundle
from steerscope.disk_cache import DiskCache
from steerscope.distributed import init_process_group
from steerscope.inference.cached_runner import CachedRunner
from steerscope.models.checkpoint import Checkpoint
from steerscope.models.loading import get_family
from steerscope.paths import get_cache_directory
from steerscope.sae.config import SAE_FILES
from steerscope.steering.attributes import synthetic
from steerscope.steering.attributes.attribute import Attribute, list_missing_builtins
from steerscope.steering.attributes.builtin import fit_rendered_attributes

CAPTIONS_PER_FINE_TUNE_STEP = 3


@dataclass(frozen=True)
class _Inputs:
    config: BuildConfig
    images: Source
    checkpoint: Checkpoint
    sae: SAESource
    eval_images: Source | None
    stored: Bundle | None  # the bundle in the output directory, if it has the same model and layer

    @property
    def inherited_attributes(self) -> dict[str, Attribute]:
        return dict(self.sae.parent.attributes) if self.sae.parent and self.config.attributes else {}

    @property
    def attributes_to_fit(self) -> list[str]:
        return list_missing_builtins(self.inherited_attributes) if self.config.attributes else []


def build_bundle(config: BuildConfig) -> Bundle | None:
    """Build the bundle at `config.output_directory`. Only the process of rank 0 writes and returns it."""
    inputs = _open_inputs(config)
    with init_process_group() as group:
        gallery = gallery_encoding.collect_gallery(DiskCache(get_cache_directory(), group), inputs.images)
        context = BuildContext.load_model(inputs.checkpoint, config.layer, config.device_config, group)
        _check_sae(context, inputs, gallery)
        _print_duration_estimate(context, inputs, gallery)
        sae_directory, manifest = _prepare_sae(context, inputs, gallery)
        attributes = _fit_attributes(context, inputs)
        encodings, names, concepts = _encode_and_label(context, inputs, gallery, sae_directory)
    if group.rank:
        return None
    embedding = GalleryEmbedding(encodings.activations, np.empty((0, 2)), pooled=encodings.pooled)
    top_examples = encodings.find_top_examples(encodings.activations)
    manifest = replace(manifest, attributes=list(attributes))
    # Presets and rates take minutes, so they are computed on a temporary bundle, before the lock is taken.
    with TemporaryDirectory(prefix="partial-", dir=get_cache_directory()) as temporary_directory:
        directory = Path(temporary_directory).resolve()
        _copy_sae(sae_directory, directory / SAE_DIRECTORY)
        gallery = gallery_encoding.install_gallery(encodings.gallery, directory / GALLERY_DIRECTORY)
        bundle = Bundle(directory, manifest, gallery, embedding, top_examples, names, attributes, examples=[])
        bundle = replace(bundle, concepts=concepts)
        merged_concepts = _merge_with_output(config, bundle).concepts  # a rebuild may keep the stored ones
        embedding = fit_embedding(embedding, config.training.seed, merged_concepts)
        bundle = _add_presets_and_rates(context, inputs, replace(bundle, embedding=embedding))
        with update_bundle(config.output_directory) as staging_directory:
            copy_bundle(_merge_with_output(config, bundle), staging_directory)
    if skipped_count := sum(len(source.skipped) for source in (inputs.images, *inputs.sae.image_sources)):
        print(f"{skipped_count} unreadable files were skipped, and are listed above.", file=sys.stderr)
    return Bundle.open(config.output_directory)


def _open_inputs(config: BuildConfig) -> _Inputs:
    """Raise for every error that can be detected before the model loads."""
    check_replaceable(config.output_directory)
    images = open_source(config.images, config.max_images, config.caption_column)
    checkpoint = Checkpoint.resolve(config.model)
    get_family(checkpoint, needs_language_model=True)
    stored = open_stored_bundle(config.output_directory)
    if stored and not merging.is_same_layer(stored, checkpoint, config.layer):
        if not config.overwrite:
            merging.check_losses(stored, checkpoint, config.layer, is_same_sae=False)
        stored = None
    sae = open_sae_source(config, checkpoint, stored)
    eval_images = open_source(config.eval_images) if config.eval_images else None
    return _Inputs(config, images, checkpoint, sae, eval_images, stored)


def _check_sae(context: BuildContext, inputs: _Inputs, gallery: Gallery) -> None:
    """Raise before training if the SAE does not fit the model, or would invalidate stored custom names."""
    if isinstance(inputs.sae, ImportedSAE):
        check_sae_fit(context, inputs.sae.directory, gallery)
    stored = inputs.stored
    if stored and not inputs.config.overwrite and merging.has_custom_names(stored):
        is_same_sae = merging.has_same_weights(stored, inputs.sae.locate_weights(context, stored))
        merging.check_losses(stored, context.checkpoint, context.layer, is_same_sae)
        if inputs.config.names:
            labeling.warn_of_untracked_edits(stored)


def _print_duration_estimate(context: BuildContext, inputs: _Inputs, gallery: Gallery) -> None:
    config, estimator = inputs.config, DurationEstimator(context)
    scenes = synthetic.create_scenes(config.series, config.training.seed) if inputs.attributes_to_fit else ()
    # The gallery and the attributes' renders pass through the whole tower.
    image_count = (len(gallery) + len(scenes)) * context.model.depth / max(context.layer, 1)
    image_count += inputs.sae.count_forward_passes(gallery)
    caption_count = sum(image.caption is None for image in gallery) if config.captions else 0
    caption_count += CAPTIONS_PER_FINE_TUNE_STEP * (config.fine_tune_steps or 0)
    seconds = estimator.estimate_duration(image_count, caption_count) / context.cache.process_group.size
    print(
        f"From scratch, this build takes {format_duration(seconds)}. "
        f"If it stops, the same command resumes from {context.cache.root}.",
        file=sys.stderr,
    )
    if config.names:
        labeling_config = labeling.LabelingConfig(eval_images=inputs.eval_images)
        split = labeling.split_labeling_images(gallery, labeling_config)
        labeling.print_duration_estimate(context, split, labeling_config, 0)


def _prepare_sae(context: BuildContext, inputs: _Inputs, gallery: Gallery) -> tuple[Path, Manifest]:
    """The SAE's directory, and a manifest that describes it but lists no attributes yet."""
    checkpoint, prompt = context.checkpoint, context.model.default_prompt
    shards = inputs.sae.extract_shards(context, gallery)
    if inputs.eval_images:
        gallery_hashes = (
            map(gallery_encoding.get_original_hash, gallery)
            if inputs.config.names or inputs.config.fine_tune_steps
            else ()
        )
        check_held_out(inputs.eval_images, {*(shard.stem for shard in shards), *gallery_hashes})
    directory, provenance = inputs.sae.prepare_sae(context, shards, inputs.stored)
    provenance = merging.record_source_captions(provenance, gallery)
    quality = inputs.sae.parent.manifest.quality if inputs.sae.parent else None
    if step_count := inputs.config.fine_tune_steps:
        directory = fine_tune_sae(
            context, directory, shards or store_gallery_activations(context, gallery), step_count
        )
        provenance = {key: value for key, value in provenance.items() if key != merging.TRAINING_KEY}
        provenance, quality = provenance | {"fine_tune_steps": step_count}, None
    if inputs.eval_images:
        quality = evaluate_sae(context, directory, inputs.eval_images)
    manifest = Manifest(checkpoint.id, checkpoint.revision, context.layer, prompt, [], provenance, quality)
    return directory, manifest


def _fit_attributes(context: BuildContext, inputs: _Inputs) -> dict[str, Attribute]:
    config, names = inputs.config, inputs.attributes_to_fit
    if not names:
        return inputs.inherited_attributes
    fitted = fit_rendered_attributes(
        context.output_store, context.layer, names, config.series, config.training.seed
    )
    return fitted | inputs.inherited_attributes


def _encode_and_label(
    context: BuildContext, inputs: _Inputs, gallery: Gallery, sae_directory: Path
) -> tuple[gallery_encoding.GalleryEncodings, Names, Concepts | None]:
    config, parent = inputs.config, inputs.sae.parent
    shards = store_gallery_activations(context, gallery) if config.names else []
    add_captions = config.captions or config.names
    encodings = gallery_encoding.encode_gallery(context, gallery, sae_directory, add_captions)
    names = merging.get_tracked_names(parent) if parent else Names().mark_as_generated()
    concepts = parent.concepts if parent else None
    if config.names:
        images, labeling_config = dict(zip(shards, encodings.gallery, strict=True)), labeling.LabelingConfig()
        split = labeling.split_labeling_images(gallery, labeling_config)
        generated, concepts = labeling.generate_names(
            context, sae_directory, images, split, labeling_config, names
        )
        # Untracked names would block every new one, and they remain in the parent.
        names = merge_names(Names() if names.has_untracked_edits else names, generated)
    return encodings, names, concepts


def _copy_sae(source: Path, destination: Path) -> None:
    destination.mkdir()
    for name in SAE_FILES:
        shutil.copyfile(source / name, destination / name)


def _add_presets_and_rates(context: BuildContext, inputs: _Inputs, bundle: Bundle) -> Bundle:
    config, stored = inputs.config, inputs.stored
    # The runner reads the bundle as it will be stored, so that the dashboard reproduces the results.
    _merge_with_output(config, bundle).save()
    runner = CachedRunner(Bundle.open(bundle.directory), context.model)
    needs_results = config.captions or (stored and any(preset["result"] for preset in stored.examples))
    presets = find_presets(runner) if needs_results else create_swap_presets(runner)
    labeling_config = labeling.LabelingConfig(eval_images=inputs.eval_images if config.names else None)
    names = labeling.add_steering_rates(context, runner, bundle.names, labeling_config)
    return replace(bundle, names=names, examples=presets)


def _merge_with_output(config: BuildConfig, bundle: Bundle) -> Bundle:
    """It opens the output directory again, since another command may have changed it during the build."""
    stored = open_stored_bundle(config.output_directory)
    return merging.merge_bundles(stored, bundle, config.names, config.overwrite)
