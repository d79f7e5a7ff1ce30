"""The checks that a bundle's files are well formed and agree with each other. They need no checksums."""

from pathlib import Path
from typing import Any

import numpy as np

from steerscope.bundle import layout
from steerscope.bundle.array_checks import ArraySpec, Sizes, load_checked_arrays
from steerscope.bundle.damage import read_json, report_damage
from steerscope.bundle.gallery import Credit
from steerscope.bundle.manifest import MANIFEST_FILE, Manifest, check_format, check_sae
from steerscope.bundle.names import Names
from steerscope.sae.config import CONFIG_FILE, STATISTICS_FILE, WEIGHTS_FILE
from steerscope.steering.attributes.attribute import ARRAYS_FILE, METADATA_FILE, Attribute
from steerscope.steering.edits import NeuronEdit, edit_from_json
from steerscope.validation import validate_integer

MAX_GRID_SIDE = 256
MAX_ZERO_BIAS_COUNT = 16  # of active neurons at the end of a trained SAE

WEIGHT_SPECS = {
    "W_dec": ArraySpec("neuron width"),
    "W_enc": ArraySpec("width neuron"),
    "b_dec": ArraySpec("width"),
    "b_enc": ArraySpec("neuron"),
    "threshold": ArraySpec("neuron", is_required=False),
}
STATISTICS_SPECS = {
    "centre": ArraySpec("width"),
    "median": ArraySpec("", 0),
    "scale": ArraySpec("neuron", 0),
    "frequency": ArraySpec("neuron", 0, 1),
}
EMBEDDING_SPECS = {
    "peaks": ArraySpec("image neuron", 0),
    "positions": ArraySpec("image coordinate"),
    "neuron_weights": ArraySpec("neuron", 0, is_required=False),
    "pooled": ArraySpec("image width", is_required=False),
}
ATTRIBUTE_SPECS = {
    "directions": ArraySpec("component width"),
    "prototypes": ArraySpec("class width"),
    "probe.weights": ArraySpec("width class"),
    "probe.bias": ArraySpec("class"),
    "domain.mean": ArraySpec("width"),
    "domain.spread": ArraySpec("width", 0),
    "domain.axes": ArraySpec("axis width"),
}
ALIGNED_SPECS = {"aligned.directions": ArraySpec("rank width"), "aligned.targets": ArraySpec("target width")}


def validate_bundle(directory: Path) -> None:
    """Raise an `InputError` that names the first damaged file in the resolved path `directory`."""
    manifest = _validate_manifest(directory)
    sizes = _validate_sae(directory, manifest)
    with report_damage(directory, layout.EMBEDDING_FILE) as path:
        sizes["coordinate"] = 2
        peaks = load_checked_arrays(path, EMBEDDING_SPECS, sizes)["peaks"]
    with report_damage(directory, layout.GALLERY_INDEX_FILE) as path:
        _validate_gallery(path, sizes["image"])
    if (directory / layout.TOP_EXAMPLES_FILE).exists():
        _validate_top_examples(directory, peaks, sizes)
    with report_damage(directory, layout.NAMES_FILE) as path:
        names = Names.from_json(read_json(path))
        for neuron in (*names.words, *names.strengths):
            validate_integer(neuron, "a neuron id", 0, sizes["neuron"] - 1)
    for name in manifest.attributes:
        _validate_attribute(directory, name, sizes["width"])
    with report_damage(directory, layout.EXAMPLES_FILE) as path:
        _validate_presets(read_json(path), sizes)


def _check_types(fields: dict[str, Any], **types: Any) -> None:
    for name, expected in types.items():
        if not isinstance(fields[name], expected):
            raise ValueError(
                f"'{name}' must be {getattr(expected, '__name__', expected)}, got {fields[name]!r}"
            )


def _check_child(directory: Path, name: str) -> None:
    """A downloaded bundle is untrusted, so `name` must not escape `directory`, even through a symlink."""
    if (directory / name).resolve().parent != directory or not (directory / name).exists():
        raise ValueError(f"it lists '{name}', which is not in {directory.name}/")


def _validate_manifest(directory: Path) -> Manifest:
    with report_damage(directory, MANIFEST_FILE) as path:
        stored = read_json(path)
        _check_types(stored, format=int)
    check_format(stored["format"])  # a newer format is not damage
    with report_damage(directory, MANIFEST_FILE):
        _check_types(stored, model=str, revision=str, layer=int, prompt=str, attributes=list, made_with=dict)
        _check_types(stored, quality=dict | None)
        for name in stored["attributes"]:
            _check_child(directory / layout.ATTRIBUTES_DIRECTORY, name)
        return Manifest.from_json(stored)


