"""The commands that run over a directory or a dataset."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from PIL import Image
from typer import Argument, Option

from steerscope.cli.formatting import format_neurons, format_table, print_result
from steerscope.cli.image_commands import SteeringOptions, Top, list_image_paths, prepare_request
from steerscope.cli.options import AsJson, BundleOptions, TrainImages
from steerscope.errors import InputError
from steerscope.evaluation import SUMMARY_HEADER, SUMMARY_NOTE

CONTRAST_COLUMNS = ("effect_size", "p_value", "auroc", "activation", "baseline_activation")


def evaluate_edits(
    options: SteeringOptions,
    word: Annotated[tuple[str, ...], Option(help="a word to count, score and probe for; repeatable")] = (),
    answer_prefix: Annotated[str, Option(help="the start of the answer, before each --word")] = "",
    control: Annotated[bool, Option(help="also run a random edit of equal norm")] = True,
    limit: Annotated[int | None, Option(metavar="N", help="read the first N images")] = None,
    as_csv: Annotated[bool, Option("--csv", help="print the rows as CSV, and the summary on stderr")] = False,
) -> None:
    """Run edits over a directory, a dataset or several images, and summarize what they change."""
    lab, edits, prompt, _ = prepare_request(options)
    paths = list_image_paths(options, lab)
    is_source = len(paths) == 1 and Path(paths[0]).suffix.lower() not in Image.registered_extensions()
    if not is_source and (directory := next(filter(Path.is_dir, map(Path, paths)), None)):
        raise InputError(f"Give one directory or several images, and not '{directory}' beside other paths.")
    result = lab.evaluate(
        paths[0] if is_source else paths,
        edits,
        prompt,
        word,
        answer_prefix=answer_prefix,
        max_new_tokens=options.max_new_tokens,
        control=control,
        limit=limit,
    )
    for row in result:
        if row.error:
            print(f"steerscope: {row.image}: {row.error}", file=sys.stderr)
    summary = f"{format_table(SUMMARY_HEADER, result.list_summary_cells())}\n\n{SUMMARY_NOTE}"
    if as_csv:
        sys.stdout.write(result.to_csv())
        print(summary, file=sys.stderr)
    else:
        print_result(result.to_json(), summary, options.as_json)
    if result.error_count:
        sys.exit(1)


def contrast_neurons(
    bundle_options: BundleOptions,
    images: Annotated[str, Argument(metavar="IMAGES", help="a directory or a dataset")],
    baseline_images: Annotated[str, Argument(metavar="BASELINE", help="another")],
    top: Top = 20,
    train_images: TrainImages = (),
    as_json: AsJson = False,
) -> None:
    """List the neurons that are higher on one set of images than on another, with effect sizes."""
    neurons = bundle_options.load_lab(train_images).contrast_neurons(images, baseline_images, top)
    rows = list(map(asdict, neurons))
    print_result(rows, format_neurons(rows, *CONTRAST_COLUMNS), as_json)
