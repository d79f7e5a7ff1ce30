"""A sparse autoencoder in SAELens's file format, run without importing SAELens (which takes seconds)."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from jaxtyping import Float, Int
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional as F

from steerscope.errors import InputError
from steerscope.models.cpu.onednn import linear
from steerscope.sae.config import CONFIG_FILE, WEIGHTS_FILE
from steerscope.sae.saelens_config import read_saelens_config
from steerscope.sae.tensor_checks import check_tensors, report_incomplete_files
from steerscope.validation import validate_integer

Patches = Float[Tensor, "patch width"]

_MATRIX_SHAPES = {"W_enc": "width neuron", "W_dec": "neuron width", "b_dec": "width"}
_NEURON_TENSORS = {"gated": ("b_gate", "b_mag", "r_mag"), "jumprelu": ("b_enc", "threshold")}  # else b_enc


@dataclass(frozen=True)
class SparseCodes:
    """Each patch's active neurons."""

    values: Float[Tensor, "patch k"]
    indices: Int[Tensor, "patch k"]
    neuron_count: int

    def compute_max_activations(self) -> Float[Tensor, " neuron"]:
        return self.values.new_zeros(self.neuron_count).scatter_reduce(
            0, self.indices.flatten(), self.values.flatten(), "amax"
        )

    def to_dense(self) -> Float[Tensor, "patch neuron"]:
        return self.values.new_zeros(len(self.values), self.neuron_count).scatter(
            1, self.indices, self.values
        )

    def count_activations(self) -> Int[Tensor, " neuron"]:
        return torch.bincount(self.indices[self.values > 0], minlength=self.neuron_count)


