"""The study view: the study's results, and the renders that they refer to."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache

from steerscope.bundle.gallery import GalleryImage
from steerscope.bundle.manifest import Manifest
from steerscope.dashboard.api.schemas import SweepKey
from steerscope.dashboard.api.serialization import Json, encode_data_url
from steerscope.errors import InputError
from steerscope.lab import Lab
from steerscope.paths import find_study_results
from steerscope.steering.attributes.attribute import Attribute
from steerscope.steering.render import HELD_OUT_OBJECTS, SIZES, Scene, create_series, render_scene

RENDER_SIZE = 160  # pixels

# A gallery render's credit is its scene's `repr`.
SCENE_PATTERN = re.compile(
    r"Scene\(object='(?P<object>\w+)', size=(?P<size>\d\.\d+), yaw=(?P<yaw>\d+), color='(?P<color>\w+)'"
)
# As in `attributes/synthetic.py`, whose import would add scikit-learn to the start-up.
SIZE_CLASSES, YAW_CLASSES = {SIZES[0]: "small", SIZES[-1]: "large"}, ("front", "left", "back", "right")


@cache
def load_results() -> Json:
    return json.loads(find_study_results().read_bytes())


def get_study(lab: Lab) -> Json:
    """The study's results for each encoder, and what the bundle of `lab` stores about its own model."""
    manifest, encoders = lab.bundle.manifest, load_results()
    encoder = _find_encoder(manifest)
    if encoder is None:
        encoder, title = "bundle", f"{manifest.model.rpartition('/')[2]} (this bundle)"
        encoders = encoders | {encoder: {"title": title, "model": manifest.model, "attributes": {}}}
    images = _choose_class_images(lab.gallery)
    attributes = {name: _serialize_attribute(attribute, images) for name, attribute in lab.attributes.items()}
    bundle = {"encoder": encoder, "model": manifest.model, "layer": manifest.layer, "attributes": attributes}
    return {"encoders": encoders, "bundle": bundle}


def render_sweep_images(sweep_key: SweepKey) -> Json:
    """One sweep's images. They are rendered on demand, since a scene is smaller than its pixels."""
    sweep = next((sweep for key, sweep in _iterate_sweeps() if key == sweep_key), None)
    if sweep is None:
        raise InputError(f"The study has no result for {sweep_key}.")
    _, attribute, _ = sweep_key
    samples = [scene for scene in create_series(attribute, 1) if scene.object == HELD_OUT_OBJECTS[-1]]
    return {
        "samples": list(map(_serialize_scene, samples)),
        "pictures": [_serialize_scene(Scene(**fields)) for fields in sweep["likeness"]["pictures"]],
    }


def find_held_out_sweeps(revision: str, attribute: str) -> list[Json]:
    """The study's held-out sweeps of `attribute` on the model weights of `revision`."""
    sweeps = (sweep for key, sweep in _iterate_sweeps() if key[1:] == (attribute, "held-out"))
    return [sweep for sweep in sweeps if sweep["revision"] == revision]


def _iterate_sweeps() -> Iterator[tuple[SweepKey, Json]]:
    for model, model_results in load_results().items():
        for attribute, attribute_results in model_results["attributes"].items():
            for protocol, sweep in attribute_results["sweeps"].items():
                yield (model, attribute, protocol), sweep


def _find_encoder(manifest: Manifest) -> str | None:
    """The study's encoder that was measured with the weights and at the layer of `manifest`."""
    for (encoder, _, _), sweep in _iterate_sweeps():
        if (sweep["revision"], sweep["layer"]) == (manifest.revision, manifest.layer):
            return encoder
    return None


def _serialize_attribute(attribute: Attribute, class_images: dict[str, int]) -> Json:
    return {
        "kstar": attribute.spectrum.kstar,
        "kstar_shuffled": attribute.spectrum.kstar_shuffled,
        "is_custom": "fitted_on" in attribute.report,
        "rows": attribute.report.get("aligned", {}).get("rows", []),
        "bases": {
            name: {"classes": list(basis.targets), "max_rank": len(basis.directions)}
            for name, basis in attribute.bases.items()
        },
        "images": {name: class_images[name] for name in attribute.classes if name in class_images},
    }


def _choose_class_images(gallery: Sequence[GalleryImage]) -> dict[str, int]:
    """The gallery index of each built-in class's largest render, of a held-out object if there is one."""
    renders = [
        (match["object"] in HELD_OUT_OBJECTS, float(match["size"]), index, int(match["yaw"]), match["color"])
        for index, image in enumerate(gallery)
        if (match := SCENE_PATTERN.match(image.credit.source))
    ]
    return {
        name: index
        for _, size, index, yaw, color in sorted(renders)
        for name in (SIZE_CLASSES.get(size), YAW_CLASSES[(yaw + 45) // 90 % 4], color)
        if name
    }


@cache
def _serialize_scene(scene: Scene) -> Json:
    url = encode_data_url(render_scene(scene, RENDER_SIZE))
    return {"url": url, "object": scene.object, "size": scene.size, "yaw": scene.yaw}
