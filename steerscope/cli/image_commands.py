"""The commands that find neurons, and caption and steer images."""

import json
import os
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal

from tqdm import tqdm
from typer import Argument, Option

from steerscope.bundle.gallery import validate_gallery_index
from steerscope.bundle.neuron_index import SORT_ORDERS, validate_top
from steerscope.cli.formatting import format_explanation, format_neurons, print_result
from steerscope.cli.options import (
    AsJson,
    BundleOptions,
    TrainImages,
    create_list_parser,
    parse_clamp,
    parse_edits,
    parse_scale,
    parse_swap,
)
from steerscope.encoding import decode_text
from steerscope.errors import ImageError, InputError
from steerscope.inference.batching import CACHED_BATCH_SIZE
from steerscope.inference.requests import validate_edits
from steerscope.lab import DEFAULT_SWEEP_STRENGTHS, Lab
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS
from steerscope.results import result_to_json
from steerscope.steering.edits import Clamp, Edit, Scale, Swap, edit_to_json

type Result = dict[str, Any]

CLAMP_HELP = "NEURON[=STRENGTH][@LEFT,TOP,RIGHT,BOTTOM]; repeatable (default: its own strength, everywhere)"
DEFAULT_STRENGTHS = ",".join(map("{:g}".format, DEFAULT_SWEEP_STRENGTHS))
parse_strengths = create_list_parser(float, "strengths, as in 0,1.5,3")

Top = Annotated[int, Option(help="the maximum number of neurons")]


@dataclass(frozen=True)
class ImageOptions(BundleOptions):
    images: Annotated[tuple[str, ...], Argument(metavar="IMAGE", hidden=True)] = ()
    gallery: Annotated[tuple[int, ...], Option(metavar="N", help="a gallery index; repeatable")] = ()
    train_images: TrainImages = ()
    as_json: AsJson = False


@dataclass(frozen=True)
class SteeringOptions(ImageOptions):
    clamp: Annotated[
        tuple[Clamp, ...], Option(parser=parse_clamp, metavar="NEURON=STRENGTH", help=CLAMP_HELP)
    ] = ()
    scale: Annotated[
        tuple[Scale, ...], Option(parser=parse_scale, metavar="NEURON=FACTOR", help="multiply it; repeatable")
    ] = ()
    edits: Annotated[Any, Option(parser=parse_edits, metavar="JSON", help="a list, as `find` prints it")] = (
        None
    )
    off: Annotated[tuple[str, ...], Option(metavar="WORD", help="ablate its neurons; repeatable")] = ()
    swap: Annotated[
        tuple[Swap, ...], Option(parser=parse_swap, metavar="ATTRIBUTE=CLASS", help="repeatable")
    ] = ()
    rank: Annotated[int | None, Option(help="the swap's K (default: the basis's; for pca, k*)")] = None
    basis: Annotated[str | None, Option(help="pca, or aligned, which the words follow (default: pca)")] = None
    prompt: Annotated[str | None, Option(help="(default: the bundle's)")] = None
    max_new_tokens: Annotated[int, Option(metavar="N")] = DEFAULT_MAX_NEW_TOKENS


def search_neurons(
    bundle_options: BundleOptions,
    query: Annotated[tuple[str, ...], Argument(metavar="WORD|ID", hidden=True)] = (),
    sort: Annotated[
        Literal[*SORT_ORDERS] | None,  # type: ignore[valid-type]
        Option(help="sort the matches; with no word, all neurons"),
    ] = None,
    subspace: Annotated[str | None, Option(metavar="ATTRIBUTE", help="list its subspace's neurons")] = None,
    top: Top = 20,
    train_images: TrainImages = (),
    as_json: AsJson = False,
) -> None:
    """Find neurons by a word or an id, by rank, or in an attribute's subspace. By default, the named ones."""
    lab, text, columns = bundle_options.load_lab(train_images), " ".join(query), ["activation", "strength"]
    if subspace and (text or sort):
        raise InputError("--subspace has its own order, and cannot be combined with a word or --sort.")
    if subspace:
        rows = [asdict(neuron) | {"share": overlap} for neuron, overlap in lab.in_subspace(subspace, top=top)]
        columns.append("share")
    elif text:
        matches = {neuron.id: asdict(neuron) for neuron in lab.search(text, top)}
        rows = [
            matches[neuron] for neuron in (lab.index.rank_neurons(sort, list(matches)) if sort else matches)
        ]
    else:
        neurons = lab.ranked_neurons(sort, top) if sort else lab.named_neurons()[: validate_top(top)]
        rows = list(map(asdict, neurons))
    near = "" if rows or not text else ", ".join(lab.suggest_words(text))
    no_match = "No neuron matches." + (near and f" The nearest words are {near}.")
    print_result(rows, format_neurons(rows, *columns) if rows else no_match, as_json)


def list_neurons(options: ImageOptions, top: Top = 10) -> None:
    """List each image's strongest neurons."""
    lab = options.load_lab(options.train_images)
    _process_images(
        options,
        lab,
        lambda image: {"neurons": list(map(asdict, lab.neurons(image, top)))},
        lambda result: f"{result['image']}\n{format_neurons(result['neurons'], 'activation')}",
    )


