"""From a checkpoint to its family's adapter, on a device."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import transformers
from safetensors import SafetensorError, safe_open

from steerscope.errors import InputError, format_cause
from steerscope.models.checkpoint import Checkpoint
from steerscope.models.config import AUTO_DEVICE, DeviceConfig
from steerscope.models.cpu.layers import install_cpu_kernels
from steerscope.models.cpu.llama_decoder import is_plain_llama
from steerscope.models.cuda import replace_modules
from steerscope.models.device import select_device, select_dtype
from steerscope.models.lora import merge_adapter
from steerscope.models.processor_files import assemble_processor_files
from steerscope.models.registry import FAMILIES
from steerscope.models.vision_tower import VisionTower
from steerscope.models.vlm import VLM

NO_REMOTE_CODE: dict[str, Any] = {"trust_remote_code": False}  # if unset, transformers offers to run it


def get_family(checkpoint: Checkpoint, needs_language_model: bool = False) -> type[VisionTower]:
    """The adapter of `checkpoint`. It downloads the config alone."""
    model_type = checkpoint.read_model_type()
    supported = [
        name for name, family in FAMILIES.items() if issubclass(family, VLM) or not needs_language_model
    ]
    if model_type not in supported:
        hint = " An encoder works in `kstar` and `sweep`." if model_type in FAMILIES else ""
        raise InputError(
            f"{checkpoint.id} is a '{model_type}' model, not one of {', '.join(supported)}.{hint}"
        )
    return FAMILIES[model_type]


def load_vlm(checkpoint: Checkpoint, config: DeviceConfig = AUTO_DEVICE, attention: str | None = None) -> VLM:
    """`load_tower`, for a checkpoint that must have a language model."""
    get_family(checkpoint, needs_language_model=True)
    model = load_tower(checkpoint, config, attention)
    assert isinstance(model, VLM)
    return model


def load_tower(
    checkpoint: Checkpoint, config: DeviceConfig = AUTO_DEVICE, attention: str | None = None
) -> VisionTower:
    """Load an encoder or a vision-language model. `attention` is transformers' `attn_implementation`."""
    family, device = get_family(checkpoint), select_device(config.device)
    may_not_fit = device.type == "cuda" and issubclass(family, VLM)
    dtype = select_dtype(
        config.dtype, device, _count_parameters(family, load_config(checkpoint)) if may_not_fit else 0
    )
    is_mapped = device.type == "cpu" and dtype == torch.float32 and _is_bf16_llama(checkpoint)
    model, processor = load_stock_model(checkpoint, torch.bfloat16 if is_mapped else dtype, attention)
    if device.type == "cuda":
        replace_modules(model)
    # Frozen before the move, since ZeroGPU does not pass a later change on to its worker.
    model = model.requires_grad_(False).to(device)
    return family(install_cpu_kernels(model) if dtype == torch.float32 else model, processor)


def load_config(checkpoint: Checkpoint) -> Any:
    """Its transformers config, which its family must support."""
    with _translate_errors(checkpoint):
        config = transformers.AutoConfig.from_pretrained(
            checkpoint.download_config().parent, **NO_REMOTE_CODE
        )
    get_family(checkpoint).check_config(config)
    return config


def load_stock_model(
    checkpoint: Checkpoint, dtype: torch.dtype | str, attention: str | None = None
) -> tuple[Any, Any]:
    """The transformers model, on the CPU and with any LoRA adapter merged into it, and its processor."""
    family, whole_model = get_family(checkpoint), checkpoint.adapter_base or checkpoint
    # An encoder's checkpoint may have a text half, whose weights are skipped on purpose.
    with _translate_errors(checkpoint), nullcontext() if issubclass(family, VLM) else suppress_warnings():
        processor = _load_processor(checkpoint, family)
        model, report = getattr(transformers, family.model_class).from_pretrained(
            whole_model.download_files(),
            dtype=dtype,
            attn_implementation=attention,
            output_loading_info=True,
            use_safetensors=True,
            use_kernels=False,  # kernels from the Hub would bypass our own
            **NO_REMOTE_CODE,
        )
    # transformers fills a missing weight at random and only warns.
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{whole_model.id} lacks {len(missing)} of the model's weights, such as {missing[0]}."
        )
    if checkpoint.adapter_base:
        model = merge_adapter(model, checkpoint.download_files())
    return model, processor


def _load_processor(checkpoint: Checkpoint, family: type[VisionTower]) -> Any:
    processor_class = getattr(transformers, family.processor_class)
    if not issubclass(family, VLM):
        directory = (checkpoint.adapter_base or checkpoint).download_files()
        return processor_class.from_pretrained(directory, **NO_REMOTE_CODE)
    with assemble_processor_files(checkpoint) as directory:
        processor = processor_class.from_pretrained(directory, **NO_REMOTE_CODE)
    # This also raises without a chat template. A base model's tokenizer may not be the fine-tune's.
    if (image_token_id := load_config(checkpoint).image_token_id) not in family.tokenize_prompt(
        processor, "a"
    ):
        raise InputError(
            f"The tokenizer of {checkpoint.id} does not give its image_token_id, {image_token_id}."
        )
    return processor


def _is_bf16_llama(checkpoint: Checkpoint) -> bool:
    """Such weights stay mapped from their file, and the CPU kernels widen them as they compute.

    Other language models have constants that loading in bf16 would round.
    """
    if checkpoint.adapter_base or not is_plain_llama(load_config(checkpoint)):
        return False
    dtypes = set()
    for path in checkpoint.download_files().glob("*.safetensors"):
        with _translate_errors(checkpoint), safe_open(path, "pt") as file:
            dtypes |= {file.get_slice(name).get_dtype() for name in file.offset_keys()}
    return dtypes == {"BF16"}


def _count_parameters(family: type[VisionTower], config: Any) -> int:
    with torch.device("meta"):
        return getattr(transformers, family.model_class).from_config(config).num_parameters()


@contextmanager
def _translate_errors(checkpoint: Checkpoint) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"{checkpoint.id} needs its weights, tokenizer and processor files: {format_cause(error)}."
        ) from error


@contextmanager
def suppress_warnings() -> Iterator[None]:
    level = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(level)
