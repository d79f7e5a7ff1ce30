"""Edits in a user's own transformers model, as hooks that last for one `with` block."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import wraps
from threading import local
from typing import Any

import torch
from torch import Tensor, nn

from steerscope.errors import InputError
from steerscope.models.patch_grid import WHOLE_IMAGE, Box
from steerscope.models.tiles import TILING_MODEL_TYPES, parse_tile_bounds
from steerscope.steering.edits import Edit, NeuronEdit
from steerscope.steering.interventions import ActivationEditor

Transform = Callable[[Tensor], Tensor]


@contextmanager
def install_edit_hooks(
    model: Any,
    blocks: Sequence[nn.Module],
    layer: int,
    editor: ActivationEditor,
    edits: Sequence[Edit],
    tokenizer: Any,
) -> Iterator[None]:
    """Apply `edits` to each image or tile after `layer` of `blocks`, which are the tower of `model`."""
    has_region = any(isinstance(edit, NeuronEdit) and edit.region for edit in edits)
    tracker = _TileTracker(tokenizer) if has_region and _splits_images(model) else None
    token_count = editor.grid.prefix_token_count + editor.grid.patch_count

    def edit_batch(hidden: Tensor) -> Tensor:
        if hidden.shape[1] != token_count:
            raise InputError(f"The tower has {hidden.shape[1]} tokens, but the bundle is for {token_count}.")
        bounds = tracker.get_bounds(len(hidden)) if tracker else [WHOLE_IMAGE] * len(hidden)
        editors = (replace(editor, grid=replace(editor.grid, bounds=box)) for box in bounds)
        with torch.autocast(hidden.device.type, enabled=False):  # the SAE is fp32 in every interface
            tiles = hidden.to(editor.sae.autoencoder.decoder)
            edited = [each.apply_edits(tile, edits) for each, tile in zip(editors, tiles, strict=True)]
        return torch.stack(edited).to(hidden)

    with ExitStack() as stack:
        if tracker:
            stack.enter_context(tracker.watch_model(model))
        stack.enter_context(_hook_layer(blocks, layer, edit_batch))
        yield


def _splits_images(model: Any) -> bool:
    return model.config.model_type in TILING_MODEL_TYPES


def _hook_layer(blocks: Sequence[nn.Module], layer: int, transform: Transform) -> Any:
    """The hook goes first, so that `output_hidden_states` and the user's own hooks see the edit."""
    if layer:
        return blocks[layer - 1].register_forward_hook(lambda *call: transform(call[2]), prepend=True)
    return blocks[0].register_forward_pre_hook(lambda _, args: (transform(args[0]), *args[1:]), prepend=True)


class _TileTracker(local):
    """The tower gets a flat batch of tiles. Only the prompt's ids tell where each one lies."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._ids: Tensor | None = None

    def get_bounds(self, tile_count: int) -> list[Box]:
        prompts = [] if self._ids is None else self._tokenizer.batch_decode(self._ids)
        bounds = [box for prompt in prompts for box in parse_tile_bounds(prompt)]
        if tile_count > 1 and len(bounds) != tile_count:
            raise InputError(
                f"An edit's region cannot be mapped onto {tile_count} tiles, since input_ids describe "
                f"{len(bounds)}: pass the processor's output to `model(...)` or `model.generate(...)`."
            )
        return bounds or [WHOLE_IMAGE]

    @contextmanager
    def watch_model(self, model: Any) -> Iterator[None]:
        """`generate` runs the tower before its first `forward`, so a module hook would be too late."""
        own_attributes = {name: vars(model).get(name) for name in ("generate", "forward")}
        try:
            for name in own_attributes:
                setattr(model, name, self._record_ids(getattr(model, name)))
            yield
        finally:
            for name, value in own_attributes.items():
                setattr(model, name, value) if value else vars(model).pop(name, None)

    def _record_ids(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)  # `generate` validates its arguments against the signature of `forward`
        def call_method(*args: Any, **kwargs: Any) -> Any:
            self._ids = args[0] if args else kwargs.get("input_ids", kwargs.get("inputs"))
            try:
                return method(*args, **kwargs)
            finally:
                self._ids = None

        return call_method
