"""Fine-tunes and LoRA adapters with changed weights, saved by transformers and peft."""

import re

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

LANGUAGE_MODULES = r".*(language|text)_model.*\.(q|v)_proj"


@torch.no_grad()
def save_fine_tune(base, directory, pattern=LANGUAGE_MODULES, dtype=torch.float32, processor=True):
    """Add noise to the parameters whose names match `pattern`."""
    model = AutoModelForImageTextToText.from_pretrained(base)
    torch.manual_seed(1)
    weights = [weight for name, weight in model.named_parameters() if re.match(pattern, name)]
    assert weights
    for weight in weights:
        weight += 0.3 * torch.randn_like(weight)
    model.to(dtype).save_pretrained(directory)
    if processor:
        AutoProcessor.from_pretrained(base).save_pretrained(directory)
    return str(directory)


@torch.no_grad()
def save_lora(base, directory, target_modules=LANGUAGE_MODULES, std=0.3, **options):
    """Return peft's own model, in which the adapter is not merged."""
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(1)
    model = AutoModelForImageTextToText.from_pretrained(base, dtype=torch.float32)
    model = get_peft_model(model, LoraConfig(r=4, target_modules=target_modules, **options)).eval()
    for name, weight in model.named_parameters():
        if "lora_" in name and "magnitude" not in name:
            weight.normal_(std=std)
    model.save_pretrained(directory, save_embedding_layers=False)
    return model
