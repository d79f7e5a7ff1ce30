"""The only code that edits activations. Each edit adds a delta, so an empty edit changes nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn import functional as F

from steerscope.models.patch_grid import PatchGrid
from steerscope.sae.autoencoder import Patches
from steerscope.sae.calibration import CalibratedSAE
from steerscope.sae.patch_activations import PatchActivations
from steerscope.steering.attributes.attribute import Attribute
from steerscope.steering.edits import Edit, NeuronEdit, Scale, Swap
from steerscope.steering.regions import Region, create_region_mask

Directions = Float[np.ndarray, "rank width"]
Vector = Float[np.ndarray, " width"]
TokenMask = Bool[Tensor, " token"]


def swap_subspace(hidden: Tensor, basis: Float[Tensor, "... rank width"], target: Tensor) -> Tensor:
    """h + P_K (t* - h) on every token. It is differentiable in all three arguments."""
    return hidden + (target - hidden) @ basis.mT @ basis


@dataclass(frozen=True, eq=False)
class SubspaceIntervention:
    """A swap as arrays: what a `Swap` resolves to, and the form of its baselines."""

    basis: Directions
    target: Vector
    offset: Vector | float = 0.0  # added to every token

    @classmethod
    def from_offset(cls, offset: Vector) -> "SubspaceIntervention":
        return cls(np.zeros((0, len(offset))), np.zeros(len(offset)), offset)

    @property
    def directions(self) -> Directions:
        """Orthonormal rows that span all that it changes."""
        return np.atleast_2d(self.offset) / np.linalg.norm(self.offset) if np.any(self.offset) else self.basis

    def to_arrays(self) -> list[np.ndarray]:
        return [np.array(part, np.float32) for part in (self.basis, self.target, self.offset)]

    def apply_to(self, hidden: Tensor) -> Tensor:
        basis, target, offset = (torch.from_numpy(array).to(hidden.device) for array in self.to_arrays())
        return swap_subspace(hidden, basis, target) + offset


@dataclass(frozen=True, eq=False)
class ActivationEditor:
    """Applies edits to one image's tokens, on the device of `sae`."""

    sae: CalibratedSAE
    attributes: Mapping[str, Attribute]
    grid: PatchGrid

    def apply_edits(
        self, tokens: Patches, edits: Sequence[Edit], encoded: PatchActivations | None = None
    ) -> Patches:
        """Apply `edits` in order. Adjacent neuron edits act at once, so none changes another neuron.

        `encoded` is the encoding of the unedited `tokens`, if it is known.
        """
        inlier_mask = self.sae.norms.compute_inlier_mask(tokens)  # before any edit, which changes the norms
        for _, group in groupby(edits, lambda edit: isinstance(edit, Swap)):
            adjacent = list(group)
            if neuron_edits := [edit for edit in adjacent if isinstance(edit, NeuronEdit)]:
                tokens = self._edit_neurons(tokens, neuron_edits, inlier_mask, encoded)
            for edit in adjacent:
                if isinstance(edit, Swap):
                    basis, target = self.attributes[edit.attribute].resolve_swap(edit)
                    tokens = SubspaceIntervention(basis, target).apply_to(tokens)
            encoded = None
        return tokens

    def compute_edited_activations(
        self, tokens: Patches, edits: Sequence[Edit]
    ) -> Float[Tensor, "token neuron"]:
        """Each neuron's activation after `edits`: what one more clamp, at strength 0, would remove."""
        inlier_mask, earlier = self.sae.norms.compute_inlier_mask(tokens), list(edits)
        final_edits: list[NeuronEdit] = []
        while earlier and isinstance(edit := earlier[-1], NeuronEdit):
            final_edits.insert(0, edit)
            earlier.pop()
        activations = self.sae.autoencoder.encode(self.apply_edits(tokens, earlier)).to_dense()
        activations *= self.create_mask(None, inlier_mask)[:, None]
        for edit in final_edits:
            self._set_target(activations[:, edit.neuron], edit, inlier_mask)
        return activations

    def _edit_neurons(
        self,
        tokens: Patches,
        edits: Sequence[NeuronEdit],
        inlier_mask: TokenMask,
        encoded: PatchActivations | None,
    ) -> Patches:
        """Add (target - current) x decoder row, which leaves the SAE's error in place."""
        neurons = list(dict.fromkeys(edit.neuron for edit in edits))
        if encoded:
            columns = np.stack([encoded.get_heatmap(neuron).ravel() for neuron in neurons], axis=1)
            current = F.pad(torch.from_numpy(columns).to(tokens), (0, 0, self.grid.prefix_token_count, 0))
        else:  # in torch, so that a gradient passes through the encoder too
            current = self.sae.autoencoder.encode(tokens).to_dense()[:, neurons]
        target = current.clone()
        for edit in edits:  # a later edit of a neuron acts on the result of an earlier one
            self._set_target(target[:, neurons.index(edit.neuron)], edit, inlier_mask)
        return tokens + (target - current) @ self.sae.autoencoder.decoder[neurons]

    def _set_target(self, column: Float[Tensor, " token"], edit: NeuronEdit, inlier_mask: TokenMask) -> None:
        mask = self.create_mask(edit.region, inlier_mask)
        if isinstance(edit, Scale):
            column.mul_(torch.where(mask, edit.factor, 1))
        else:
            assert edit.strength is not None, "validate_edits fills in a neuron's default strength"
            column.masked_fill_(mask, float(edit.strength * self.sae.scale[edit.neuron]))

    def create_mask(self, region: Region | None, inlier_mask: TokenMask) -> TokenMask:
        """The tokens on which an edit with `region` acts."""
        return inlier_mask & torch.from_numpy(create_region_mask(region, self.grid)).to(inlier_mask.device)
