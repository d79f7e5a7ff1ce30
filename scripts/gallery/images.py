"""The selected images, and the one format in which every gallery image is stored."""

import csv
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from PIL import Image, ImageOps

from scripts.gallery import debian_packages

SELECTION_PATH = Path(__file__).with_name("selection.csv")
IMAGE_SIZE = 384
WEBP_QUALITY = 82


class Credit(NamedTuple):
    """A row of credits.csv."""

    file: str
    kind: str
    author: str
    source: str
    license: str


def read_selection(uses: set[str]) -> Iterator[tuple[dict[str, str], Credit]]:
    """The row and the credit of each image that is selected for one of `uses`."""
    with SELECTION_PATH.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row["use"] in uses:
                yield (
                    row,
                    Credit(f"{row['slug']}.webp", row["kind"], row["author"], row["source"], row["license"]),
                )


def iterate_debian_images(deb_directory: Path, uses: set[str]) -> Iterator[tuple[str, Credit, Image.Image]]:
    """The use, credit and pixels of each image from a Debian package that is selected for one of `uses`."""
    with TemporaryDirectory() as root:
        for package, deb in debian_packages.get_archive_paths(deb_directory).items():
            debian_packages.extract_package(deb, Path(root, package))
        for row, credit in read_selection(uses):
            if row["package"] in debian_packages.VERSIONS:
                data = debian_packages.read_file(Path(root, row["package"]), row["path"])
                yield row["use"], credit, Image.open(BytesIO(data))


def save_image(image: Image.Image, path: Path) -> None:
    """Write `image` upright, on white, at most `IMAGE_SIZE` pixels a side and without metadata."""
    rgba = ImageOps.exif_transpose(image).convert("RGBA")
    opaque = Image.new("RGB", rgba.size, "white")
    opaque.paste(rgba, mask=rgba)
    opaque.thumbnail((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.LANCZOS)
    opaque.save(path, quality=WEBP_QUALITY, method=6)
