"""LLaVA 1.5: a CLIP tower, which the projector reads at `vision_feature_layer`."""

from collections.abc import Sequence
from typing import Any

from PIL import Image
from torch import nn

from steerscope.errors import InputError
from steerscope.models.vision_tower import Activations, Pixels, Pooled
from steerscope.models.vlm import VLM, ImageTokens, tokenize_chat


class Llava(VLM):
    default_prompt = "Describe this image in one short sentence."
    answer_separator = " "  # the template ends in "ASSISTANT:"
    prefix_token_count = 1

    @staticmethod
    def check_config(config: Any) -> None:
        if (tower_type := config.vision_config.model_type) != "clip_vision_model":
            raise InputError(f"A 'llava' model must have a CLIP tower, got '{tower_type}'.")
        if not isinstance(config.vision_feature_layer, int):
            raise InputError(f"vision_feature_layer must be one layer, got {config.vision_feature_layer}.")

    @staticmethod
    def get_blocks(model: Any) -> Sequence[nn.Module]:
        """The blocks up to `vision_feature_layer`. No later one affects the language model."""
        blocks = list(model.model.vision_tower.encoder.layers)
        return blocks[: model.config.vision_feature_layer % (len(blocks) + 1)]

    def preprocess_images(self, images: Sequence[Image.Image]) -> Pixels:
        """Stretched to a square. After the processor's centre crop, the grid would not cover the image."""
        size = {"height": self.image_size, "width": self.image_size}
        batch = self.processor.image_processor(
            list(images), size=size, do_center_crop=False, do_pad=False, return_tensors="pt"
        )
        return batch["pixel_values"]

    def embed_pixels(self, pixels: Pixels) -> Activations:
        tower = self.model.model.vision_tower
        return tower.pre_layrnorm(tower.embeddings(pixels))

    def pool_tokens(self, hidden: Activations) -> Pooled:
        """The mean of the patches. LLaVA 1.5 drops the CLS token before its projector."""
        return hidden[:, 1:].float().mean(1).cpu()

    def project_tokens(self, hidden: Activations) -> ImageTokens:
        drops_cls = self.model.config.vision_feature_select_strategy == "default"
        return self.model.model.multi_modal_projector(hidden[:, 1:] if drops_cls else hidden)

    def format_image_tokens(self, tokens: ImageTokens) -> Any:
        return list(tokens)

    @staticmethod
    def tokenize_prompt(processor: Any, prompt: str) -> list[int]:
        return tokenize_chat(processor, prompt)

    def encode_text(self, text: str) -> list[int]:
        # SentencePiece adds a space to the start of its input, but an answer continues the prompt.
        return super().encode_text("\n" + text)[len(super().encode_text("\n")) :]
