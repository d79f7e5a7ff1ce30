"""The commands that serve, build, label and publish a bundle."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from steerscope.build.config import MAX_STREAMED_IMAGES, BuildConfig
from steerscope.cli.formatting import format_names, print_result
from steerscope.cli.options import MODEL_HELP, AsJson, BundleOptions, DeviceOptions, Series, TrainImages
from steerscope.errors import InputError
from steerscope.sae.config import SAETrainingConfig
from steerscope.steering.attributes.attribute import format_add_command, list_missing_builtins
from steerscope.steering.labeling.config import DEFAULT_CANDIDATE_COUNT, DEFAULT_CASE_COUNT
from steerscope.steering.labeling.vocabulary import Vocabulary, load_default_vocabulary
from steerscope.tables import read_text
from steerscope.validation import validate_integer

LIMIT_HELP = f"(default: all of a directory, {MAX_STREAMED_IMAGES} of a data set)"


def serve_dashboard(
    bundle_options: BundleOptions,
    train_images: TrainImages = (),
    port: Annotated[int | None, Option(help="(default: the first free port from 7860)")] = None,
    host: Annotated[str | None, Option(help="the address to bind (default: localhost, off a Space)")] = None,
) -> None:
    """Open the dashboard."""
    lab = bundle_options.load_lab(train_images)
    from steerscope.dashboard.app import launch_dashboard

    launch_dashboard(lab, host, port)


def build_bundle(
    *,
    images: Annotated[str, Option(metavar="SOURCE", help="a directory, or a local or Hub data set")],
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="a new or empty directory, or a bundle to rebuild")
    ],
    overwrite: Annotated[bool, Option("--replace", help="discard work in --out that cannot be kept")] = False,
    model: Annotated[str, Option(help=MODEL_HELP)] = BuildConfig.model,
    layer: Annotated[int, Option(help="the tower layer")] = BuildConfig.layer,
    train_images: TrainImages = (),
    sae: Annotated[
        str | None, Option(help="reuse an SAE: default, or the directory or Hub id of a bundle or an SAE")
    ] = None,
    eval_images: Annotated[str | None, Option(metavar="SOURCE", help="held-out images for the SAE")] = None,
    max_images: Annotated[int | None, Option(metavar="N", help=f"map the first N {LIMIT_HELP}")] = None,
    max_train_images: Annotated[
        int | None, Option(metavar="N", help=f"train on the first N of each source {LIMIT_HELP}")
    ] = None,
    caption_column: Annotated[
        str | None, Option(metavar="NAME", help="the column of --images with captions (default: by name)")
    ] = None,
    no_captions: Annotated[bool, Option("--no-captions", help="leave captions to the dashboard")] = False,
    no_attributes: Annotated[
        bool, Option("--no-attributes", help="skip the renders and probes; `attribute --builtin` adds them")
    ] = False,
    names: Annotated[bool, Option("--names", help="also name neurons, as `steerscope name` does")] = False,
    series: Series = BuildConfig.series,
    expansion: Annotated[int, Option(help="neurons per dimension")] = SAETrainingConfig.expansion,
    k: Annotated[int, Option(help="active neurons per patch")] = SAETrainingConfig.k,
    epochs: Annotated[float, Option(help="passes over the patches")] = SAETrainingConfig.epochs,
    fine_tune_steps: Annotated[
        int | None, Option(metavar="N", help="tune the decoder on the captions")
    ] = None,
    seed: int = SAETrainingConfig.seed,
    device_options: DeviceOptions,
    as_json: AsJson = False,
) -> None:
    """Build a bundle. Run the same command again to resume."""
    config = BuildConfig(
        images=images,
        output_directory=output_directory,
        model=model,
        layer=layer,
        train_images=train_images,
        sae=sae,
        eval_images=eval_images,
        max_images=max_images,
        max_train_images=max_train_images,
        series=series,
        fine_tune_steps=fine_tune_steps,
        caption_column=caption_column,
        captions=not no_captions,
        attributes=not no_attributes,
        names=names,
        device_config=device_options.device_config,
        overwrite=overwrite,
        training=SAETrainingConfig(expansion=expansion, k=k, epochs=epochs, seed=seed),
    )
    from steerscope.build import pipeline

    if bundle := pipeline.build_bundle(config):
        result = {"bundle": str(bundle.directory), "images": len(bundle.gallery), **asdict(bundle.manifest)}
        text = f"Mapped {len(bundle.gallery)} images. Next: steerscope serve --bundle {output_directory}"
        if missing := list_missing_builtins(bundle.attributes):
            text += f"\nTo add {', '.join(missing)}: {format_add_command(output_directory)}"
        print_result(result, text, as_json)


def label_neurons(
    bundle_options: BundleOptions,
    images: Annotated[str | None, Option(metavar="SOURCE", help="images to add to the gallery's")] = None,
    score_images: Annotated[
        str | None, Option(metavar="SOURCE", help="images that score the names (default: 40% of the others)")
    ] = None,
    words: Annotated[
        Path | None,
        Option(metavar="FILE", help="the possible names, one on each line (default: 1,100 everyday words)"),
    ] = None,
    eval_images: Annotated[
        str | None, Option(metavar="SOURCE", help="measure how often the names steer, on held-out images")
    ] = None,
    candidates: Annotated[
        int, Option(metavar="N", help="named neurons whose steering is tested")
    ] = DEFAULT_CANDIDATE_COUNT,
    eval_cases: Annotated[int, Option(metavar="N", help="cases for each rate")] = DEFAULT_CASE_COUNT,
    output_directory: Annotated[
        Path | None, Option("--out", metavar="DIR", help="a new directory (default: update in place)")
    ] = None,
    overwrite: Annotated[
        bool, Option("--replace", help="discard edited names and strengths, or a bundle in --out")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Name a bundle's neurons. Prints its cost first, and resumes."""
    if not (bundle_options.bundle or bundle_options.model):
        raise InputError("The shipped bundle has its names: choose another with --bundle or --model.")
    validate_integer(candidates, "--candidates", 0)
    validate_integer(eval_cases, "--eval-cases", 1)
    vocabulary = Vocabulary.from_text(read_text(words)) if words else load_default_vocabulary()
    bundle, device_config = bundle_options.load_lab().bundle, bundle_options.device_config
    from steerscope.build.labeling import LabelingConfig, add_names
    from steerscope.build.sources import open_source

    extra, scoring, evaluation = (
        open_source(name) if name else None for name in (images, score_images, eval_images)
    )
    config = LabelingConfig(extra, scoring, evaluation, vocabulary, candidates, eval_cases)
    names = add_names(bundle, config, output_directory, overwrite, device_config)
    result = {"names": names.words, "strengths": names.strengths, **names.report}
    print_result(result, format_names(names, len(bundle.scale)), as_json)


