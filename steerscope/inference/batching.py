"""Many images through the tower, in batches that bypass the cache."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from steerscope.errors import InputError
from steerscope.images import ImageLike, NamedImage, name_images
from steerscope.inference.cached_runner import CachedRunner
from steerscope.models.requests import GPU_BATCH_SIZE
from steerscope.sae.ranking import ImageActivations
from steerscope.steering.edits import Edit

if TYPE_CHECKING:  # these import torch, which must wait until the model is needed
    from steerscope.models.vision_tower import Pixels, VisionTower
    from steerscope.sae.autoencoder import Patches
    from steerscope.steering.runner import ModelRunner

CACHED_BATCH_SIZE = 8
CPU_BATCH_SIZE = 16
GPU_TOWER_BATCH_SIZE = 8
MAX_THREADS = 16  # each holds a decoded image


@dataclass(frozen=True, eq=False)
class PreparedImage:
    pixels: Pixels

    @property
    def seed(self) -> int:
        """It depends on the content, so that an image's result does not depend on its position."""
        return zlib.crc32(self.pixels.numpy().tobytes())


def prepare_batches(
    tower: VisionTower, images: Iterable[NamedImage]
) -> Iterator[list[tuple[str, PreparedImage | InputError]]]:
    """Each image's name, with its pixels or the reason why it cannot be read. Threads decode them."""
    import torch

    def prepare_image(image: NamedImage) -> tuple[str, PreparedImage | InputError]:
        try:
            return image.name, PreparedImage(tower.preprocess_images([image.decode()]))
        except InputError as error:
            return image.name, error

    with ThreadPoolExecutor(min(MAX_THREADS, torch.get_num_threads())) as executor:
        futures = (executor.submit(prepare_image, image) for image in images)
        for batch in batched(futures, GPU_BATCH_SIZE if tower.device.type == "cuda" else CPU_BATCH_SIZE):
            yield [future.result() for future in batch]


def iterate_activations(runner: ModelRunner, images: Iterable[PreparedImage]) -> Iterator[Patches]:
    """On a CPU, one image at a time stays in the processor's cache."""
    import torch

    for batch in batched(images, GPU_TOWER_BATCH_SIZE if runner.tower.device.type == "cuda" else 1):
        yield from runner.forward_to_layer(torch.cat([image.pixels for image in batch]))


def compute_activations(
    runner: CachedRunner, images: Iterable[NamedImage], count: int | None, skip_errors: bool = False
) -> ImageActivations:
    """Every neuron's activation on each of `images`, of which there are `count`."""
    uncached, rows = runner.uncached, []
    for batch in prepare_batches(runner.model, show_progress(images, count)):
        for name, image in batch:
            if isinstance(image, InputError) and skip_errors:
                tqdm.write(f"Skipped {name}: {image}", file=sys.stderr)
        readable = [_require_image(it) for _, it in batch if isinstance(it, PreparedImage) or not skip_errors]
        rows += [
            uncached.encode_activations(it).image_activations
            for it in iterate_activations(uncached, readable)
        ]
    return np.array(rows, np.float32).reshape(-1, len(runner.index))


def show_progress[T](items: Iterable[T], count: int | None) -> Iterable[T]:
    """Without a terminal too, since a notebook or a log is where long runs are watched."""
    return tqdm(items, total=count, unit="image", leave=False, delay=1, mininterval=1, smoothing=0)


def caption_images(
    runner: CachedRunner, images: Iterable[ImageLike], edits: Sequence[Edit], prompt: str, max_new_tokens: int
) -> list[str]:
    """Up to `CACHED_BATCH_SIZE` images use the cache, since more would only evict it."""
    if isinstance(images, Sized) and len(images) <= CACHED_BATCH_SIZE:
        outputs = [runner.run_edits(runner.encode_image(image), edits) for image in images]
        return runner.generate_captions(outputs, prompt, max_new_tokens) if outputs else []

    from steerscope.models.generation import generate_captions

    uncached, captions = runner.uncached, []
    runner.model.check_text(prompt)
    for batch in prepare_batches(runner.model, name_images(images)):
        hidden = iterate_activations(uncached, [_require_image(image) for _, image in batch])
        tokens = uncached.compute_tokens(uncached.apply_edits(each, edits) for each in hidden)
        captions += generate_captions(runner.model, tokens, prompt, max_new_tokens)
    return captions


def _require_image(image: PreparedImage | InputError) -> PreparedImage:
    if isinstance(image, InputError):
        raise image
    return image
