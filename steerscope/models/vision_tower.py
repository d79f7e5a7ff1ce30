"""The adapter of an image tower: what a family must define for its blocks to run in any range."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from jaxtyping import Float
from PIL import Image
from torch import Tensor, nn

from steerscope.errors import InputError
from steerscope.models.patch_grid import PatchGrid

Activations = Float[Tensor, "image token width"]
Pixels = Float[Tensor, "image channel row column"]
Pooled = Float[Tensor, "image width"]


class VisionTower(ABC):
    model_class: ClassVar[str]  # the transformers classes that load a checkpoint
    processor_class: ClassVar[str]
    prefix_token_count: ClassVar[int] = 0

    def __init__(self, model: Any, processor: Any) -> None:
        self.model = model.eval().requires_grad_(False)
        self.processor = processor
        self.device: torch.device = model.device
        self.dtype: torch.dtype = model.dtype
        self.config = getattr(model.config, "vision_config", model.config)
        self.depth = len(self.blocks)
        self.width: int = self.config.hidden_size
        self.image_size: int = self.config.image_size

    @staticmethod  # noqa: B027
    def check_config(config: Any) -> None:
        """Raise `InputError` if the adapter cannot run this variant of its architecture."""

    @property
    def patch_grid(self) -> PatchGrid:
        side = self.image_size // self.config.patch_size
        return PatchGrid(side, side, self.prefix_token_count)

    @property
    def blocks(self) -> Sequence[nn.Module]:
        return self.get_blocks(self.model)

    @staticmethod
    @abstractmethod
    def get_blocks(model: Any) -> Sequence[nn.Module]:
        """The tower's blocks in `model`, a stock transformers model of this family."""

    @abstractmethod
    def preprocess_images(self, images: Sequence[Image.Image]) -> Pixels:
        """Resize and normalize on the CPU. Threads may call it concurrently."""

    @abstractmethod
    def embed_pixels(self, pixels: Pixels) -> Activations:
        """The input of the first block."""

    def run_blocks(self, hidden: Activations, start: int, stop: int) -> Activations:
        """From the residual stream after `start` blocks to that after `stop`."""
        # A patch embedding is transposed in memory, and every residual sum would keep that layout.
        hidden = hidden.to(self.device, self.dtype).contiguous()
        for block in self.blocks[start:stop]:
            hidden = block(hidden, None)
        return hidden

    def pool_tokens(self, hidden: Activations) -> Pooled:
        """The CLS token if there is one, else the mean; on the CPU."""
        return (hidden[:, 0].float() if self.prefix_token_count else hidden.float().mean(1)).cpu()

    def compute_pooled_output(self, hidden: Activations, start: int) -> Pooled:
        """Run the blocks from `start`, and pool the last layer."""
        return self.pool_tokens(self.run_blocks(hidden, start, self.depth))

    def check_layer(self, layer: int) -> None:
        if not 0 <= layer <= self.depth:
            raise InputError(f"layer must be from 0 to {self.depth}, the tower's depth, got {layer}.")
