"""The checkpoints on which each family is compared with stock transformers."""

from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from transformers import AutoConfig, AutoProcessor, AutoTokenizer, SmolVLMImageProcessorPil
from transformers.models.smolvlm import processing_smolvlm

from scripts.support.random_checkpoints import TEXT_CONFIG, save_gemma3, save_llava, save_paligemma
from steerscope.models.checkpoint import Checkpoint

WINDOWED_TEXT_CONFIG = TEXT_CONFIG | {"sliding_window": 8}  # half of the image's tokens
TINY_MODELS = {
    "gemma": save_paligemma,
    "gemma2": partial(save_paligemma, text_model="gemma2"),
    "gemma2-window": partial(save_paligemma, text_model="gemma2", text=WINDOWED_TEXT_CONFIG),
    "gemma3-tiny": save_gemma3,
    "gemma3-window": partial(save_gemma3, text=WINDOWED_TEXT_CONFIG),
    "llava-tiny": save_llava,
    "llava-window": partial(
        save_llava, text_model="mistral", text=WINDOWED_TEXT_CONFIG, vision_feature_select_strategy="full"
    ),
}


def resolve_checkpoint(name, tmp_path_factory):
    """`name` is a key of TINY_MODELS, or the alias of a real model."""
    return Checkpoint.resolve(
        str(TINY_MODELS[name](tmp_path_factory.mktemp(name))) if name in TINY_MODELS else name
    )


def load_stock_processor(directory):
    if AutoConfig.from_pretrained(directory).model_type != "smolvlm":
        return AutoProcessor.from_pretrained(directory)
    # SmolVLM2's own processor, without the video half, which needs torchvision and num2words.
    processor_class = processing_smolvlm.SmolVLMProcessor
    settings, _ = processor_class.get_processor_dict(directory)
    with (
        patch.object(processing_smolvlm, "num2words", str),
        patch.object(processor_class, "check_argument_for_proper_class"),
    ):
        return processor_class(
            SmolVLMImageProcessorPil.from_pretrained(directory),
            AutoTokenizer.from_pretrained(directory),
            SimpleNamespace(num_frames=None, fps=None),
            settings["image_seq_len"],
            settings["chat_template"],
        )
