"""A bundle's manifest, and the check that an SAE belongs to its model and layer."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from steerscope.errors import InputError
from steerscope.models.checkpoint import Checkpoint
from steerscope.sae.config import CONFIG_FILE

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
BASE_MODEL_KEY = "reused_from"  # in the `made_with` of a fine-tune's copy of its base model's bundle


@dataclass(frozen=True)
class Manifest:
    """The field names are the stored keys."""

    model: str
    revision: str
    layer: int
    prompt: str  # the default, under which the gallery was captioned
    attributes: list[str]
    made_with: dict[str, Any]
    quality: dict[str, Any] | None  # the SAE's metrics, if the build had held-out images

    @property
    def checkpoint(self) -> Checkpoint:
        base = self.made_with.get(BASE_MODEL_KEY)
        return Checkpoint(self.model, self.revision, base and Checkpoint(base["model"], base["revision"]))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Manifest":
        check_format(stored["format"])
        return cls(**{key: value for key, value in stored.items() if key != "format"})

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT_VERSION, **asdict(self)}


def check_format(version: int) -> None:
    if version != FORMAT_VERSION:
        raise InputError(f"The bundle's format must be {FORMAT_VERSION}, got {version}: upgrade Steerscope.")


def create_sae_metadata(checkpoint: Checkpoint, layer: int) -> dict[str, Any]:
    """The metadata of an SAE trained on `layer` of `checkpoint`."""
    return {"model_name": checkpoint.id, "model_revision": checkpoint.revision, "tower_layer": layer}


def check_sae(directory: Path, checkpoint: Checkpoint, layer: int) -> None:
    """Raise unless the SAE in `directory` was trained on `layer` of `checkpoint`.

    An SAE of the same width would run on another model's activations without an error.
    """
    metadata = json.loads((directory / CONFIG_FILE).read_bytes())["metadata"]
    sae_model, sae_revision, sae_layer = (metadata[key] for key in create_sae_metadata(checkpoint, layer))
    is_same_model = sae_model == checkpoint.id or Path(checkpoint.id).is_absolute()
    if not is_same_model or (sae_revision, sae_layer) != (checkpoint.revision, layer):
        raise InputError(
            f"The SAE was trained on layer {sae_layer} of {sae_model} ({sae_revision[:7]}), "
            f"not layer {layer} of {checkpoint.id} ({checkpoint.revision[:7]})."
        )
