"""Reading the cfg.json of an SAE in SAELens's format, of any version."""

import json
from pathlib import Path
from typing import Any

from steerscope.errors import InputError
from steerscope.sae.config import CONFIG_FILE

ARCHITECTURES = ("topk", "jumprelu", "standard", "gated", "groupmax")  # the last is sparsify's
_DEFAULTS = {
    "apply_b_dec_to_input": True,
    "normalize_activations": "none",
    "reshape_activations": "none",
    "rescale_acts_by_decoder_norm": False,
}
_CURRENT_KEYS = {*_DEFAULTS, "architecture", "d_in", "d_sae", "k", "dtype", "device", "metadata"}
_SUPPORTED_VALUES = {
    "architecture": ARCHITECTURES,
    # SAELens folds these two into the weights when it saves, and applies neither when it encodes.
    "normalize_activations": ("none", "expected_average_only_in", "covariance_whitening"),
    "reshape_activations": ("none",),
}
_ORIGIN_KEYS = ("model_name", "hook_name", "hook_name_out")  # in the metadata, or at the top level


def read_saelens_config(directory: Path) -> dict[str, Any]:
    """The config in `directory`, in the current layout. Raise if its encoding rule is unsupported."""
    stored = json.loads((directory / CONFIG_FILE).read_bytes())
    stored["metadata"] = stored.get("metadata") or {}
    _check_values({"architecture": stored.get("architecture", "standard")})
    config: dict[str, Any] = _DEFAULTS | (stored if _is_current(stored) else _convert_config(stored))
    _check_values(config)
    # The converter drops an activation function that it does not know, or a "topk" without its k.
    activation = stored.get("activation_fn_str") or stored.get("activation_fn") or "relu"
    if activation not in ("relu", config["architecture"]):
        raise InputError(
            f"The SAE has activation_fn={activation}, which architecture={config['architecture']} does not "
            "apply: only relu, and topk with a k in activation_fn_kwargs, are supported."
        )
    origin = {key: stored[key] for key in _ORIGIN_KEYS if stored.get(key)}
    declared = {key: value for key, value in stored["metadata"].items() if value is not None}
    metadata = {**config["metadata"], **origin, **declared}
    if metadata.get("hook_name_out"):
        raise InputError(f"The SAE is a transcoder: it predicts hook_name_out={metadata['hook_name_out']}.")
    return config | {"metadata": metadata}


def _is_current(config: dict[str, Any]) -> bool:
    is_normalization_named = isinstance(config.get("normalize_activations", "none"), str)
    return "architecture" in config and set(config) <= _CURRENT_KEYS and is_normalization_named


def _convert_config(config: dict[str, Any]) -> dict[str, Any]:
    from sae_lens.loading.pretrained_sae_loaders import handle_config_defaulting  # takes seconds

    return handle_config_defaulting(config)


def _check_values(config: dict[str, Any]) -> None:
    for key, supported in _SUPPORTED_VALUES.items():
        if key in config and config[key] not in supported:
            raise InputError(f"The SAE has {key}={config[key]}, but {key} must be one of {list(supported)}.")