def publish_bundle(
    repo: Annotated[str, Argument(metavar="OWNER/NAME", help="the Hub repository to create or update")],
    bundle_options: BundleOptions,
    space: Annotated[bool, Option("--space", help="publish the app and the bundle as a Space")] = False,
    hardware: Annotated[
        str | None,
        Option(metavar="FLAVOR", help="such as cpu-basic (default: ZeroGPU for a new Space, else unchanged)"),
    ] = None,
    public: Annotated[bool, Option("--public", help="make it public, the gallery's images included")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="list the files, and contact nothing")] = False,
    as_json: AsJson = False,
) -> None:
    """Upload a bundle, or a whole Space, to the Hub. Private by default."""
    from steerscope.bundle.publishing import Upload

    bundle = bundle_options.load_lab().bundle
    upload = Upload.from_bundle(bundle, repo, space, public, hardware)
    visibility = "public" if upload.public else "private"
    print(
        f"{len(upload.files)} files ({upload.size / 1e6:.1f} MB) for the {visibility} {upload.kind} "
        f"repository {upload.repo}. They include the gallery's {len(bundle.gallery)} images, with their "
        "names and captions.",
        file=sys.stderr,
    )
    url, deleted_paths = (None, []) if dry_run else upload.push_to_hub()
    for path in deleted_paths:
        print(f"Deleted the stale file {path}", file=sys.stderr)
    result = {"repo": upload.repo, "type": upload.kind, "private": not upload.public, "url": url}
    listing = "\n".join([*upload.files, "A dry run: nothing was uploaded."])
    print_result({**result, "files": list(upload.files)}, f"Published {url}" if url else listing, as_json)
