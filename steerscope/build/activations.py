"""The edit layer's activations, cached as one shard per image. A shard's stem is its image's pixel hash."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from steerscope.build.context import BuildContext
from steerscope.bundle.gallery import GalleryImage
from steerscope.disk_cache import Job
from steerscope.errors import InputError
from steerscope.images import hash_pixels, read_image
from steerscope.sae.activation_store import read_shard
from steerscope.sae.autoencoder import Patches


def extract_activations(context: BuildContext, images: Iterable[Image.Image]) -> list[Path]:
    """A 16-bit shard for each distinct image, in an order that does not depend on file names."""
    return sorted(set(store_activations(context, images, use_bf16=True)))


def store_activations(
    context: BuildContext, images: Iterable[Image.Image], use_bf16: bool = False
) -> list[Path]:
    """Each image's shard. With `use_bf16` it is computed in bf16 and stored in fp16; otherwise it is fp32."""

    def write_shard(image: Image.Image, path: Path) -> None:
        patches = context.create_runner().compute_activations(image, use_bf16)
        patches = patches.half() if use_bf16 else patches
        if not patches.isfinite().all():
            raise InputError(f"Layer {context.layer} of this model has activations that overflow 16 bits.")
        np.save(path, patches.numpy())

    jobs = (Job(_get_shard_name(image, use_bf16), partial(write_shard, image)) for image in images)
    return context.cache.run_jobs(jobs)


def store_gallery_activations(context: BuildContext, gallery: Sequence[GalleryImage]) -> list[Path]:
    """Each image's fp32 shard, which a later `encode_gallery` reads instead of running the tower again."""
    return store_activations(context, map(read_image, tqdm(gallery, "Storing activations", unit="image")))


def get_fp32_activations(context: BuildContext, image: Image.Image) -> Patches:
    """Read from the shard of `image` if there is one, and otherwise computed without being stored."""
    shard = context.cache.root / _get_shard_name(image, use_bf16=False)
    return read_shard(shard) if shard.exists() else context.create_runner().compute_activations(image)


def _get_shard_name(image: Image.Image, use_bf16: bool) -> str:
    return f"{'patches' if use_bf16 else 'fp32-patches'}/{hash_pixels(image)}.npy"
