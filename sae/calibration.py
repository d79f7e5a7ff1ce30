"""An autoencoder with the statistics of its training patches, which encoding and clamping need."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Bool, Float
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional as F

from steerscope.models.patch_grid import PatchGrid
from steerscope.sae.autoencoder import Patches, SparseAutoencoder, SparseCodes
from steerscope.sae.config import STATISTICS_FILE
from steerscope.sae.normalization import PatchNorms
from steerscope.sae.patch_activations import PatchActivations


@dataclass(frozen=True, eq=False)
class CalibratedSAE:
    autoencoder: SparseAutoencoder
    norms: PatchNorms
    scale: Float[Tensor, " neuron"]  # the largest activation on an inlier training patch; 0 if none
    frequency: Float[Tensor, " neuron"]  # the fraction of inlier training patches on which it is active

    def to(self, device: torch.device) -> "CalibratedSAE":
        """A copy that encodes and edits on `device`. The per-neuron statistics stay on the CPU."""
        norms = replace(self.norms, center=self.norms.center.to(device))
        return replace(self, autoencoder=self.autoencoder.to(device), norms=norms)

    def encode_patches(
        self, tokens: Patches, grid: PatchGrid, inlier_mask: Bool[Tensor, " token"] | None = None
    ) -> PatchActivations:
        """Encode one image's `tokens`. `inlier_mask` defaults to that of the tokens themselves."""
        codes, patches = self.autoencoder.encode(tokens), slice(grid.prefix_token_count, None)
        inlier_mask = self.norms.compute_inlier_mask(tokens) if inlier_mask is None else inlier_mask
        values, neurons = (codes.values * inlier_mask[:, None]).float(), codes.indices.int()
        return PatchActivations(values[patches].cpu().numpy(), neurons[patches].cpu().numpy(), grid)

    def compute_subspace_overlap(
        self, directions: Float[np.ndarray, "rank width"]
    ) -> Float[np.ndarray, " neuron"]:
        """The fraction of each decoder row's squared norm in the span of the orthonormal `directions`."""
        rows = F.normalize(self.autoencoder.decoder, dim=1).numpy()
        return np.square(rows @ directions.T).sum(1)

    @classmethod
    def from_activations(
        cls, autoencoder: SparseAutoencoder, norms: PatchNorms, images: Iterable[Patches]
    ) -> "CalibratedSAE":
        """Measure `autoencoder` on the patches of `images` that are inliers under `norms`."""
        neuron_count, patch_count = autoencoder.neuron_count, 0
        scale, active_counts = torch.zeros(neuron_count), torch.zeros(neuron_count, dtype=torch.long)
        for patches in images:
            # Encoding first keeps the product's shape fixed, and oneDNN compiles a kernel for every shape.
            codes, inlier_mask = autoencoder.encode(patches), norms.compute_inlier_mask(patches)
            codes = SparseCodes(codes.values[inlier_mask], codes.indices[inlier_mask], neuron_count)
            scale = scale.maximum(codes.compute_max_activations())
            active_counts += codes.count_activations()
            patch_count += len(codes.values)
        return cls(autoencoder, norms, scale, active_counts / patch_count)

    def save_statistics(self, directory: Path) -> None:
        norms = {"centre": self.norms.center, "median": torch.tensor(self.norms.median)}
        save_file({**norms, "scale": self.scale, "frequency": self.frequency}, directory / STATISTICS_FILE)

    @classmethod
    def load(cls, directory: Path) -> "CalibratedSAE":
        tensors = load_file(directory / STATISTICS_FILE)
        norms = PatchNorms(tensors["centre"], float(tensors["median"]))
        return cls(SparseAutoencoder.load(directory), norms, tensors["scale"], tensors["frequency"])
