"""Reading an SAE that dictionary_learning saved: the state dict `ae.pt` beside `config.json`."""

import json
import pickle
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from steerscope.errors import InputError
from steerscope.sae.autoencoder import SparseAutoencoder
from steerscope.sae.tensor_checks import check_tensors, report_incomplete_files

STATE_DICT_FILE = "ae.pt"
TRAINER_CONFIG_FILE = "config.json"


@dataclass(frozen=True)
class _Layout:
    architecture: str  # the encoding rule that the class's `encode` applies by default
    shapes: dict[str, str]
    is_input_centered: bool = True


_LINEAR = {"encoder.weight": "neuron width", "decoder.weight": "width neuron"}
_BIASED = _LINEAR | {"encoder.bias": "neuron"}
_MATRICES = {"W_enc": "width neuron", "b_enc": "neuron", "W_dec": "neuron width", "b_dec": "width"}
_GATE = {"r_mag": "neuron", "gate_bias": "neuron", "mag_bias": "neuron", "decoder_bias": "width"}
_SCALARS = {"k": "", "threshold": ""}
_LAYOUTS = {  # by `dict_class`
    "AutoEncoder": _Layout("standard", _BIASED | {"bias": "width"}),
    "AutoEncoderNew": _Layout("standard", _BIASED | {"decoder.bias": "width"}, is_input_centered=False),
    "GatedAutoEncoder": _Layout("gated", _LINEAR | _GATE),
    "JumpReluAutoEncoder": _Layout("jumprelu", _MATRICES | {"threshold": "neuron"}, is_input_centered=False),
    "AutoEncoderTopK": _Layout("topk", _BIASED | {"b_dec": "width"} | _SCALARS),
    "BatchTopKSAE": _Layout("jumprelu", _BIASED | {"b_dec": "width"} | _SCALARS),
    "MatryoshkaBatchTopKSAE": _Layout("jumprelu", _MATRICES | _SCALARS | {"group_sizes": "group"}),
}
_CLASS_ALIASES = {"MatroyshkaBatchTopKSAE": "MatryoshkaBatchTopKSAE"}  # sae-for-vlm's spelling
_SAELENS_NAMES = {
    "encoder.weight": "W_enc",
    "decoder.weight": "W_dec",
    "encoder.bias": "b_enc",
    "gate_bias": "b_gate",
    "mag_bias": "b_mag",
    **dict.fromkeys(["bias", "decoder.bias", "decoder_bias"], "b_dec"),
}


def load_dictionary_learning_sae(path: Path) -> SparseAutoencoder:
    """The SAE in the state dict `path`, as the library's `load_dictionary` runs it."""
    with report_incomplete_files(path, "dictionary_learning"):
        tensors, config = _read_state_dict(path), _read_trainer_config(path)
        class_name = _identify_class(tensors, config)
        layout = _LAYOUTS[class_name]
        if layout.architecture == "topk":  # early checkpoints have neither buffer
            tensors.setdefault("threshold", torch.tensor(-1.0))
            tensors = ({"k": torch.tensor(config["k"])} if "k" in config else {}) | tensors
        check_tensors(tensors, layout.shapes, class_name)
        k = int(tensors.pop("k")) if "k" in tensors else None
        if k is not None and config.get("k", k) != k:
            raise InputError(f"The SAE has k={k} in {path.name}, but k={config['k']} in its config.")
        sae = SparseAutoencoder.from_weights(
            _convert_tensors(tensors, layout),
            layout.architecture,
            {"model_name": config.get("lm_name"), "block_index": config.get("layer")},
            k,
            layout.is_input_centered,
        )
        # `AutoEncoder.from_pretrained` does this: it scales the activations and keeps the reconstruction.
        return sae.fold_decoder_norms() if class_name == "AutoEncoder" else sae


def _read_state_dict(path: Path) -> dict[str, Tensor]:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        state = None
    if not (isinstance(state, dict) and all(isinstance(value, Tensor) for value in state.values())):
        raise InputError(f"'{path}' is damaged, or holds more than a state dict of tensors.")
    return {name: tensor.detach().float() for name, tensor in state.items()}


def _read_trainer_config(path: Path) -> dict[str, Any]:
    """Empty if there is none. Raise if the SAE does not reconstruct a residual stream."""
    directory = path.absolute().parent
    path = (directory.parent if directory.name == "checkpoints" else directory) / TRAINER_CONFIG_FILE
    config = json.loads(path.read_bytes()) if path.is_file() else {}
    trainer, io = config.get("trainer", config), config.get("buffer", {}).get("io", "out")
    if io not in ("in", "out"):
        raise InputError(f"The SAE is a transcoder: its buffer has io={io}, not in or out.")
    submodule = str(trainer.get("submodule_name"))
    if re.search("mlp|attn|attention", submodule, re.IGNORECASE) and "resid" not in submodule.lower():
        raise InputError(f"The SAE has submodule_name={submodule}, but it must read the residual stream.")
    return trainer


def _identify_class(tensors: dict[str, Tensor], config: dict[str, Any]) -> str:
    if declared := config.get("dict_class"):
        if (name := _CLASS_ALIASES.get(declared, declared)) not in _LAYOUTS:
            raise InputError(f"The SAE has dict_class={declared}, which must be one of {list(_LAYOUTS)}.")
        return name
    names = [name for name, layout in _LAYOUTS.items() if layout.shapes.keys() == tensors.keys()]
    if len(names) != 1:
        cause = f"fit both {' and '.join(names)}" if names else "fit no class by themselves"
        raise InputError(
            f"The SAE's tensors {sorted(tensors)} {cause}: put its {TRAINER_CONFIG_FILE}, with "
            "trainer.dict_class, beside it."
        )
    return names[0]


def _convert_tensors(tensors: dict[str, Tensor], layout: _Layout) -> dict[str, Tensor]:
    """`tensors` with the names and shapes of SAELens's `layout.architecture`."""
    weights = {
        _SAELENS_NAMES.get(name, name): tensor.T if name.endswith(".weight") else tensor
        for name, tensor in tensors.items()
        if name not in ("group_sizes", "threshold")
    }
    if layout.architecture == "jumprelu":
        threshold = tensors["threshold"]
        if threshold.ndim == 0 and threshold < 0:
            raise InputError(
                f"The SAE has threshold={float(threshold):g}: training stopped before it was estimated, and "
                "without it a BatchTopK SAE's activations depend on the batch."
            )
        weights["threshold"] = threshold.expand_as(weights["b_enc"])
    return weights
