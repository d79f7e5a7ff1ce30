"""The stages that cache the gallery's images, encode and caption them, and copy them into a bundle."""

import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import batched, compress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from steerscope.build.activations import get_fp32_activations
from steerscope.build.context import BuildContext
from steerscope.build.sae_training import hash_sae
from steerscope.build.sources import Source
from steerscope.bundle.embedding import MIN_GALLERY_SIZE
from steerscope.bundle.gallery import GalleryImage
from steerscope.disk_cache import DiskCache, Job, compute_cache_key
from steerscope.errors import InputError
from steerscope.images import hash_content, hash_pixels, read_image
from steerscope.models.patch_grid import PatchGrid
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS
from steerscope.sae.calibration import CalibratedSAE
from steerscope.sae.patch_activations import PatchActivations
from steerscope.sae.ranking import ImageActivations
from steerscope.sae.top_examples import TopExamples
from steerscope.spreadsheets import format_csv
from steerscope.steering.attributes.kstar import Pooled

MAX_IMAGE_SIDE = 512
BATCH_SIZE = 10
VERBATIM_SUFFIX = "-verbatim"  # marks a cached image that is a byte-for-byte copy of its source file


def collect_gallery(cache: DiskCache, source: Source) -> list[GalleryImage]:
    """Store each image of `source` in `cache` as a small WebP, which both build and dashboard encode."""
    gallery = []

    def iterate_jobs() -> Iterator[Job]:
        for entry, image in source.iterate_entries("Collecting the gallery"):
            original = entry.file if entry.file and _can_copy_verbatim(entry.file) else None
            name = f"images/{hash_pixels(image)}{VERBATIM_SUFFIX if original else ''}.webp"
            author = "source" if entry.caption else "model"
            gallery.append(GalleryImage(cache.root / name, entry.name, entry.caption, author, entry.credit))
            yield Job(name, partial(shutil.copyfile, original) if original else partial(_save_webp, image))

    cache.run_jobs(iterate_jobs())
    print(source.describe_captions(), file=sys.stderr)
    if len(gallery) < MIN_GALLERY_SIZE:
        raise InputError(f"`images` must contain at least {MIN_GALLERY_SIZE} images, got {len(gallery)}.")
    return gallery


def get_original_hash(image: GalleryImage) -> str:
    """The pixel hash that an image from `collect_gallery` had in its source."""
    return image.path.stem.removesuffix(VERBATIM_SUFFIX)


def _save_webp(image: Image.Image, path: Path) -> None:
    image.thumbnail((MAX_IMAGE_SIDE, MAX_IMAGE_SIDE), Image.Resampling.LANCZOS)
    image.save(path, quality=92)


def _can_copy_verbatim(path: Path) -> bool:
    """True for a small, still WebP without private metadata: re-encoding it would change its activations."""
    with Image.open(path) as image:
        is_still_webp = (image.format, image.mode, getattr(image, "n_frames", 1)) == ("WEBP", "RGB", 1)
        return is_still_webp and max(image.size) <= MAX_IMAGE_SIDE and not {"exif", "xmp"} & set(image.info)


@dataclass(frozen=True, eq=False)
class GalleryEncodings:
    gallery: list[GalleryImage]  # with generated captions where the source had none
    activations: ImageActivations
    pooled: Pooled  # the tower's last layer
    sae: CalibratedSAE
    grid: PatchGrid
    batch_paths: list[Path]  # the patch activations stay on disk

    def find_top_examples(self, activations: ImageActivations) -> TopExamples:
        """Each neuron's heatmaps on its top images, as ranked by `activations`."""
        scale, decoder = self.sae.scale.numpy(), self.sae.autoencoder.decoder.numpy()
        return TopExamples.from_activations(activations, self._iterate_patch_activations(), scale, decoder)

    def _iterate_patch_activations(self) -> Iterator[PatchActivations]:
        for path in self.batch_paths:
            with np.load(path) as arrays:
                for index in range(len(arrays["activations"])):
                    yield PatchActivations(arrays[f"values{index}"], arrays[f"neurons{index}"], self.grid)


def encode_gallery(
    context: BuildContext, gallery: Sequence[GalleryImage], sae_directory: Path, add_captions: bool
) -> GalleryEncodings:
    """Encode `gallery` with the SAE in `sae_directory`. `add_captions` generates the missing captions."""
    sae = CalibratedSAE.load(sae_directory)
    runner = context.create_runner(sae)

    def needs_caption(image: GalleryImage) -> bool:
        return add_captions and image.caption is None

    def write_batch(batch: Sequence[GalleryImage], path: Path) -> None:
        patches = [get_fp32_activations(context, read_image(image)) for image in batch]
        encodings = list(map(runner.encode_activations, patches))
        captions = runner.generate_captions(compress(patches, map(needs_caption, batch)))
        arrays: dict[str, Any] = {"captions": np.array(captions, str)}
        arrays["activations"] = np.array([encoding.image_activations for encoding in encodings], np.float16)
        pooled = [runner.tower.compute_pooled_output(each[None], runner.layer) for each in patches]
        arrays["pooled"] = np.concatenate(pooled)
        for index, encoding in enumerate(encodings):
            arrays[f"values{index}"] = encoding.patch_activations.values
            arrays[f"neurons{index}"] = encoding.patch_activations.neurons
        np.savez(path, **arrays)

    def iterate_jobs() -> Iterator[Job]:
        settings = hash_sae(sae_directory), context.model.default_prompt, DEFAULT_MAX_NEW_TOKENS
        for batch in batched(tqdm(gallery, "Encoding the gallery", unit="image"), BATCH_SIZE):
            image_keys = [(hash_content(image), needs_caption(image)) for image in batch]
            yield Job(f"encodings/{compute_cache_key(settings, image_keys)}.npz", partial(write_batch, batch))

    paths, captions = context.cache.run_jobs(iterate_jobs()), []
    activations = [np.zeros((0, sae.autoencoder.neuron_count), np.float16)]
    pooled = [np.zeros((0, context.model.width), np.float32)]
    for path in paths:
        with np.load(path) as arrays:
            activations.append(arrays["activations"])
            pooled.append(arrays["pooled"])
            captions += arrays["captions"].tolist()
    texts = iter(captions)
    captioned = [replace(image, caption=next(texts)) if needs_caption(image) else image for image in gallery]
    return GalleryEncodings(
        captioned, np.concatenate(activations), np.concatenate(pooled), sae, context.model.patch_grid, paths
    )


def install_gallery(gallery: Sequence[GalleryImage], directory: Path) -> list[GalleryImage]:
    """Copy the images into the new `directory` under portable file names, and write their credits there."""
    directory.mkdir()
    installed = []
    for index, image in enumerate(gallery):
        slug = re.sub(r"[^a-z0-9]+", "-", Path(image.name).stem.lower())[:80].strip("-") or "image"
        path = directory / f"{slug}.webp"
        while path.exists():
            path = path.with_stem(f"{path.stem}-{index}")
        installed.append(replace(image, path=shutil.copyfile(image.path, path)))
    if any(any(asdict(image.credit).values()) for image in installed):
        rows = [{"file": image.path.name, **asdict(image.credit)} for image in installed]
        (directory / "credits.csv").write_text(format_csv(rows), encoding="utf-8", newline="")
    return installed
