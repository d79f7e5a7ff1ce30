"""Random-weight checkpoints of the real architectures: small enough for a test, or at full size."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import (
    AutoModel,
    AutoModelForImageTextToText,
    CLIPConfig,
    CLIPImageProcessorPil,
    Gemma3Config,
    Gemma3ImageProcessorPil,
    Gemma3Processor,
    LlavaConfig,
    LlavaProcessor,
    PaliGemmaConfig,
    PaliGemmaProcessor,
    PreTrainedTokenizerFast,
    SiglipConfig,
    SiglipImageProcessorPil,
)

WORDS = "caption en answer what is it the a object small large Small Large Very very cat dog on grass"
SPECIAL_TOKENS = {"pad_token": "<pad>", "eos_token": "<eos>", "bos_token": "<bos>", "unk_token": "<unk>"}
GEMMA3_TEMPLATE = (
    "<bos><start_of_turn>user\n<start_of_image>{{ messages[0].content[1].text }}<end_of_turn>\n"
    "<start_of_turn>model\n"
    "{{ '' }}"  # Jinja drops a final newline
)
LLAVA_TEMPLATE = "USER: <image>\n{{ messages[0].content[1].text }} ASSISTANT:"
VISION_CONFIG = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "image_size": 56,
    "patch_size": 14,
}
TEXT_CONFIG = {
    "hidden_size": 48,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 24,
    "tie_word_embeddings": False,  # tied random weights only repeat the last token
    "initializer_range": 0.3,  # large enough for a wrong attention mask to change the logits
}
FULL_VISION_CONFIG = {
    "hidden_size": 1152,
    "intermediate_size": 4304,
    "num_hidden_layers": 27,
    "num_attention_heads": 16,
    "image_size": 224,
    "patch_size": 14,
}
FULL_TEXT_CONFIG = {
    "hidden_size": 2048,
    "intermediate_size": 16384,
    "num_hidden_layers": 18,
    "num_attention_heads": 8,
    "num_key_value_heads": 1,
    "head_dim": 256,
    "vocab_size": 257216,
    "tie_word_embeddings": True,
}


def create_tokenizer(words: Sequence[str], is_sentencepiece: bool = False, **options: Any) -> Any:
    """With `is_sentencepiece`, a word's token includes its space and every input gains one, as in Llama 2."""
    tokens = [
        *SPECIAL_TOKENS.values(),
        "\n",
        *(["▁", *(f"▁{word}" for word in words)] if is_sentencepiece else words),
    ]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    backend = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(r"\n|▁[^\s▁]*|[^\s▁]+"), "removed", invert=True)
    if is_sentencepiece:
        backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        backend.decoder = decoders.Metaspace()
    return PreTrainedTokenizerFast(tokenizer_object=backend, **SPECIAL_TOKENS, **options)