@dataclass(frozen=True, eq=False)
class SparseAutoencoder:
    encoder: Float[Tensor, "neuron width"]
    encoder_bias: Float[Tensor, " neuron"]
    decoder: Float[Tensor, "neuron width"]
    decoder_bias: Float[Tensor, " width"]
    k: int | None  # None if each neuron is active by itself: above `threshold`, or else above 0
    metadata: dict[str, Any]
    threshold: Float[Tensor, " neuron"] | None = None
    is_grouped: bool = False  # if True, the strongest of each of `k` equal groups is active

    @property
    def architecture(self) -> str:
        if self.k is None:
            return "standard" if self.threshold is None else "jumprelu"
        return "groupmax" if self.is_grouped else "topk"

    @property
    def neuron_count(self) -> int:
        return len(self.decoder)

    @property
    def width(self) -> int:
        return len(self.decoder_bias)

    def to(self, target: torch.device | torch.dtype) -> "SparseAutoencoder":
        tensors: dict[str, Any] = {
            name: value.to(target) for name, value in vars(self).items() if isinstance(value, Tensor)
        }
        return replace(self, **tensors)

    def encode(self, patches: Patches) -> SparseCodes:
        pre_activations, k = linear(patches, self.encoder, self.encoder_bias), self.k
        if k is None:
            if self.threshold is not None:
                pre_activations = pre_activations * (pre_activations > self.threshold)
            k = max(1, int((pre_activations > 0).sum(-1).max()))
        if self.is_grouped:
            values, indices = pre_activations.unflatten(-1, (k, -1)).max(-1)
            indices = indices + torch.arange(k, device=indices.device) * (self.neuron_count // k)
        else:
            values, indices = pre_activations.topk(k, sorted=False)
        return SparseCodes(values.relu(), indices, self.neuron_count)

    def decode(self, codes: SparseCodes) -> Patches:
        decoded = F.embedding_bag(codes.indices, self.decoder, per_sample_weights=codes.values, mode="sum")
        return decoded + self.decoder_bias

    def has_same_weights(self, other: "SparseAutoencoder") -> bool:
        """Whether `other` has the same encoding rule and weights, whatever format each was read from."""
        if (self.architecture, self.k, self.decoder.shape) != (
            other.architecture,
            other.k,
            other.decoder.shape,
        ):
            return False
        expected = other._get_weights()
        # Folding b_dec into b_enc is a matrix product, whose rounding depends on the machine.
        return all(
            torch.allclose(weight, expected[name], atol=1e-3 if name == "b_enc" else 1e-8)
            for name, weight in self._get_weights().items()
        )

    def _get_weights(self) -> dict[str, Tensor]:
        weights = {"W_enc": self.encoder.T, "b_enc": self.encoder_bias}
        weights |= {"W_dec": self.decoder, "b_dec": self.decoder_bias}
        return weights | ({} if self.threshold is None else {"threshold": self.threshold})

    def save(self, directory: Path) -> None:
        """Write the SAE to `directory` without loss. Its config makes SAELens compute in fp32, as here."""
        directory.mkdir(parents=True, exist_ok=True)
        tensors = {
            name: (weight.half() if (weight.half() == weight).all() else weight).contiguous().clone()
            for name, weight in self._get_weights().items()
        }
        save_file(tensors, directory / WEIGHTS_FILE)
        config = {
            "architecture": self.architecture,
            "d_in": self.width,
            "d_sae": self.neuron_count,
            **({} if self.k is None else {"k": self.k}),
            "apply_b_dec_to_input": False,
            "dtype": "float32",
            "device": "cpu",
            "metadata": self.metadata,
        }
        (directory / CONFIG_FILE).write_text(json.dumps(config, indent=2) + "\n")

    @classmethod
    def load(cls, directory: Path) -> "SparseAutoencoder":
        """Read the SAE in `directory`, in SAELens's format, and fold its options into the weights."""
        with report_incomplete_files(directory, "SAELens"):
            config = read_saelens_config(directory)
            weights = {name: weight.float() for name, weight in load_file(directory / WEIGHTS_FILE).items()}
            if "scaling_factor" in weights and (weights["scaling_factor"] == 1).all():
                del weights["scaling_factor"]  # early releases saved it even when they did not use it
            architecture, is_input_centered = config["architecture"], config["apply_b_dec_to_input"]
            sae = cls.from_weights(
                weights, architecture, config["metadata"], config.get("k"), is_input_centered
            )
        is_rescaled = architecture == "topk" and config["rescale_acts_by_decoder_norm"]
        return sae.fold_decoder_norms() if is_rescaled else sae

    @classmethod
    def from_weights(
        cls,
        weights: dict[str, Tensor],
        architecture: str,
        metadata: dict[str, Any],
        k: Any = None,
        is_input_centered: bool = True,
    ) -> "SparseAutoencoder":
        """`weights` has SAELens's tensors of `architecture`. `is_input_centered` subtracts b_dec first."""
        vector_shapes = dict.fromkeys(_NEURON_TENSORS.get(architecture, ["b_enc"]), "neuron")
        check_tensors(weights, _MATRIX_SHAPES | vector_shapes, f"architecture={architecture}")
        encoder, decoder, threshold = weights["W_enc"].T, weights["W_dec"], weights.get("threshold")
        if architecture == "gated":
            # Both paths share the encoder, so the gate is a threshold on the magnitude (arXiv 2404.16014).
            gain, bias = weights["r_mag"].exp(), weights["b_mag"]
            encoder, threshold = encoder * gain[:, None], (bias - gain * weights["b_gate"]).relu()
        else:
            bias = weights["b_enc"]
        if is_input_centered:
            bias = bias - encoder @ weights["b_dec"]
        is_grouped = architecture == "groupmax"
        k = (
            validate_integer(k, "The SAE's k", 1, len(decoder))
            if is_grouped or architecture == "topk"
            else None
        )
        if k and is_grouped and len(decoder) % k:
            raise InputError(f"A groupmax SAE's k must divide its {len(decoder)} neurons, got {k}.")
        return cls(
            encoder.contiguous(),
            bias,
            decoder.contiguous(),
            weights["b_dec"],
            k,
            metadata,
            threshold,
            is_grouped,
        )

    def fold_decoder_norms(self) -> "SparseAutoencoder":
        """A copy with unit decoder rows, whose pre-activations are multiplied by the rows' former norms."""
        norms = self.decoder.norm(dim=-1, keepdim=True)
        encoder, bias = self.encoder * norms, self.encoder_bias * norms[:, 0]
        return replace(
            self, encoder=encoder, encoder_bias=bias, decoder=self.decoder / norms.clamp_min(1e-12)
        )
