"""Captions of bundles that cannot store them: downloaded ones, and those without write permission."""

from dataclasses import replace
from pathlib import Path

from steerscope.bundle.bundle import Bundle
from steerscope.bundle.gallery import GalleryImage
from steerscope.disk_cache import compute_cache_key
from steerscope.files import write_atomically
from steerscope.paths import get_cache_directory


def cache_caption(bundle: Bundle, index: int) -> None:
    """Store the caption of `bundle.gallery[index]` in the cache directory."""
    image = bundle.gallery[index]
    path = _get_caption_path(_get_caption_directory(bundle), image)
    write_atomically(path, lambda temporary_path: temporary_path.write_bytes((image.caption or "").encode()))


def apply_cached_captions(bundle: Bundle) -> Bundle:
    """`bundle` with its missing captions filled from the cache."""
    directory = _get_caption_directory(bundle)
    if not directory.exists():
        return bundle

    def apply_caption(image: GalleryImage) -> GalleryImage:
        if image.caption is None and (path := _get_caption_path(directory, image)).exists():
            return replace(image, caption=path.read_bytes().decode())
        return image

    return replace(bundle, gallery=tuple(map(apply_caption, bundle.gallery)))


def _get_caption_directory(bundle: Bundle) -> Path:
    key = compute_cache_key(str(bundle.directory), bundle.manifest.revision, bundle.manifest.prompt)
    return get_cache_directory() / "captions" / key


def _get_caption_path(directory: Path, image: GalleryImage) -> Path:
    """Keyed by content, since a later upload may reuse the file's name for another image."""
    return directory / f"{compute_cache_key(image.path.read_bytes())}.txt"