def create_processor(image_size: int, patch_size: int) -> PaliGemmaProcessor:
    tokenizer = create_tokenizer(WORDS.split())
    image_processor: Any = SiglipImageProcessorPil(size={"height": image_size, "width": image_size})
    image_processor.image_seq_length = (image_size // patch_size) ** 2
    return PaliGemmaProcessor(image_processor, tokenizer)


def save_paligemma(
    directory: Path,
    text_model: str = "gemma",
    vision: Mapping[str, Any] = VISION_CONFIG,
    text: Mapping[str, Any] = TEXT_CONFIG,
    seed: int = 0,
) -> Path:
    """`vision` and `text` are the fields of the two configs, and `text_model` is a `model_type`."""
    processor = create_processor(vision["image_size"], vision["patch_size"])
    text = {"model_type": text_model, "vocab_size": len(processor.tokenizer), **text}
    config = PaliGemmaConfig(
        vision_config={**vision, "vision_use_head": False},
        text_config=text,
        image_token_index=processor.image_token_id,
        vocab_size=text["vocab_size"],
        projection_dim=text["hidden_size"],
        tie_word_embeddings=text["tie_word_embeddings"],
    )
    return _save_vlm(directory, config, processor, seed)


def save_gemma3(directory: Path, text: Mapping[str, Any] = TEXT_CONFIG) -> Path:
    """Its 8 x 8 patches are pooled to 16 tokens, and it has a sliding-window layer and a full one."""
    tokenizer = create_tokenizer(
        [*WORDS.split(), "user", "model"],
        add_bos_token=True,
        extra_special_tokens={
            "boi_token": "<start_of_image>",
            "eoi_token": "<end_of_image>",
            "image_token": "<image_soft_token>",
        },
    )
    tokenizer.add_tokens(["<start_of_turn>", "<end_of_turn>"], special_tokens=True)
    image_processor = Gemma3ImageProcessorPil(size={"height": 112, "width": 112})
    config = Gemma3Config(
        vision_config={**VISION_CONFIG, "image_size": 112, "vision_use_head": False},
        text_config={
            "vocab_size": len(tokenizer),
            "layer_types": ["sliding_attention", "full_attention"],
            **text,
        },
        mm_tokens_per_image=16,
        initializer_range=text["initializer_range"],
        image_token_index=tokenizer.image_token_id,
        tie_word_embeddings=text["tie_word_embeddings"],
    )
    return _save_vlm(directory, config, Gemma3Processor(image_processor, tokenizer, GEMMA3_TEMPLATE, 16))


def save_llava(
    directory: Path, text_model: str = "llama", text: Mapping[str, Any] = TEXT_CONFIG, **options: Any
) -> Path:
    """`options` are fields of `LlavaConfig`. Its processor centre-crops, like the published one."""
    tokenizer = create_tokenizer(
        [*WORDS.split(), "USER:", "ASSISTANT:"],
        is_sentencepiece=True,
        add_bos_token=True,
        extra_special_tokens={"image_token": "<image>"},
    )
    defaults = {
        "vision_config": {"model_type": "clip_vision_model", **VISION_CONFIG},
        "text_config": {"model_type": text_model, "vocab_size": len(tokenizer), "eos_token_id": 1, **text},
        "image_token_index": tokenizer.image_token_id,
    }
    config, image_size = LlavaConfig(**defaults | options), VISION_CONFIG["image_size"]
    processor = LlavaProcessor(
        CLIPImageProcessorPil(size={"shortest_edge": image_size}, crop_size=image_size),
        tokenizer,
        VISION_CONFIG["patch_size"],
        config.vision_feature_select_strategy,
        LLAVA_TEMPLATE,
        num_additional_image_tokens=1,
    )
    return _save_vlm(directory, config, processor)


def _save_vlm(directory: Path, config: Any, processor: Any, seed: int = 0) -> Path:
    torch.manual_seed(seed)
    model = AutoModelForImageTextToText.from_config(config)
    # As in a trained tower, most patches then have similar norms.
    torch.nn.init.normal_(model.model.vision_tower.embeddings.position_embedding.weight)
    if config.model_type != "paligemma":  # their projectors start at or near zero, which would hide the image
        for weight in model.model.multi_modal_projector.parameters():
            torch.nn.init.normal_(weight, std=0.3)
    model.save_pretrained(directory)
    processor.save_pretrained(directory)
    return directory


def save_encoder(directory: Path, family: str) -> Path:
    """A "clip" or "siglip" `family` model with both towers, like the published checkpoints."""
    image_size = VISION_CONFIG["image_size"]
    text = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config_class, processor = {
        "clip": (CLIPConfig, CLIPImageProcessorPil(size={"shortest_edge": image_size}, crop_size=image_size)),
        "siglip": (SiglipConfig, SiglipImageProcessorPil(size={"height": image_size, "width": image_size})),
    }[family]
    torch.manual_seed(0)
    AutoModel.from_config(config_class(text_config=text, vision_config=VISION_CONFIG)).save_pretrained(
        directory
    )
    processor.save_pretrained(directory)
    return directory
