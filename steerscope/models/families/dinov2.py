"""DINOv2."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from steerscope.models.families.encoder import ClsEncoder
from steerscope.models.patch_grid import PatchGrid
from steerscope.models.vision_tower import Activations


class Dinov2(ClsEncoder):
    model_class = "Dinov2Model"

    @staticmethod
    def get_blocks(model: Any) -> Sequence[nn.Module]:
        return model.encoder.layer

    @property
    def patch_grid(self) -> PatchGrid:
        """The processor crops to less than the config's `image_size`, and the model interpolates."""
        crop_size, patch_size = self.processor.crop_size, self.config.patch_size
        return PatchGrid(crop_size["height"] // patch_size, crop_size["width"] // patch_size, 1)

    def run_block_on_cls(self, block: Any, hidden: Activations) -> Activations:
        cls = hidden[:, :1] + block.layer_scale1(block.attention(block.norm1(hidden))[0][:, :1])
        return cls + block.layer_scale2(block.mlp(block.norm2(cls)))
