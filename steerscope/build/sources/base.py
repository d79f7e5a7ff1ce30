"""The interface of an image source."""

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from PIL import Image
from tqdm import tqdm

from steerscope.build.sources.captions import find_caption
from steerscope.bundle.gallery import Credit
from steerscope.errors import InputError
from steerscope.tables import normalize_column


@dataclass(frozen=True)
class SourceImage:
    name: str
    decode: Callable[[], Image.Image]
    caption: str | None = None
    caption_column: str | None = None
    credit: Credit = field(default_factory=Credit)
    file: Path | None = None


class Source(ABC):
    def __init__(self, name: str, size: int | None, limit: int | None, columns: Sequence[str]) -> None:
        self.name = name  # without its path, since it is stored in the manifest
        self.limit = limit
        self.size = min(filter(None, (size, limit)))  # an estimate
        self.skipped: set[str] = set()
        self._columns = columns  # those that could hold a caption
        self._caption_column: str | None = None
        self._caption_counts: Counter[str] = Counter()  # by column, in the latest iteration

    @abstractmethod
    def _iterate_rows(self) -> Iterator[SourceImage]: ...

    def select_caption_column(self, name: str) -> None:
        if (column := normalize_column(name)) not in self._columns:
            raise InputError(
                f"`caption_column` '{name}' is not in '{self.name}', which has "
                f"{', '.join(self._columns) or 'no other column'}."
            )
        self._caption_column = column

    def describe_captions(self) -> str:
        """Where the latest iteration found its captions."""
        counts = [f"{count} from the column '{column}'" for column, count in self._caption_counts.items()]
        if counts:
            return f"Captions of {self.name}: {', '.join(counts)}."
        advice = f": --caption-column can choose from {', '.join(self._columns)}" if self._columns else ""
        return f"Found no captions in {self.name}{advice}."

    def iterate_entries(self, stage: str) -> Iterator[tuple[SourceImage, Image.Image]]:
        """Each readable image, under a progress bar labeled `stage`. Omitted images are reported."""
        has_image = False
        self._caption_counts.clear()
        for entry in tqdm(self.iterate_rows(), stage, total=self.size, unit="image"):
            try:
                image = entry.decode()
            except InputError as error:
                self.skipped.add(entry.name)
                tqdm.write(f"Skipped {entry.name} in {self.name}: {error}", file=sys.stderr)
            else:
                has_image = True
                if entry.caption_column:
                    self._caption_counts[entry.caption_column] += 1
                yield entry, image
        if not has_image:
            raise InputError(f"'{self.name}' contains no readable image.")

    def iterate_rows(self) -> Iterator[SourceImage]:
        """Up to `limit` images, none decoded. It reports if there are more."""
        entries = self._iterate_rows()
        yield from islice(entries, self.limit)
        if next(entries, None):
            tqdm.write(f"Took the first {self.limit} images of {self.name}, which has more.", file=sys.stderr)

    def iterate_images(self, stage: str) -> Iterator[Image.Image]:
        return (image for _, image in self.iterate_entries(stage))

    def _create_entry(
        self, name: str, decode: Callable[[], Image.Image], row: Mapping[str, Any]
    ) -> SourceImage:
        column, caption = find_caption(row, self._caption_column) or (None, None)
        return SourceImage(name, decode, caption, column)
