"""A bundle's edits in a model that the user loaded with transformers."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

import torch
import transformers

from steerscope.bundle.bundle import Bundle
from steerscope.errors import InputError
from steerscope.models.registry import FAMILIES
from steerscope.models.tower_comparison import compare_towers, load_reference_tower
from steerscope.models.vlm import VLM
from steerscope.steering.edits import Edit, NeuronEdit
from steerscope.steering.hooks import install_edit_hooks
from steerscope.steering.interventions import ActivationEditor
from steerscope.steering.regions import create_region_mask

_load_reference_tower = lru_cache(1)(load_reference_tower)  # a loop may enter the block for every batch


def edit_stock_model(bundle: Bundle, model: Any, edits: Sequence[Edit]) -> AbstractContextManager[None]:
    """The hooks are installed on entry. `model` and the regions are checked now."""
    model, checkpoint, layer = _unwrap_model(model), bundle.manifest.checkpoint, bundle.manifest.layer
    reference, blocks = _load_reference_tower(checkpoint), FAMILIES[model.config.model_type].get_blocks(model)
    if (difference := compare_towers(reference, model, blocks)) and difference.layer <= layer:
        raise InputError(
            f"model does not fit this bundle, which is for layer {layer} of {checkpoint.id}: "
            f"{difference.cause}. Open its own with Lab.load(model=...), and merge any adapter first."
        )
    for edit in edits:
        if isinstance(edit, NeuronEdit):
            create_region_mask(edit.region, reference.patch_grid)
    device = next(blocks[0].parameters()).device
    sae = bundle.sae.to(device) if device.type == "cuda" else bundle.sae
    editor = ActivationEditor(sae, bundle.attributes, reference.patch_grid)
    assert isinstance(reference, VLM)
    return install_edit_hooks(model, blocks, layer, editor, edits, reference.tokenizer)


def _unwrap_model(model: Any) -> Any:
    """The transformers model inside a wrapper such as peft's."""
    supported = [name for name, family in FAMILIES.items() if issubclass(family, VLM)]
    for module in model.modules() if isinstance(model, torch.nn.Module) else ():
        if (
            isinstance(module, transformers.PreTrainedModel)
            and module.can_generate()
            and module.config.model_type in supported
        ):
            return module
    raise InputError(
        f"model must come from AutoModelForImageTextToText and be one of {', '.join(supported)}, "
        f"got {type(model).__name__}."
    )
