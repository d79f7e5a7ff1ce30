"""A rank sweep against a hooked full forward pass for each rank: `python -m benchmarks.sweep [MODEL]`."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from benchmarks.speed.timing import time_call
from steerscope.models.checkpoint import Checkpoint
from steerscope.steering.attributes import synthetic
from steerscope.steering.attributes.dataset import ImageSource
from steerscope.steering.evaluation.baselines import create_random_basis
from steerscope.steering.interventions import SubspaceIntervention
from steerscope.steering.output_store import OutputStore
from steerscope.study.inputs import open_output_store

LAYER, RANKS, IMAGE_COUNT = 11, range(5, 105, 5), 8

Interventions = Sequence[SubspaceIntervention]


def run_sweep(store: OutputStore, images: Sequence[ImageSource], edits: Interventions) -> np.ndarray:
    """With an empty cache."""
    with TemporaryDirectory() as directory:
        store = replace(store, cache=replace(store.cache, root=Path(directory)))
        return store.get_edited_outputs(images, LAYER, lambda _: edits, (), "Sweeping").pooled


@torch.no_grad()
def run_hooks(
    model: Any, store: OutputStore, images: Sequence[ImageSource], edits: Interventions
) -> np.ndarray:
    """The images are prepared once, and run as one batch."""
    pixels = store.tower.preprocess_images(list(map(store.load_image, images)))
    blocks = getattr(model.encoder, "layer", None) or model.encoder.layers
    pooled = []
    for edit in edits:
        with (
            blocks[LAYER - 1].register_forward_hook(lambda _, __, hidden, edit=edit: edit.apply_to(hidden)),
            blocks[-1].register_forward_hook(
                lambda _, __, hidden: pooled.append(store.tower.pool_tokens(hidden))
            ),
        ):
            model(pixel_values=pixels)
    return torch.stack(pooled).numpy()


def main(name: str = "dinov2") -> None:
    checkpoint = Checkpoint.resolve(name)
    store = open_output_store(checkpoint)
    stock_model = type(store.tower.model).from_pretrained(checkpoint.download_files()).eval()
    images, width = synthetic.create_test_dataset("size").images[:IMAGE_COUNT], store.tower.width
    basis = create_random_basis(max(RANKS), width, seed=0)
    edits = [SubspaceIntervention(basis[:rank], np.ones(width)) for rank in RANKS]
    methods: dict[str, Callable[..., np.ndarray]] = {
        "sweep": partial(run_sweep, store),
        "hooks, stock transformers": partial(run_hooks, stock_model, store),
        "hooks, with Steerscope's kernels": partial(run_hooks, store.tower.model, store),
    }
    timings = {}
    for method, run_method in methods.items():
        run_method(images[:1], edits[:2])  # compiles kernels
        timings[method] = time_call(run_method, images, edits)
    print(f"{checkpoint.id}, layer {LAYER}, {len(edits)} ranks, {len(images)} images")
    for method, timing in timings.items():
        ratio = timing.seconds / timings["sweep"].seconds
        error = np.linalg.norm(timing.result - timings["sweep"].result) / np.linalg.norm(timing.result)
        print(f"{method}: {timing.seconds:.1f} s, {ratio:.1f}x, differs by {error:.0e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
