"""What labeling needs of each image: its neurons, the tower's last layer, and its SigLIP embedding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched, cycle, product
from pathlib import Path

import numpy as np
from jaxtyping import Float
from PIL import Image

from steerscope.build.activations import get_fp32_activations
from steerscope.build.context import BuildContext
from steerscope.build.sae_training import hash_sae
from steerscope.disk_cache import DiskCache, compute_cache_key
from steerscope.images import hash_pixels
from steerscope.models.image_text_embedder import ImageTextEmbedder
from steerscope.models.patch_grid import PatchGrid
from steerscope.sae.calibration import CalibratedSAE
from steerscope.sae.patch_activations import PatchActivations
from steerscope.steering.runner import ModelRunner

MIN_TILE_SIZE = 256  # pixels; the objects in a smaller tile of a mosaic are too coarse


@dataclass(frozen=True, eq=False)
class TowerFeatures:
    activations: Float[np.ndarray, "image neuron"]
    pooled: Float[np.ndarray, "image width"]  # the last layer


def get_mosaic_side(context: BuildContext) -> int:
    """The number of images along one side of a mosaic: 2 if the tower's input is large enough, else 1."""
    grid = context.model.patch_grid
    is_divisible = not (grid.rows % 2 or grid.columns % 2)
    return 2 if is_divisible and context.model.image_size >= 2 * MIN_TILE_SIZE else 1


def compute_tower_features(
    context: BuildContext, sae_directory: Path, images: Iterable[Image.Image], mosaic_side: int = 1
) -> TowerFeatures:
    """Of each of `images`. They pass through the tower in mosaics of `mosaic_side` squared."""
    sae, sae_hash = CalibratedSAE.load(sae_directory), hash_sae(sae_directory)
    runner = context.create_runner(sae)

    def compute_rows(group: Sequence[Image.Image]) -> np.ndarray:
        mosaic = create_mosaic(group, mosaic_side, context.model.image_size)
        rows = _iterate_tile_rows(context, runner, mosaic, mosaic_side)
        return np.array(list(rows)[: len(group)], np.float32)

    tasks = (
        (
            f"features/{compute_cache_key(sae_hash, mosaic_side, list(map(hash_pixels, group)))}",
            partial(compute_rows, group),
        )
        for group in batched(images, mosaic_side**2)
    )
    rows = np.concatenate(context.cache.get_arrays(tasks))
    return TowerFeatures(*np.split(rows, [sae.autoencoder.neuron_count], axis=1))


def embed_images(
    context: BuildContext, embedder: ImageTextEmbedder, images: Iterable[Image.Image]
) -> Float[np.ndarray, "image dimension"]:
    tasks = ((f"embeddings/{hash_pixels(image)}", partial(embedder.embed_image, image)) for image in images)
    return np.stack(get_embedder_cache(context, embedder).get_arrays(tasks))


def get_embedder_cache(context: BuildContext, embedder: ImageTextEmbedder) -> DiskCache:
    return DiskCache.for_model(embedder.checkpoint.revision, "float32", None, context.cache.process_group)


def create_mosaic(images: Sequence[Image.Image], side: int, size: int) -> Image.Image:
    """`side` by `side` tiles in row-major order, `size` pixels wide. `images` repeat to fill them."""
    if side == 1:
        return images[0]
    mosaic, tile_size = Image.new("RGB", (size, size)), size // side
    for (row, column), image in zip(product(range(side), repeat=2), cycle(images), strict=False):
        tile = image.resize((tile_size, tile_size), Image.Resampling.LANCZOS)
        mosaic.paste(tile, (column * tile_size, row * tile_size))
    return mosaic


def _iterate_tile_rows(
    context: BuildContext, runner: ModelRunner, mosaic: Image.Image, side: int
) -> Iterator[np.ndarray]:
    """For each tile, its neurons' activations and then the mean of its last layer."""
    tower, grid = runner.tower, runner.tower.patch_grid
    encoded = runner.encode_activations(get_fp32_activations(context, mosaic))
    last_layer = tower.run_blocks(encoded.activations[None], runner.layer, tower.depth)
    tile_grid = PatchGrid(grid.rows // side, grid.columns // side)
    indices = np.arange(grid.patch_count).reshape(side, tile_grid.rows, side, tile_grid.columns)
    codes, prefix = encoded.patch_activations, np.arange(grid.prefix_token_count)
    for tile in indices.swapaxes(1, 2).reshape(side**2, -1):
        activations = PatchActivations(codes.values[tile], codes.neurons[tile], tile_grid)
        pooled = tower.pool_tokens(last_layer[:, np.r_[prefix, tile + len(prefix)]])[0]
        yield np.r_[activations.pool_top_patches(runner.sae.autoencoder.neuron_count), pooled.numpy()]