def _validate_sae(directory: Path, manifest: Manifest) -> Sizes:
    sizes: Sizes = {}
    with report_damage(directory, f"{layout.SAE_DIRECTORY}/{CONFIG_FILE}") as path:
        config = read_json(path)
        _check_types(config, architecture=str, metadata=dict)
    with report_damage(directory, f"{MANIFEST_FILE} or {layout.SAE_DIRECTORY}/{CONFIG_FILE}"):
        check_sae(directory / layout.SAE_DIRECTORY, manifest.checkpoint, manifest.layer)
    weights_name = f"{layout.SAE_DIRECTORY}/{WEIGHTS_FILE}"
    with report_damage(directory, weights_name) as path:
        weights = load_checked_arrays(path, WEIGHT_SPECS, sizes)
    with report_damage(directory, f"{layout.SAE_DIRECTORY}/{CONFIG_FILE}"):
        if config["architecture"] == "topk":
            validate_integer(config["k"], "k", 1, sizes["neuron"])
    with report_damage(directory, f"{layout.SAE_DIRECTORY}/{STATISTICS_FILE}") as path:
        statistics = load_checked_arrays(path, STATISTICS_SPECS, sizes)
        is_active = statistics["frequency"] > 0
        if not (statistics["median"] and statistics["scale"][is_active].all()):
            raise ValueError("'median' is 0, or 'scale' is for a neuron that has a 'frequency'")
    with report_damage(directory, weights_name):
        # An interrupted copy leaves zeros at the end of the file, which holds W_enc and then the biases.
        zero_bias_count = is_active[len(np.trim_zeros(weights["b_enc"], "b")) :].sum()
        is_trained_here = "k" in manifest.made_with.get("sae", {})  # an imported SAE may have no biases
        if not weights["W_enc"][-1].any() or (is_trained_here and zero_bias_count > MAX_ZERO_BIAS_COUNT):
            raise ValueError("it ends in zeros, as after an interrupted copy")
    return sizes


def _validate_gallery(path: Path, image_count: int) -> None:
    if len(rows := read_json(path)) != image_count:
        raise ValueError(f"it has {len(rows)} entries, but {layout.EMBEDDING_FILE} has {image_count}")
    for row in rows:
        _check_types(row, file=str, name=str, caption=str | None, caption_by=str, credit=dict)
        _check_types(vars(Credit(**row["credit"])), **dict.fromkeys(row["credit"], str))
        _check_child(path.with_name(layout.GALLERY_DIRECTORY), row["file"])


def _validate_top_examples(directory: Path, peaks: np.ndarray, sizes: Sizes) -> None:
    specs = {
        "images": ArraySpec("neuron example", -1, sizes["image"] - 1, is_integer=True),
        "packed": ArraySpec("byte", 0, 255, is_integer=True),
        "starts": ArraySpec("offset", 0, is_integer=True),
        "side": ArraySpec("", 1, MAX_GRID_SIDE, is_integer=True),
        "hottest": ArraySpec("neuron", 0),
        "histogram": ArraySpec("neuron bin", 0, is_integer=True),
        "similar": ArraySpec("neuron other", 0, sizes["neuron"] - 1, is_integer=True),
        "cosines": ArraySpec("neuron other", -1.01, 1.01),
    }
    with report_damage(directory, layout.TOP_EXAMPLES_FILE) as path:
        arrays = load_checked_arrays(path, specs, sizes | {"offset": sizes["neuron"] + 1})
        starts, packed = arrays["starts"], arrays["packed"]
        if (np.diff(starts) <= 0).any() or starts[-1] != len(packed) or not packed[starts[:-1]].all():
            raise ValueError("'starts' does not index the zlib streams in 'packed'")
    with report_damage(directory, f"{layout.EMBEDDING_FILE} or {layout.TOP_EXAMPLES_FILE}"):
        neurons, examples = (arrays["images"] >= 0).nonzero()
        if not peaks[arrays["images"][neurons, examples], neurons].all():
            raise ValueError("'peaks' is 0 on one of a neuron's example 'images'")


def _validate_attribute(directory: Path, name: str, width: int) -> None:
    prefix = f"{layout.ATTRIBUTES_DIRECTORY}/{name}"
    with report_damage(directory, f"{prefix}/{METADATA_FILE}") as path:
        metadata = read_json(path)
        _check_types(metadata, classes=list, report=dict)
        sizes = {"width": width, "class": len(metadata["classes"])}
        sizes["target"] = len(metadata.get("aligned_classes") or ())
    with report_damage(directory, f"{prefix}/{ARRAYS_FILE}") as path:
        arrays = load_checked_arrays(
            path, ATTRIBUTE_SPECS | (ALIGNED_SPECS if sizes["target"] else {}), sizes
        )
        if not arrays["prototypes"].any(1).all():
            raise ValueError("a row of 'prototypes' is all zeros")
    with report_damage(directory, f"{prefix}/{METADATA_FILE}") as path:
        validate_integer(Attribute.load(path.parent).spectrum.kstar, "kstar", 0, sizes["component"])


def _validate_presets(presets: list[dict[str, Any]], sizes: Sizes) -> None:
    for preset in presets:
        _check_types(preset, title=str, edits=list, result=dict | None)
        validate_integer(preset["image"], "image", 0, sizes["image"] - 1)
        for edit in map(edit_from_json, preset["edits"]):
            if isinstance(edit, NeuronEdit):
                validate_integer(edit.neuron, "neuron", 0, sizes["neuron"] - 1)
