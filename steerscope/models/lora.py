"""Merging a peft LoRA adapter into its base model, which then runs like any other checkpoint."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from torch import nn

from steerscope.errors import InputError, format_cause

WEIGHTS_FILE = "adapter_model.safetensors"
MAX_CAUSE_LENGTH = 400  # peft lists every key that does not fit


def merge_adapter(model: Any, directory: Path) -> Any:
    """`model` with the weights of the adapter in `directory` added to its own."""
    from peft import PeftModel  # the import takes seconds

    if not (directory / WEIGHTS_FILE).is_file():  # peft would read a pickle, or look for it on the Hub
        raise InputError(f"The adapter in '{directory}' has no {WEIGHTS_FILE}.")
    embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
    is_tied = head is not None and head.weight is embedding.weight
    if is_tied:  # or a delta to one of the two would be merged into both
        head.weight = nn.Parameter(head.weight.detach().clone())
    try:
        # By default, peft only warns of an adapter whose keys match no module, and the model is unchanged.
        adapted = PeftModel.from_pretrained(
            model, directory, torch_device="cpu", strict_adapter_check="error"
        )
        merged = adapted.merge_and_unload(safe_merge=True)
    except (RuntimeError, ValueError, SafetensorError) as error:
        cause = format_cause(error)[:MAX_CAUSE_LENGTH]
        raise InputError(
            f"The adapter in '{directory}' cannot be merged into its base model: {cause}."
        ) from error
    embedding, head = merged.get_input_embeddings(), merged.get_output_embeddings()
    if is_tied and head.weight.equal(embedding.weight):
        head.weight = embedding.weight  # frees the copy
    return merged
