"""The optional, slow stage that names a bundle's neurons and tests whether they steer."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from steerscope.build.activations import store_gallery_activations
from steerscope.build.concept_fitting import ImageSplit, fit_concepts, split_images
from steerscope.build.context import BuildContext
from steerscope.build.duration_estimate import DurationEstimator, format_duration
from steerscope.build.embedding_fitting import fit_embedding
from steerscope.build.gallery_encoding import encode_gallery
from steerscope.build.image_features import get_mosaic_side
from steerscope.build.merging import get_build_seed, get_tracked_names
from steerscope.build.presets import MAX_PRESET_CAPTIONS, find_presets, is_photograph
from steerscope.build.sae_training import check_held_out, hash_sae
from steerscope.build.sources import Source
from steerscope.build.steering_rates import CAPTIONS_PER_CASE, measure_rates
from steerscope.bundle.bundle import SAE_DIRECTORY, Bundle
from steerscope.bundle.concepts import Concepts
from steerscope.bundle.gallery import GalleryImage
from steerscope.bundle.names import Names, interleave_labels, merge_names
from steerscope.bundle.storage import choose_output_directory, copy_bundle, reopen_bundle, update_bundle
from steerscope.distributed import init_process_group
from steerscope.errors import InputError
from steerscope.images import hash_pixels, read_image
from steerscope.inference.cached_runner import CachedRunner
from steerscope.models.config import AUTO_DEVICE, DeviceConfig
from steerscope.sae.calibration import CalibratedSAE
from steerscope.steering.labeling import strength_search
from steerscope.steering.labeling.config import DEFAULT_CANDIDATE_COUNT, DEFAULT_CASE_COUNT
from steerscope.steering.labeling.samples import CaptionedImage
from steerscope.steering.labeling.vocabulary import Vocabulary, load_default_vocabulary

CAPTIONS_PER_CANDIDATE = 8  # on average
PASSES_PER_EMBEDDING = 0.2  # SigLIP's cost for an image, relative to the default model's tower
PASSES_PER_WORD = 0.07


@dataclass(frozen=True)
class LabelingConfig:
    images: Source | None = None  # used beside the gallery's photographs, and not stored
    score_images: Source | None = None  # None: a fraction of the others
    eval_images: Source | None = None  # on which the steering rates are measured
    vocabulary: Vocabulary = field(default_factory=load_default_vocabulary)
    candidate_count: int = DEFAULT_CANDIDATE_COUNT  # named neurons whose steering is tested
    case_count: int = DEFAULT_CASE_COUNT  # for each steering rate


def split_labeling_images(gallery: Sequence[GalleryImage], config: LabelingConfig) -> ImageSplit:
    """Raise if one of `config.eval_images` is also an image for naming."""
    split = split_images(list(filter(is_photograph, gallery)) or gallery, config.images, config.score_images)
    if config.eval_images:
        gallery_hashes = map(hash_pixels, map(read_image, gallery))
        check_held_out(config.eval_images, {*split.selection_hashes, *split.scoring_hashes, *gallery_hashes})
    return split


def generate_names(
    context: BuildContext,
    sae_directory: Path,
    gallery: Mapping[Path, GalleryImage],
    split: ImageSplit,
    config: LabelingConfig,
    previous: Names,
) -> tuple[Names, Concepts]:
    """Name the neurons of the SAE in `sae_directory`. `gallery` maps each shard to its captioned image.

    The strengths that were measured for `previous` are kept, so that `Clamp(neuron)` gives the same result.
    """
    concepts, report = fit_concepts(context, sae_directory, split, config.vocabulary)
    sae, table = CalibratedSAE.load(sae_directory), concepts.word_neurons
    words = {neuron: config.vocabulary.words[index] for neuron, index in table.list_names().items()}
    measured = replace(previous.generated or Names(), report=previous.report)
    inserted = {neuron: measured.get_inserted_word(neuron) for neuron in measured.strengths}
    by_score = sorted(
        (id_ for id_ in words if sae.scale[id_] > 0), key=lambda id_: -table.best_word_scores[id_]
    )
    candidates = interleave_labels({id_: words[id_] for id_ in by_score})[: config.candidate_count]
    # Strengths are searched on photographs, since users upload those.
    photographs = {shard: image for shard, image in gallery.items() if is_photograph(image)}
    images = [CaptionedImage(shard, image.caption or "") for shard, image in (photographs or gallery).items()]

    def search_batch(batch: Sequence[tuple[int, str]]) -> list[tuple[int, float]]:
        return list(
            strength_search.find_min_strengths(context.create_runner(sae), dict(batch), images).items()
        )

    settings = hash_sae(sae_directory), context.model.default_prompt, images, strength_search.STRENGTH_GRID
    untested = [(neuron, words[neuron]) for neuron in candidates if neuron not in measured.strengths]
    found = dict(context.cache.map_batches("Searching strengths", settings, untested, search_batch))
    inserted |= {neuron: words[neuron] for neuron in found}
    report |= {
        "candidates": len(untested),
        "agreed": len(found),
        "inserted": {str(neuron): inserted[neuron] for neuron in sorted(inserted)},
        "failed": sorted(neuron for neuron, _ in untested if neuron not in found),
    }
    return Names(words, dict(sorted({**measured.strengths, **found}.items())), report), concepts


def add_steering_rates(
    context: BuildContext, runner: CachedRunner, generated: Names, config: LabelingConfig
) -> Names:
    """`generated`, with the rates of the names in `runner`, a user's edits included."""
    if config.eval_images is None or not runner.bundle.names.words:
        return generated
    rates = measure_rates(context, runner, config.eval_images, config.case_count)
    return replace(generated, report=generated.report | {"rates": rates})


