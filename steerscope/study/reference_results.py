"""The results that the dashboard's study view opens with."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from steerscope.errors import InputError
from steerscope.files import write_atomically
from steerscope.models.checkpoint import Checkpoint, resolve_model_id
from steerscope.steering.evaluation.protocols import PROTOCOLS
from steerscope.study.api import kstar, sweep

MODELS = {"dinov2": "DINOv2", "clip": "CLIP", "siglip": "SigLIP", "smolvlm": "SmolVLM"}
ATTRIBUTES = ("size", "orientation")


def regenerate_results(path: Path, previous_path: Path) -> dict[str, Any]:
    """Measure every model into `path`. A model that fails to download keeps its entry in `previous_path`."""
    previous = json.loads(previous_path.read_bytes()) if previous_path.exists() else {}
    path.parent.mkdir(parents=True, exist_ok=True)  # fail before the measurements
    results = {}
    for alias, title in MODELS.items():
        results[alias] = {"title": title, "model": resolve_model_id(alias), "attributes": {}}
        try:
            Checkpoint.resolve(alias).download_files()
        except InputError as error:
            print(f"{title} is not measured. {error}", file=sys.stderr)
            results[alias] = previous.get(alias, results[alias])
        else:
            results[alias]["attributes"] = {name: _measure_attribute(alias, name) for name in ATTRIBUTES}
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.4g}"))
    text = json.dumps(rounded, separators=(",", ":")) + "\n"
    write_atomically(path, lambda temporary_path: temporary_path.write_text(text))
    return rounded


def _measure_attribute(model: str, attribute: str) -> dict[str, Any]:
    print(f"{model}, {attribute}", file=sys.stderr)
    sweeps = {
        name: asdict(sweep(model, attribute, protocol=name, ask=name == "held-out")) for name in PROTOCOLS
    }
    return {"kstar": asdict(kstar(model, attribute, layer="all")), "sweeps": sweeps}
