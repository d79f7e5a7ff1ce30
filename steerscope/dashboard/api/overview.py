"""The page's initial data."""

import base64
from pathlib import Path

import numpy as np

from steerscope.bundle.bundle import Bundle
from steerscope.bundle.gallery import Credit
from steerscope.bundle.layout import GALLERY_DIRECTORY
from steerscope.dashboard.actions import IMAGE_NEURON_COUNT
from steerscope.dashboard.api.serialization import Json, get_file_url
from steerscope.dashboard.caption_diff import mark_changed_words
from steerscope.inference.requests import MAX_PROMPT_CHARACTERS
from steerscope.lab import Lab
from steerscope.paths import is_on_space
from steerscope.steering.attributes.attribute import Attribute, format_add_command, list_missing_builtins
from steerscope.steering.edits import DEFAULT_STRENGTH, MAX_STRENGTH

DEFAULT_GRID_SIZE = 16  # of the region editor, where the bundle does not store the model's patch grid


def compute_map_points(lab: Lab) -> Json:
    """Each gallery image's position and top neurons, as flat little-endian arrays in base64."""
    embedding, neuron_count = lab.bundle.embedding, len(lab.index)
    listed_neurons = [neuron.id for neuron in lab.index.get_top_neurons(np.ones(neuron_count), neuron_count)]
    neurons, activations = embedding.find_top_neurons(listed_neurons, IMAGE_NEURON_COUNT)
    arrays = {
        "positions": embedding.positions.astype("<f4"),
        "neurons": neurons.astype("<u4"),
        "activations": activations.astype("<f2"),
    }
    return {name: base64.b64encode(array.tobytes()).decode() for name, array in arrays.items()}


def get_overview(lab: Lab, map_points: Json) -> Json:
    """The bundle's metadata, gallery, attributes and presets. `map_points` is from `compute_map_points`."""
    bundle = lab.bundle
    add_command = format_add_command(Path("DIR") if is_on_space() else bundle.directory)
    return {
        "model": bundle.manifest.model,
        "layer": bundle.manifest.layer,
        "neurons": len(lab.index),
        "names": {str(neuron): name for neuron, name in bundle.names.words.items()},
        "strengths": {str(neuron): strength for neuron, strength in bundle.names.strengths.items()},
        "side": int(bundle.top_examples.side) if bundle.top_examples else DEFAULT_GRID_SIZE,
        "bundle": bundle.fingerprint,
        "prompt": lab.prompt,
        "limits": {"prompt": MAX_PROMPT_CHARACTERS, "strength": MAX_STRENGTH},
        "defaultStrength": DEFAULT_STRENGTH,
        "gallery": _serialize_gallery(bundle) | map_points,
        "hasGalleryProbes": bundle.embedding.pooled is not None,
        "attributes": {name: _serialize_attribute(attribute) for name, attribute in lab.attributes.items()},
        "addAttributesCommand": add_command if list_missing_builtins(bundle.attributes) else None,
        "photographAccuracy": {"color": bundle.names.report.get("color_accuracy")},
        "examples": [
            {**preset, "result": preset["result"] and mark_changed_words(preset["result"], is_final=True)}
            for preset in bundle.examples
        ],
    }


def _serialize_gallery(bundle: Bundle) -> Json:
    """In columns, which are smaller and compress better. `web/map-overview.js` restores the rows."""
    gallery = bundle.gallery
    return {
        "directoryUrl": get_file_url(bundle.directory / GALLERY_DIRECTORY),
        "files": [image.path.name for image in gallery],
        "names": [None if image.name == image.path.name else image.name for image in gallery],
        "captions": [image.caption for image in gallery],
        "captionAuthors": [image.caption_by for image in gallery],
        "credits": {key: [getattr(image.credit, key) for image in gallery] for key in vars(Credit())},
    }


def _serialize_attribute(attribute: Attribute) -> Json:
    return {
        "classes": attribute.classes,
        "kstar": attribute.spectrum.kstar,
        "shuffled": attribute.spectrum.kstar_shuffled,
        "components": attribute.component_count,
        "accuracy": attribute.report["probe_accuracy"],
        "fittedOn": attribute.report.get("fitted_on", "renders"),
        "bases": {
            name: {"classes": list(basis.targets), "rank": basis.rank, "most": len(basis.directions)}
            for name, basis in attribute.bases.items()
        },
    }
