"""The commands of the k* study, and those that add an attribute or an aligned basis to a bundle."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from steerscope.build.config import BuildConfig
from steerscope.cli import formatting
from steerscope.cli.formatting import print_result
from steerscope.cli.options import (
    MODEL_HELP,
    AsJson,
    BundleOptions,
    DeviceOptions,
    Series,
    create_list_parser,
    parse_layer,
)
from steerscope.errors import InputError
from steerscope.paths import find_study_results, get_cached_study_path
from steerscope.steering.attributes.attribute import Attribute
from steerscope.steering.attributes.kstar import DEFAULT_COMPONENT_COUNT
from steerscope.steering.config import AlignmentConfig

if TYPE_CHECKING:
    from steerscope.study.inputs import StudyInputs

LAYER_HELP = "(default: 10 in a VLM, and an encoder's last but one)"
parse_ranks = create_list_parser(int, "ranks, as in 1,4,16")

Words = Annotated[str | None, Option(metavar="JSON", help="the prompt templates for a VLM")]
SourceClass = Annotated[str | None, Option(metavar="CLASS", help="the class to edit (default: the first)")]
TargetClass = Annotated[str | None, Option(metavar="CLASS", help="the new class (default: its opposite)")]


@dataclass(frozen=True)
class DatasetOptions:
    attribute: Annotated[str, Option(help="size, orientation, color, or a column of --labels")]
    images: Annotated[str | None, Option(metavar="DIR", help="custom images (default: the renders)")] = None
    labels: Annotated[
        str | None, Option(metavar="CSV", help="columns: `file`, the attribute, and optionally `object`")
    ] = None
    circular: Annotated[bool, Option("--circular", help="the labels are degrees")] = False
    categorical: Annotated[bool, Option("--categorical", help="numeric labels are classes")] = False

    @property
    def keywords(self) -> dict[str, Any]:
        kind = "circular" if self.circular else "categorical" if self.categorical else None
        return {"attribute": self.attribute, "images": self.images, "labels": self.labels, "kind": kind}

    def open_inputs(self, words: str | None) -> "StudyInputs":
        from steerscope.study.inputs import StudyInputs

        return StudyInputs.from_arguments(**self.keywords, words=words)


@dataclass(frozen=True)
class CustomDatasetOptions(DatasetOptions):
    attribute: Annotated[str, Option(help="a column of --labels", show_default=False)] = ""


@dataclass(frozen=True)
class MeasurementOptions(DeviceOptions):
    model: Annotated[str | None, Option(help=f"dinov2, clip, siglip, {MODEL_HELP} (default: smolvlm)")] = None
    components: Annotated[int, Option(metavar="N", help="principal components")] = DEFAULT_COMPONENT_COUNT
    series: Series = BuildConfig.series

    @property
    def keywords(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("components", "series", "device", "dtype")}


@dataclass(frozen=True)
class StorageOptions(BundleOptions):
    output_directory: Annotated[
        Path | None, Option("--out", metavar="DIR", help="a new directory (default: update in place)")
    ] = None
    name: Annotated[str | None, Option(help="the attribute's stored name (default: its column's)")] = None
    overwrite: Annotated[
        bool, Option("--replace", help="replace an attribute or aligned basis, or a bundle in --out")
    ] = False

    @property
    def keywords(self) -> dict[str, Any]:
        output = {"output_directory": self.output_directory, "name": self.name, "overwrite": self.overwrite}
        return {**output, "device_config": self.device_config}


def measure_kstar(
    dataset: DatasetOptions,
    measurement: MeasurementOptions,
    layer: Annotated[Any, Option(parser=parse_layer, metavar="L|all", help=LAYER_HELP)] = None,
    as_json: AsJson = False,
) -> None:
    """Measure whether an attribute can be read at a layer, and its k* there."""
    from steerscope.study import kstar

    result = kstar(measurement.model or "smolvlm", layer=layer, **dataset.keywords, **measurement.keywords)
    print_result(asdict(result), formatting.format_kstar(result), as_json)


def sweep_ranks(
    dataset: DatasetOptions,
    measurement: MeasurementOptions,
    layer: Annotated[int | None, Option(help=f"the layer to edit {LAYER_HELP}")] = None,
    protocol: Annotated[str, Option(help="held-out, or study for the original study's")] = "held-out",
    source: SourceClass = None,
    target: TargetClass = None,
    ranks: Annotated[
        Any, Option(parser=parse_ranks, metavar="K,K,...", help="(default: a grid that is dense around k*)")
    ] = None,
    max_images: Annotated[
        int | None, Option(metavar="N", help="images to edit (default: 48; in the study's protocol, 40)")
    ] = None,
    words: Words = None,
    no_words: Annotated[bool, Option("--no-words", help="measure only a VLM's tower; faster")] = False,
    bundle: Annotated[str | None, Option(help="use its model, layer, prompts and aligned basis")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="also plot to .png, .svg or .pdf")] = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="print the result as CSV")] = False,
) -> None:
    """Swap an attribute at many ranks, beside controls: gap closed and identity kept against K."""
    from steerscope.study import sweep
    from steerscope.study.plot import check_plot_path, save_plot

    if plot:
        check_plot_path(plot)
    result = sweep(
        measurement.model,
        layer=layer,
        protocol=protocol,
        source=source,
        target=target,
        ranks=ranks,
        max_images=max_images,
        words=words,
        ask=not no_words,
        bundle=bundle,
        **dataset.keywords,
        **measurement.keywords,
    )
    if as_csv:
        formatting.write_sweep_csv(result, sys.stdout)
        sys.stderr.writelines(f"{note}\n" for note in result.notes)
    else:
        print_result(asdict(result), formatting.format_sweep(result), as_json)
    if plot:
        save_plot(result, plot)


def regenerate_study(
    output_path: Annotated[
        Path | None,
        Option("--out", metavar="FILE", help="(default: the cache file that the dashboard reads)"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Regenerate the results that the dashboard's study view shows. Resumes."""
    from steerscope.study.reference_results import regenerate_results

    path = output_path or get_cached_study_path()
    results = regenerate_results(path, previous_path=output_path or find_study_results())
    print_result(results, f"Wrote {path}", as_json)


