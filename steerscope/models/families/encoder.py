"""The base classes of image encoders, which have no language model."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from PIL import Image
from torch import nn

from steerscope.models.vision_tower import Activations, Pixels, Pooled, VisionTower


class Encoder(VisionTower):
    processor_class = "AutoImageProcessor"

    @staticmethod
    def get_blocks(model: Any) -> Sequence[nn.Module]:
        return model.encoder.layers

    def preprocess_images(self, images: Sequence[Image.Image]) -> Pixels:
        return self.processor(list(images), return_tensors="pt")["pixel_values"]

    def embed_pixels(self, pixels: Pixels) -> Activations:
        return self.model.embeddings(pixels)


class ClsEncoder(Encoder):
    prefix_token_count = 1

    def compute_pooled_output(self, hidden: Activations, start: int) -> Pooled:
        if start < self.depth:
            hidden = self.run_block_on_cls(self.blocks[-1], self.run_blocks(hidden, start, self.depth - 1))
        return self.pool_tokens(hidden)

    @abstractmethod
    def run_block_on_cls(self, block: Any, hidden: Activations) -> Activations:
        """The CLS token's output alone. The patches' MLP is most of a block's work, and is never read."""
