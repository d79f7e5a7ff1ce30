"""Standardizing patches, and separating inliers from the high-norm outliers that hold global state."""

from dataclasses import dataclass

from jaxtyping import Bool, Float
from torch import Tensor

from steerscope.sae.autoencoder import Patches

OUTLIER_THRESHOLD = 3.0  # in multiples of `PatchNorms.median`


@dataclass(frozen=True, eq=False)
class PatchNorms:
    center: Float[Tensor, " width"]  # the training mean
    median: float  # of the training patches' distance from `center`

    @classmethod
    def from_patches(cls, patches: Patches) -> "PatchNorms":
        center = patches.mean(0)
        return cls(center, float((patches - center).norm(dim=-1).median()))

    def standardize_patches(self, patches: Patches) -> Patches:
        return (patches - self.center) / self.median

    def compute_inlier_mask(self, patches: Patches) -> Bool[Tensor, " patch"]:
        mask: Tensor = self.standardize_patches(patches).norm(dim=-1) < OUTLIER_THRESHOLD
        return mask
