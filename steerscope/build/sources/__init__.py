"""The sources of a build's images: a directory, a local dataset or a Hub dataset."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from steerscope.build.config import MAX_STREAMED_IMAGES
from steerscope.build.sources.base import Source, SourceImage
from steerscope.build.sources.directory import DirectorySource, is_metadata_table, list_files
from steerscope.bundle.embedding import MIN_GALLERY_SIZE
from steerscope.encoding import decode_path
from steerscope.errors import InputError
from steerscope.hub import REPO_ID_PATTERN

if TYPE_CHECKING:  # `datasets` is slow to import, and a directory of images does not need it
    from steerscope.build.sources.dataset import DatasetSource

__all__ = ["Source", "SourceImage", "open_source"]

DATA_SUFFIXES = (".parquet", ".arrow", ".tar")


def open_source(name: str, limit: int | None = None, caption_column: str | None = None) -> Source:
    """`name` is path[:split], or a Hub id: owner/name[:subset][:split].

    `limit` is the maximum number of images to read. `caption_column` overrides the choice of that column.
    """
    prefix, _, split = name.rpartition(":")
    if Path(name).exists():
        source = _open_path(Path(name), None, limit)
    elif prefix and Path(prefix).exists() and re.fullmatch(r"[\w.-]+", split):
        source = _open_path(Path(prefix), split, limit)
    elif re.fullmatch(REPO_ID_PATTERN + r"(:[\w.-]+){0,2}", name):
        from steerscope.build.sources.dataset import DatasetSource
        from steerscope.build.sources.dataset_loading import load_hub_dataset

        source = DatasetSource(name, load_hub_dataset(name), limit or MAX_STREAMED_IMAGES)
    else:
        raise InputError(f"There is no image directory at '{name}'.")
    if caption_column is not None:
        source.select_caption_column(caption_column)
    return source


def _open_path(path: Path, split: str | None, limit: int | None) -> Source:
    if not path.is_dir():
        if path.suffix not in DATA_SUFFIXES:
            raise InputError(
                f"'{path}' is a file: expected an image directory, or a Parquet, Arrow or tar file."
            )
        return _open_local_dataset(path, [path], split, limit)
    files = list_files(path)
    image_count = sum(file.suffix.lower() in Image.registered_extensions() for file in files)
    data_files = [file for file in files if file.suffix in DATA_SUFFIXES]
    data_files = [file for file in data_files if not is_metadata_table(file)] or (
        [] if image_count else data_files
    )
    if data_files and (split or not image_count):
        return _open_local_dataset(path, data_files, split, limit)
    if split:
        raise InputError(
            f"'{path}' is an image directory, so it has no split '{split}': pass a subdirectory."
        )
    dataset = _open_larger_dataset(path, data_files, image_count, limit) if data_files else None
    return dataset or DirectorySource(path, files, limit)


def _open_larger_dataset(
    path: Path, files: Sequence[Path], image_count: int, limit: int | None
) -> Source | None:
    """A dataset may come with a few figures, and a directory of images with a table or an archive."""
    from steerscope.build.sources.dataset import NoImageColumnError

    try:
        dataset = _open_local_dataset(path, files, None, limit)
        is_larger = dataset.has_more_images(image_count)
    except NoImageColumnError:
        return None
    except InputError:
        if image_count < MIN_GALLERY_SIZE:  # the figures must not stand in for a damaged dataset
            raise
        is_larger = False
    choice = "the dataset" if is_larger else "the image files"
    print(
        f"'{path}' has {image_count} image files beside {files[0].name}: reading {choice}.", file=sys.stderr
    )
    return dataset if is_larger else None


def _open_local_dataset(
    path: Path, files: Sequence[Path], split: str | None, limit: int | None
) -> "DatasetSource":
    from steerscope.build.sources.dataset import DatasetSource
    from steerscope.build.sources.dataset_loading import load_local_dataset

    name = decode_path(path.absolute().name)
    rows = load_local_dataset(name, path, files, split)
    return DatasetSource(f"{name}:{split}" if split else name, rows, limit or MAX_STREAMED_IMAGES)
