"""Gemma 3, without pan and scan."""

from collections.abc import Sequence
from typing import Any

from PIL import Image
from torch import Tensor

from steerscope.models.families.siglip_gemma import SiglipGemma
from steerscope.models.vision_tower import Pixels
from steerscope.models.vlm import tokenize_chat


class Gemma3(SiglipGemma):
    default_prompt = "Describe this image in one short sentence."
    answer_separator = ""  # the template ends in a newline
    end_of_turn_token = "<end_of_turn>"

    def preprocess_images(self, images: Sequence[Image.Image]) -> Pixels:
        batch = self.processor.image_processor(list(images), do_pan_and_scan=False, return_tensors="pt")
        return batch["pixel_values"]

    @staticmethod
    def tokenize_prompt(processor: Any, prompt: str) -> list[int]:
        return tokenize_chat(processor, prompt, do_pan_and_scan=False)

    def get_bidirectional_span(self, prompt_ids: Sequence[int]) -> slice:
        start = prompt_ids.index(self.model.config.image_token_id)
        return slice(start, start + self.model.config.mm_tokens_per_image)

    def create_attention_inputs(self, ids: Tensor, prompt_length: int) -> dict[str, Tensor]:
        # Type 1 is bidirectional. Without the types, the image's tokens would attend causally.
        return {"token_type_ids": (ids == self.model.config.image_token_id).long()}
