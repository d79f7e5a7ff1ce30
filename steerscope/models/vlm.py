"""The adapter of a vision-language model: a tower, its projector, and the layout of a prompt."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, ClassVar

import torch
from jaxtyping import Float
from PIL import Image
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutputWithPooling

from steerscope.errors import InputError
from steerscope.models.kv_cache import DecoderPool
from steerscope.models.vision_tower import Activations, VisionTower

ImageTokens = Float[Tensor, "image token text_width"]

MAX_BATCH_ELEMENTS = 2**21  # of the image tokens in one pass, which bounds the language model's memory


class VLM(VisionTower):
    model_class, processor_class = "AutoModelForImageTextToText", "AutoProcessor"

    default_prompt: ClassVar[str]
    question_prefix: ClassVar[str] = ""  # turns a plain question into a prompt
    answer_separator: ClassVar[str]  # between the prompt and the answer's first word
    end_of_turn_token: ClassVar[str | None] = None  # with which the chat template ends an answer

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model, processor)
        self.tokenizer = processor.tokenizer
        self.stop_token_ids = self._get_stop_token_ids()
        # Not a bound method, whose reference cycle would keep the weights after the model is dropped.
        self.get_prompt_ids = lru_cache(partial(self.tokenize_prompt, processor))
        self.decoder_pool = DecoderPool(model)
        # Logits in bf16 are an eighth apart, which is too coarse even for selecting labels.
        model.lm_head.forward = torch.autocast(self.device.type, enabled=False)(model.lm_head.forward)

    @abstractmethod
    def project_tokens(self, hidden: Activations) -> ImageTokens:
        """From the tower's last layer to the language model's input."""

    @staticmethod
    @abstractmethod
    def tokenize_prompt(processor: Any, prompt: str) -> list[int]:
        """The ids of the image's placeholders and of `prompt`, in the family's template."""

    def get_bidirectional_span(self, prompt_ids: Sequence[int]) -> slice:
        """The positions in `prompt_ids` that all attend to one another. The others attend causally."""
        return slice(0, 0)

    def format_image_tokens(self, tokens: ImageTokens) -> Any:
        """`tokens` in the type that the model's `get_image_features` returns."""
        return tokens

    def create_attention_inputs(self, ids: Tensor, prompt_length: int) -> dict[str, Tensor]:
        """What the family needs, beyond `ids`, to mask its first pass."""
        return {}

    def run_language_model(self, tokens: ImageTokens, **inputs: Any) -> Any:
        """One forward pass, with `tokens` at the image's placeholders."""
        features = self.format_image_tokens(tokens.to(self.device, self.dtype))
        return self.model(
            mm_encoder_outputs={"image": BaseModelOutputWithPooling(pooler_output=features)}, **inputs
        )

    def run_prompt(
        self, tokens: ImageTokens, prompt: str, answers: Sequence[Sequence[int]], **options: Any
    ) -> Any:
        """One pass over each image, `prompt` and that image's answer, padded on the right."""
        self.check_text(prompt)
        return self.run_prompt_ids(tokens, self.get_prompt_ids(prompt), answers, **options)

    def run_prompt_ids(
        self, tokens: ImageTokens, prompt_ids: Sequence[int], answers: Sequence[Sequence[int]], **options: Any
    ) -> Any:
        """`run_prompt`, for a tokenized prompt."""
        length, pad_id = max(map(len, answers)), self.tokenizer.pad_token_id or 0  # no answer attends to it
        rows = [[*prompt_ids, *ids] + [pad_id] * (length - len(ids)) for ids in answers]
        ids = torch.tensor(rows, device=self.device)
        attention_inputs = self.create_attention_inputs(ids, len(prompt_ids))
        return self.run_language_model(tokens, input_ids=ids, **attention_inputs, **options)

    def encode_text(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def decode_text(self, ids: list[int]) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=True).strip()

    def check_text(self, text: str) -> None:
        for token in (self.processor.image_token, *self.tokenizer.all_special_tokens):
            if str(token) in text:
                raise InputError(f"Remove {token} from the prompt and the words: it is a reserved token.")

    def _get_stop_token_ids(self) -> list[int]:
        """Those of the generation config, or else the tokenizer's."""
        ids = self.model.generation_config.eos_token_id
        if ids is None or ids == []:
            ids = [self.tokenizer.eos_token_id, self.tokenizer.get_added_vocab().get(self.end_of_turn_token)]
        return [ids] if isinstance(ids, int) else [each for each in ids if each is not None]


def tokenize_chat(processor: Any, prompt: str, **image_options: Any) -> list[int]:
    """The ids of a user's turn with an image and `prompt`. On one tile, any image gives the same ids."""
    content = [{"type": "image", "image": Image.new("RGB", (8, 8))}, {"type": "text", "text": prompt}]
    # With `tokenize`, the processor adds a BOS token only if the template has none.
    (ids,) = processor.apply_chat_template(
        [{"role": "user", "content": content}],
        add_generation_prompt=True,
        tokenize=True,
        processor_kwargs=image_options,
    )
    return list(map(int, ids))


def compute_batch_size(tokens: ImageTokens) -> int:
    return max(1, MAX_BATCH_ELEMENTS // tokens[0].numel())