def add_names(
    bundle: Bundle,
    config: LabelingConfig,
    output_directory: Path | None = None,
    overwrite: bool = False,
    device_config: DeviceConfig = AUTO_DEVICE,
) -> Names:
    """Name the neurons of `bundle`, and store it with names, concepts, captions and presets.

    `output_directory` defaults to that of `bundle`. `overwrite` discards edited names and strengths, or
    another bundle in `output_directory`. `device_config` sets where the model runs.
    """
    output_directory = choose_output_directory(bundle, output_directory, overwrite)
    if not overwrite:
        warn_of_untracked_edits(bundle)

    def keep_edits(stored: Bundle, generated: Names) -> Names:
        return merge_names(Names() if overwrite else get_tracked_names(stored), generated)

    split = split_labeling_images(bundle.gallery, config)
    manifest, sae_directory = bundle.manifest, bundle.directory / SAE_DIRECTORY
    with init_process_group() as process_group:
        context = BuildContext.load_model(manifest.checkpoint, manifest.layer, device_config, process_group)
        print_duration_estimate(context, split, config, len(bundle.gallery))
        shards = store_gallery_activations(context, bundle.gallery)
        encodings = encode_gallery(context, bundle.gallery, sae_directory, add_captions=True)
        gallery = dict(zip(shards, encodings.gallery, strict=True))
        generated, concepts = generate_names(
            context, sae_directory, gallery, split, config, get_tracked_names(bundle)
        )
    labeled = replace(
        bundle, gallery=encodings.gallery, names=keep_edits(bundle, generated), concepts=concepts
    )
    if process_group.rank:
        return labeled.names
    runner = CachedRunner(labeled, context.model)
    generated = add_steering_rates(context, runner, generated, config)
    top_examples = bundle.top_examples or encodings.find_top_examples(bundle.embedding.activations)
    embedding = fit_embedding(
        replace(bundle.embedding, pooled=encodings.pooled), get_build_seed(bundle), concepts
    )
    labeled = replace(labeled, embedding=embedding, top_examples=top_examples, examples=find_presets(runner))
    with update_bundle(output_directory) as staging_directory:
        stored = reopen_bundle(bundle, output_directory, overwrite)
        if not np.array_equal(stored.scale, bundle.scale):
            raise InputError(
                f"'{stored.directory}' was rebuilt with another SAE while its neurons were named."
            )
        names = keep_edits(stored, generated)
        copy_bundle(
            replace(_merge_gallery_results(stored, labeled), names=names, concepts=concepts),
            staging_directory,
        )
    return names


def _merge_gallery_results(stored: Bundle, labeled: Bundle) -> Bundle:
    """Add the captions, map, heatmaps and presets of `labeled`, unless `stored` now has other images."""
    if not np.array_equal(stored.embedding.activations, labeled.embedding.activations):
        return stored
    gallery = [
        replace(image, caption=captioned.caption) if image.caption is None else image
        for image, captioned in zip(stored.gallery, labeled.gallery, strict=True)
    ]
    stored = replace(stored, embedding=labeled.embedding)
    return replace(stored, gallery=gallery, top_examples=labeled.top_examples, examples=labeled.examples)


def warn_of_untracked_edits(bundle: Bundle) -> None:
    if get_tracked_names(bundle).has_untracked_edits:
        print(
            f"The bundle does not record which of its {len(bundle.names.words)} names were edited, or which "
            "were deleted, so all are kept and none is added. `steerscope name --replace` discards them.",
            file=sys.stderr,
        )


def print_duration_estimate(
    context: BuildContext, split: ImageSplit, config: LabelingConfig, gallery_count: int
) -> None:
    selection_count, scoring_count = len(split.selection_hashes), len(split.scoring_hashes)
    pass_count = gallery_count + scoring_count + selection_count / get_mosaic_side(context) ** 2
    pass_count += PASSES_PER_EMBEDDING * (selection_count + scoring_count)
    pass_count += PASSES_PER_WORD * len(config.vocabulary.words)
    caption_count = CAPTIONS_PER_CANDIDATE * config.candidate_count + MAX_PRESET_CAPTIONS
    caption_count += CAPTIONS_PER_CASE * config.case_count if config.eval_images else 0
    seconds = DurationEstimator(context).estimate_duration(pass_count, caption_count)
    duration = format_duration(seconds / context.cache.process_group.size)
    print(
        f"From scratch, naming from {selection_count + scoring_count} images and testing up to "
        f"{config.candidate_count} neurons takes {duration}, and downloads SigLIP (0.8 GB). It resumes.",
        file=sys.stderr,
    )
