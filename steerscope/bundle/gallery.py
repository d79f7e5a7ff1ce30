"""The images of a bundle's gallery."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from steerscope.validation import validate_integer


@dataclass(frozen=True)
class Credit:
    kind: str = ""  # photograph, illustration or render
    author: str = ""
    source: str = ""
    license: str = ""


@dataclass(frozen=True)
class GalleryImage:
    """Path-like, so every `image` parameter accepts it. The field names are the stored keys."""

    path: Path
    name: str  # in its image source
    caption: str | None  # None until the model has generated it
    caption_by: str  # "model", under the default prompt, or "source"
    credit: Credit

    def __fspath__(self) -> str:
        return str(self.path)


def validate_gallery_index(index: object, gallery: Sequence[GalleryImage]) -> int:
    return validate_integer(index, "gallery index", 0, len(gallery) - 1)
