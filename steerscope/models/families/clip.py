"""CLIP's image encoder."""

from typing import Any

from steerscope.models.families.encoder import ClsEncoder
from steerscope.models.vision_tower import Activations, Pixels


class Clip(ClsEncoder):
    model_class = "CLIPVisionModel"

    def embed_pixels(self, pixels: Pixels) -> Activations:
        return self.model.pre_layrnorm(super().embed_pixels(pixels))

    def run_block_on_cls(self, block: Any, hidden: Activations) -> Activations:
        cls = hidden[:, :1] + block.self_attn(block.layer_norm1(hidden))[0][:, :1]
        return cls + block.mlp(block.layer_norm2(cls))
