"""The forms in which the Python interface takes many images."""

import sys
from collections.abc import Iterable, Iterator, Sized
from itertools import islice
from os import PathLike, fspath
from typing import Any

from steerscope.build.config import MAX_STREAMED_IMAGES
from steerscope.build.sources import Source, open_source
from steerscope.images import ImageLike, NamedImage, check_image_list, name_images
from steerscope.validation import validate_integer

Images = str | PathLike[str] | Iterable[ImageLike]


def open_images(images: Images, limit: int | None = None) -> tuple[Iterator[NamedImage], int | None]:
    """Up to `limit` of `images`, none decoded yet, and their number if it is known.

    `images` is a directory, a dataset's path or Hub id, a `datasets` dataset, or an iterable of images.
    """
    if limit is not None:
        limit = validate_integer(limit, "limit", 1)
    if source := _open_source(images, limit):
        entries = (NamedImage(entry.name, entry.decode) for entry in source.iterate_rows())
        return entries, source.size
    check_image_list(images)
    assert isinstance(images, Iterable)
    count = len(images) if isinstance(images, Sized) else None
    return islice(name_images(images), limit), count and min(count, limit or count)


def _open_source(images: Any, limit: int | None) -> Source | None:
    if isinstance(images, str | PathLike):
        return open_source(fspath(images), limit)
    datasets = sys.modules.get("datasets")  # slow to import, and already imported if `images` is one
    if datasets and isinstance(images, datasets.Dataset | datasets.IterableDataset):
        from steerscope.build.sources.dataset import DatasetSource

        if isinstance(images, datasets.Dataset):
            return DatasetSource("images", images.to_iterable_dataset(), limit or len(images))
        return DatasetSource("images", images, limit or MAX_STREAMED_IMAGES)
    return None
