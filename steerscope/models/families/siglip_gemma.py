"""The tower and projector layout that PaliGemma and Gemma 3 share."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from steerscope.models.vision_tower import Activations, Pixels
from steerscope.models.vlm import VLM, ImageTokens


class SiglipGemma(VLM):
    @staticmethod
    def get_blocks(model: Any) -> Sequence[nn.Module]:
        return model.model.vision_tower.encoder.layers

    def embed_pixels(self, pixels: Pixels) -> Activations:
        return self.model.model.vision_tower.embeddings(pixels)

    def project_tokens(self, hidden: Activations) -> ImageTokens:
        return self.model.model.multi_modal_projector(self.model.model.vision_tower.post_layernorm(hidden))