def add_attribute(
    dataset: CustomDatasetOptions,
    storage: StorageOptions,
    words: Words = None,
    builtin: Annotated[
        bool, Option("--builtin", help="add size, orientation and color, after `build --no-attributes`")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Add an attribute to a bundle, so that it can be swapped and probed."""
    if builtin:
        if dataset != CustomDatasetOptions() or words or storage.name:
            raise InputError("--builtin is not allowed with the options that describe a custom attribute.")
        return _add_builtin_attributes(storage, as_json)
    if not dataset.attribute:
        raise InputError("Pass --attribute with --images and --labels, or pass --builtin.")
    from steerscope.study.add_attribute import add_attribute

    inputs = dataset.open_inputs(words)
    attribute, directory = add_attribute(storage.load_lab().bundle, inputs, **storage.keywords)
    _print_stored(directory, _summarize_attribute(attribute), formatting.format_attribute(attribute), as_json)


def _add_builtin_attributes(storage: StorageOptions, as_json: bool) -> None:
    from steerscope.study.add_attribute import add_builtin_attributes

    attributes, directory = add_builtin_attributes(
        storage.load_lab().bundle,
        output_directory=storage.output_directory,
        overwrite=storage.overwrite,
        device_config=storage.device_config,
    )
    text = "\n\n".join(map(formatting.format_attribute, attributes))
    _print_stored(directory, {"attributes": list(map(_summarize_attribute, attributes))}, text, as_json)


def _summarize_attribute(attribute: Attribute) -> dict[str, Any]:
    result = {"name": attribute.name, "classes": attribute.classes, "components": attribute.component_count}
    result |= {"kstar": attribute.spectrum.kstar, "kstar_shuffled": attribute.spectrum.kstar_shuffled}
    return result | attribute.report


def align_attribute(
    dataset: DatasetOptions,
    storage: StorageOptions,
    words: Words = None,
    source: SourceClass = None,
    target: TargetClass = None,
    rank: int = AlignmentConfig.rank,
    steps: int = AlignmentConfig.steps,
    max_images: Annotated[int, Option(metavar="N", help="training images")] = AlignmentConfig.max_images,
    seed: int = AlignmentConfig.seed,
    refine: Annotated[bool, Option("--refine", help="start from the stored aligned basis")] = False,
    as_json: AsJson = False,
) -> None:
    """Train a swap that the words follow, evaluate it, and store it in a bundle. Resumes."""
    config = AlignmentConfig(rank=rank, steps=steps, max_images=max_images, seed=seed)
    from steerscope.study.align_attribute import align_attribute

    inputs = dataset.open_inputs(words)
    attribute, directory = align_attribute(
        storage.load_lab().bundle,
        inputs,
        config,
        source=source,
        target=target,
        refine=refine,
        **storage.keywords,
    )
    report = attribute.report["aligned"]
    text = formatting.format_basis_evaluation(report["rows"])
    _print_stored(directory, {"name": attribute.name, **report}, text, as_json)


def _print_stored(directory: Path, result: dict[str, Any], text: str, as_json: bool) -> None:
    text += f"\n\nNext: steerscope serve --bundle {directory}"
    print_result({"bundle": str(directory), **result}, text, as_json)
