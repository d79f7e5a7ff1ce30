"""PaliGemma 1 and 2."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from steerscope.models.families.siglip_gemma import SiglipGemma
from steerscope.models.vision_tower import Pixels


class PaliGemma(SiglipGemma):
    default_prompt = "caption en"
    question_prefix = "answer en "
    answer_separator = ""  # the prompt ends in a newline

    def preprocess_images(self, images: Sequence[Image.Image]) -> Pixels:
        return self.processor.image_processor(list(images), return_tensors="pt")["pixel_values"]

    @staticmethod
    def tokenize_prompt(processor: Any, prompt: str) -> list[int]:
        batch = processor(text=f"<image>{prompt}", images=[Image.new("RGB", (8, 8))])
        return list(map(int, batch["input_ids"][0]))

    def get_bidirectional_span(self, prompt_ids: Sequence[int]) -> slice:
        return slice(0, len(prompt_ids))

    def create_attention_inputs(self, ids: Tensor, prompt_length: int) -> dict[str, Tensor]:
        # Type 0 is bidirectional. Without type 1, a scored word would attend to the words after it.
        is_answer = torch.arange(ids.shape[1], device=ids.device) >= prompt_length
        return {"token_type_ids": is_answer.long().expand_as(ids)}