def caption_images(options: SteeringOptions) -> None:
    """Caption images, with or without edits."""
    lab, edits, prompt, request = prepare_request(options)

    def compute_result(image: str) -> Result:
        result = request | {"caption": lab.caption(image, edits, prompt, options.max_new_tokens)}
        if not options.as_json:  # the probes would run the last blocks again, unedited
            return result
        return result | {
            "probe": result_to_json(lab.probe(image, edits)),
            "concepts": lab.probe_concepts(image, edits) if lab.bundle.has_concept_probe else None,
            "unlike_renders": lab.unlike(image, edits),
        }

    template = "{image}: {caption}" if len(options.images) + len(options.gallery) > 1 else "{caption}"
    prefetch_batch = partial(lab.captions, edits=edits, prompt=prompt, max_new_tokens=options.max_new_tokens)
    _process_images(options, lab, compute_result, template.format_map, prefetch_batch)


def find_edits(
    options: SteeringOptions,
    add: Annotated[str | None, Option(metavar="WORD", help="add it, and keep the subject")] = None,
    remove: Annotated[str | None, Option(metavar="WORD", help="remove it, and keep the rest")] = None,
) -> None:
    """Find the edits that add a thing to each image's caption, or remove one."""
    lab, edits, prompt, request = prepare_request(options)

    def compute_result(image: str) -> Result:
        found = lab.find_edits(image, add=add, remove=remove, edits=edits, prompt=prompt)
        before, after = (
            lab.caption(image, variant, prompt, options.max_new_tokens) for variant in (edits, found)
        )
        return request | {"edits": list(map(edit_to_json, found)), "caption_before": before, "caption": after}

    def format_result(result: Result) -> str:
        option = shlex.join(["--edits", json.dumps(result["edits"], separators=(",", ":"))])
        return "{image}\n{0}\nBefore: {caption_before}\nAfter:  {caption}".format(option, **result)

    _process_images(options, lab, compute_result, format_result)


def sweep_strengths(
    options: SteeringOptions,
    neuron: Annotated[int, Option(help="the neuron to sweep")],
    strengths: Annotated[Any, Option(parser=parse_strengths, metavar="S,S,...")] = DEFAULT_STRENGTHS,
) -> None:
    """Caption images at each of several strengths of one neuron."""
    lab, edits, prompt, request = prepare_request(options)

    def compute_result(image: str) -> Result:
        captions = lab.sweep(image, neuron, strengths, edits, prompt, options.max_new_tokens)
        steps = [{"strength": strength, "caption": caption} for strength, caption in captions.items()]
        return request | {"neuron": neuron, "captions": steps}

    def format_result(result: Result) -> str:
        return "\n".join([result["image"], *map("{strength:>6g}  {caption}".format_map, result["captions"])])

    _process_images(options, lab, compute_result, format_result)


def explain_word(
    options: SteeringOptions,
    word: Annotated[str, Option(help="a word of the caption")],
    versus: Annotated[str | None, Option(metavar="WORD", help="explain --word against this one")] = None,
    answer_prefix: Annotated[
        str | None, Option(help="the text before the word (default: the caption's)")
    ] = None,
    top: Top = 8,
) -> None:
    """List the edits and neurons that caused a word of the caption, each measured by removing it."""
    lab, edits, prompt, request = prepare_request(options)
    explain = partial(lab.explain, versus=versus, answer_prefix=answer_prefix)

    def compute_result(image: str) -> Result:
        return request | asdict(explain(image, word, edits, prompt, top, options.max_new_tokens))

    _process_images(options, lab, compute_result, format_explanation)


def prepare_request(options: SteeringOptions) -> tuple[Lab, tuple[Edit, ...], str, Result]:
    """Return the lab, the edits, the prompt, and the last two as JSON fields."""
    if not options.swap and (options.rank is not None or options.basis):
        raise InputError("--rank and --basis describe a swap: add --swap, as in --swap size=large.")
    lab = options.load_lab(options.train_images)
    swaps = [replace(swap, rank=options.rank, basis=options.basis or "pca") for swap in options.swap]
    ablations = [clamp for word in options.off for clamp in lab.switch_off(word)]
    # Swaps come first, as in the dashboard, so that a swap does not undo a clamp.
    edits = validate_edits(
        [*swaps, *ablations, *options.clamp, *options.scale, *(options.edits or ())], lab.index
    )
    prompt = lab.prompt if options.prompt is None else options.prompt
    return lab, edits, prompt, {"prompt": prompt, "edits": list(map(edit_to_json, edits))}


def list_image_paths(options: ImageOptions, lab: Lab) -> list[str]:
    gallery_paths = (lab.gallery[validate_gallery_index(i, lab.gallery)].path for i in options.gallery)
    if not (images := [*options.images, *map(str, gallery_paths)]):
        raise InputError("Give an image, or a gallery index with --gallery N.")
    return images


def _process_images(
    options: ImageOptions,
    lab: Lab,
    compute_result: Callable[[str], Result],
    format_result: Callable[[Result], str],
    prefetch_batch: Callable[[list[str]], object] | None = None,
) -> None:
    """Print a result for each image. An unreadable one is reported and skipped, and the exit status is 1.

    `prefetch_batch` fills the lab's cache for a batch of images.
    """
    images, results = list_image_paths(options, lab), []
    progress = tqdm(images, unit="image", leave=False, disable=True if len(images) == 1 else None)
    for index, image in enumerate(progress):
        if prefetch_batch and not index % CACHED_BATCH_SIZE:
            with suppress(ImageError):  # `compute_result` raises it again for that image
                prefetch_batch(images[index : index + CACHED_BATCH_SIZE])
        try:
            results.append({"image": decode_text(os.fsencode(image)), **compute_result(image)})
        except ImageError as error:
            tqdm.write(f"steerscope: {error}", file=sys.stderr)
            continue
        if not options.as_json:
            tqdm.write(format_result(results[-1]))
    if options.as_json and results:
        print(json.dumps(results, indent=2))
    if len(results) < len(images):
        sys.exit(1)
