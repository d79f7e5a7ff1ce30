"""Reading an SAE that sparsify saved: `HOOKPOINT/sae.safetensors` beside `cfg.json`."""

import json
import re
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from steerscope.errors import InputError
from steerscope.sae.autoencoder import SparseAutoencoder
from steerscope.sae.config import CONFIG_FILE
from steerscope.sae.tensor_checks import check_tensors, report_incomplete_files

SPARSIFY_WEIGHTS_FILE = "sae.safetensors"
RUN_CONFIG_FILE = "config.json"  # of the training run, above its hookpoints' directories

_SHAPES = {
    "encoder.weight": "neuron width",
    "encoder.bias": "neuron",
    "W_dec": "neuron width",
    "b_dec": "width",
}
_UNSUPPORTED_OPTIONS = {
    "transcode": "a transcoder predicts another activation than the one that it reads",
    "skip_connection": "part of its reconstruction bypasses the neurons",
    "signed": "its activations can be negative",
}
_TRAINING_KEYS = {"d_in", "expansion_factor", "num_latents", "normalize_decoder", "multi_topk"}


def load_sparsify_sae(path: Path) -> SparseAutoencoder:
    """The SAE whose weights are in `path`, with its hookpoint and model in its metadata if they are known."""
    with report_incomplete_files(path.parent, "sparsify"):
        config = json.loads(path.with_name(CONFIG_FILE).read_bytes())
        directory = path.absolute().parent
        directory = directory.parent if re.fullmatch(r"seed\d+", directory.name) else directory
        run_config = _read_run_config(directory.parent)
        _check_config(config, run_config)
        tensors = {name: tensor.float() for name, tensor in load_file(path).items()}
        check_tensors(tensors, _SHAPES, "sparsify's SparseCoder")
        weights = {"W_enc": tensors.pop("encoder.weight").T, "b_enc": tensors.pop("encoder.bias"), **tensors}
        metadata = {"model_name": run_config.get("model")}
        if re.search(r"\.\d+(\.|$)", directory.name):
            metadata["hook_name"] = directory.name
        architecture = config.get("activation", "topk")
        return SparseAutoencoder.from_weights(weights, architecture, metadata, config["k"])


def _read_run_config(directory: Path) -> dict[str, Any]:
    path = directory / RUN_CONFIG_FILE
    config = json.loads(path.read_bytes()) if path.is_file() else {}
    return config if "hookpoints" in config else {}


def _check_config(config: dict[str, Any], run_config: dict[str, Any]) -> None:
    for key, reason in _UNSUPPORTED_OPTIONS.items():
        if config.get(key) or run_config.get(key):  # early releases stored `transcode` with the run
            raise InputError(f"The SAE has {key}=true, which is unsupported: {reason}.")
    if unknown := config.keys() - {*_TRAINING_KEYS, *_UNSUPPORTED_OPTIONS, "activation", "k"}:
        raise InputError(f"The SAE's {CONFIG_FILE} has the unknown keys {sorted(unknown)}.")
    if (activation := config.get("activation", "topk")) not in ("topk", "groupmax"):
        raise InputError(f"The SAE has activation={activation}, but activation must be topk or groupmax.")
