"""How much of a model's image tower a fine-tune left unchanged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from steerscope.models.checkpoint import Checkpoint
from steerscope.models.loading import get_family, load_config, load_stock_model
from steerscope.models.vision_tower import VisionTower

TOWER_CONFIG_FIELDS = (
    "hidden_size",
    "image_size",
    "patch_size",
    "num_attention_heads",
    "hidden_act",
    "layer_norm_eps",
)
TEST_IMAGE_SHAPES = ((37, 91, 3), (1100, 700, 3))  # one is enlarged, and one is reduced
STORAGE_DTYPES = (torch.float32, torch.bfloat16, torch.float16)


@dataclass(frozen=True)
class TowerDifference:
    layer: int  # the first whose activations differ
    cause: str


def find_tower_difference(base: Checkpoint, fine_tune: Checkpoint) -> TowerDifference | None:
    """None if the two give the same activations at every layer. It loads both models, on the CPU."""
    if get_family(base) is not get_family(fine_tune):
        return TowerDifference(0, "it has another architecture")
    if difference := _compare_configs(load_config(base), load_config(fine_tune)):
        return difference
    expected, actual = load_reference_tower(base), load_reference_tower(fine_tune)
    generator = np.random.default_rng(0)
    for shape in TEST_IMAGE_SHAPES:
        images = [Image.fromarray(generator.integers(256, size=shape, dtype=np.uint8))]
        if not torch.equal(expected.preprocess_images(images), actual.preprocess_images(images)):
            return TowerDifference(0, "its image preprocessing differs")
    return compare_towers(expected, actual.model, actual.blocks)


def load_reference_tower(checkpoint: Checkpoint) -> VisionTower:
    """In its stored dtype, so that its weights are mapped from the file and not copied."""
    return get_family(checkpoint)(*load_stock_model(checkpoint, "auto"))


def compare_towers(reference: VisionTower, model: Any, blocks: Sequence[nn.Module]) -> TowerDifference | None:
    """The first difference from `reference` of the transformers `model`, whose tower has `blocks`."""
    if difference := _compare_configs(reference.model.config, model.config):
        return difference
    expected, actual = _list_stages(reference.model, reference.blocks), _list_stages(model, blocks)
    for layer, (before, after) in enumerate(zip(expected, actual, strict=False)):
        for name in sorted(before | after):
            if not (name in before and name in after and _is_stored_copy(after[name], before[name])):
                return TowerDifference(layer, f"its tower's weight {name} differs")
    if len(actual) != len(expected):
        return TowerDifference(min(len(actual), len(expected)), "its tower has another depth")
    return None


def _compare_configs(reference: Any, config: Any) -> TowerDifference | None:
    for name in TOWER_CONFIG_FIELDS:
        expected, actual = getattr(reference.vision_config, name), getattr(config.vision_config, name)
        if actual != expected:
            return TowerDifference(0, f"its tower's {name} is {actual}, not {expected}")
    return None


def _list_stages(model: Any, blocks: Sequence[nn.Module]) -> list[dict[str, Tensor]]:
    """At index L, the weights that compute layer L from the one before."""
    tower = model.get_encoder("image")
    names = {module: name for name, module in tower.named_modules()}

    def get_weights(*modules: nn.Module) -> dict[str, Tensor]:
        return {name: weight for it in modules for name, weight in it.named_parameters(names[it])}

    stem = [module for name, module in tower.named_children() if name in ("embeddings", "pre_layrnorm")]
    return [get_weights(*stem), *map(get_weights, blocks)]


def _is_stored_copy(copy: Tensor, original: Tensor) -> bool:
    """Training in bf16 rounds frozen weights too. That is what `dtype` does, and a bundle allows it."""
    return any(torch.equal(copy.cpu().float(), original.to(dtype).float()) for dtype in STORAGE_DTYPES)
