"""The images and captions in a dataset's rows."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from itertools import islice
from typing import Any

import datasets
from PIL import Image

from steerscope.build.sources.base import Source, SourceImage
from steerscope.build.sources.dataset_loading import translate_errors
from steerscope.errors import InputError
from steerscope.images import read_image
from steerscope.tables import normalize_column

# In order of preference. WebDataset names a column by its files' suffix.
IMAGE_COLUMNS = ("image", "images", "img", "jpg", "jpeg", "webp", "png")
JSON_COLUMN = "json"  # WebDataset's metadata, whose keys count as columns
PROBED_ROW_COUNT = 8


class NoImageColumnError(InputError):
    """The dataset is readable, but is only a table."""


class DatasetSource(Source):
    def __init__(self, name: str, rows: datasets.IterableDataset, limit: int) -> None:
        # `datasets` would end the stream at the first image that it cannot decode.
        self._rows, self._features = rows.decode(False) if rows.features else rows, rows.features or {}
        with translate_errors(name):
            self._column = self._find_image_column(name)
        columns = [column for column in self._features if column not in (self._column, JSON_COLUMN)]
        columns += self._features[JSON_COLUMN] if isinstance(self._features.get(JSON_COLUMN), dict) else []
        split = (rows.info.splits or {}).get(str(rows.split))
        columns = [normalize_column(column) for column in columns if not column.startswith("__")]
        super().__init__(name, split and split.num_examples, limit, columns)

    def has_more_images(self, count: int) -> bool:
        """Whether it has more than `count`. None is decoded."""
        return next(islice(self._iterate_rows(), count, None), None) is not None

    def _find_image_column(self, name: str) -> str:
        def compute_rank(column: str) -> tuple[int, bool]:
            is_typed = isinstance(_get_item_feature(self._features[column]), datasets.Image)
            return [*IMAGE_COLUMNS, column.lower()].index(column.lower()), not is_typed

        for column in sorted(self._features, key=compute_rank):
            feature = _get_item_feature(self._features[column])
            if isinstance(feature, datasets.Image) or (_is_binary(feature) and self._has_image(column)):
                return column
        raise NoImageColumnError(
            f"'{name}' has no column of images: its columns are {', '.join(self._features)}."
        )

    def _has_image(self, column: str) -> bool:
        """A binary column may as well hold hashes or embeddings."""
        for row in islice(self._rows, PROBED_ROW_COUNT):
            with suppress(InputError):
                _decode_cell(_list_cells(row[column])[0])
                return True
        return False

    def _iterate_rows(self) -> Iterator[SourceImage]:
        with translate_errors(self.name):
            for index, row in enumerate(self._rows):
                cells = _list_cells(row[self._column])
                if len(cells) == 1:
                    yield self._create_entry(
                        f"row {index}", partial(_decode_cell, cells[0]), self._flatten_row(row)
                    )
                    continue
                # The row's caption describes the images together, and so none of them.
                for position, cell in enumerate(cells):
                    yield SourceImage(f"row {index}, image {position}", partial(_decode_cell, cell))

    def _flatten_row(self, row: dict[str, Any]) -> dict[str, Any]:
        values = dict(row[JSON_COLUMN]) if isinstance(row.get(JSON_COLUMN), dict) else {}
        for column, value in row.items():
            if isinstance(feature := self._features.get(column), datasets.ClassLabel):
                value = None if value is None or value < 0 else feature.int2str(value)
            values[column] = value
        return {normalize_column(column): value for column, value in values.items()}


def _get_item_feature(feature: Any) -> Any:
    return feature.feature if isinstance(feature, datasets.List | datasets.LargeList) else feature


def _is_binary(feature: Any) -> bool:
    is_struct = isinstance(feature, dict) and "bytes" in feature
    return is_struct or getattr(feature, "dtype", "") in ("binary", "large_binary")


def _list_cells(value: Any) -> list[Any]:
    return (value or [None]) if isinstance(value, list) else [value]


def _decode_cell(cell: bytes | dict[str, Any] | None) -> Image.Image:
    content = cell.get("bytes") if isinstance(cell, dict) else cell
    if content:
        return read_image(BytesIO(content))
    if not (isinstance(cell, dict) and cell.get("path")):
        raise InputError("The row has no image.")
    try:
        image = datasets.Image().decode_example({"bytes": None, **cell})
    except (FileNotFoundError, Image.UnidentifiedImageError) as error:
        raise InputError(f"'{cell['path']}' is missing or is not an image.") from error
    return read_image(image)
