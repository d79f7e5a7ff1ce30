"""SmolVLM and Idefics3, on one tile."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import nn

from steerscope.models.vision_tower import Activations, Pixels
from steerscope.models.vlm import VLM, ImageTokens, tokenize_chat


class Idefics3(VLM):
    default_prompt = "Caption this image."
    answer_separator = " "  # the template ends in "Assistant:"
    end_of_turn_token = "<end_of_utterance>"

    @staticmethod
    def get_blocks(model: Any) -> Sequence[nn.Module]:
        return model.model.vision_model.encoder.layers

    def preprocess_images(self, images: Sequence[Image.Image]) -> Pixels:
        batch = self.processor.image_processor(
            [[image] for image in images], do_image_splitting=False, return_tensors="pt"
        )
        return batch["pixel_values"][:, 0]

    def embed_pixels(self, pixels: Pixels) -> Activations:
        grid = self.patch_grid
        patch_mask = torch.ones(len(pixels), grid.rows, grid.columns, dtype=torch.bool, device=self.device)
        return self.model.model.vision_model.embeddings(pixels, patch_mask)

    def project_tokens(self, hidden: Activations) -> ImageTokens:
        return self.model.model.connector(self.model.model.vision_model.post_layernorm(hidden))

    @staticmethod
    def tokenize_prompt(processor: Any, prompt: str) -> list[int]:
        return tokenize_chat(processor, prompt, do_image_splitting=False, do_resize=False)
