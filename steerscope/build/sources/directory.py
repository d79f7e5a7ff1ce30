"""A directory tree of images in mixed formats. `datasets` is not used, since it drops files silently."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from steerscope.build.sources.base import Source, SourceImage
from steerscope.build.sources.captions import SIDECAR_COLUMN
from steerscope.bundle.gallery import Credit
from steerscope.bundle.layout import EMBEDDING_FILE
from steerscope.bundle.manifest import MANIFEST_FILE
from steerscope.encoding import decode_path
from steerscope.errors import InputError
from steerscope.file_index import FileIndex
from steerscope.images import read_image
from steerscope.paths import get_cache_directory, is_os_metadata
from steerscope.tables import TABLE_SUFFIXES, read_table, read_text

METADATA_STEMS = ("credits", "metadata", "captions")
NON_IMAGE_SUFFIXES = {*TABLE_SUFFIXES, ".json", ".txt", ".md"}


class DirectorySource(Source):
    def __init__(self, directory: Path, paths: Sequence[Path], limit: int | None) -> None:
        """`paths` are the result of `list_files(directory)`."""
        self._directory = directory
        image_paths = [path for path in paths if path.suffix.lower() not in NON_IMAGE_SUFFIXES]
        if not image_paths:
            raise InputError(f"'{directory}' contains no images.")
        self._metadata: dict[Path, dict[str, Any]] = {path: {} for path in image_paths}
        texts = {path.with_suffix(""): path for path in paths if path.suffix.lower() == ".txt"}
        self._sidecars = {path: texts.get(path.with_suffix("")) or texts.get(path) for path in image_paths}
        columns = [SIDECAR_COLUMN] if any(self._sidecars.values()) else []
        files = FileIndex(image_paths)
        for path in filter(is_metadata_table, paths):
            columns += self._add_metadata(path, files)
        name = decode_path(directory.resolve().name)
        super().__init__(name, len(image_paths), limit, list(dict.fromkeys(columns)))

    def _iterate_rows(self) -> Iterator[SourceImage]:
        for path, metadata in self._metadata.items():
            sidecar = self._sidecars[path]
            row = {SIDECAR_COLUMN: sidecar and read_text(sidecar), **metadata}
            name = decode_path(path.relative_to(self._directory))
            credit = Credit(*(str(metadata.get(field.name, "")) for field in fields(Credit)))
            yield replace(self._create_entry(name, partial(read_image, path), row), credit=credit, file=path)

    def _add_metadata(self, table_path: Path, files: FileIndex) -> list[str]:
        """Add the table's rows to their images, and return its columns other than the file's."""
        table, unmatched = read_table(table_path), []
        for row in table.rows:
            name = str(row.get(table.file_column, ""))
            if (path := files.find_file(table_path.parent, name)) in self._metadata:
                self._metadata[path] = row | self._metadata[path]
            else:
                unmatched.append(name)
        if unmatched and len(unmatched) == len(table.rows):
            raise InputError(f"None of the files that '{table_path}' lists exists, such as '{unmatched[0]}'.")
        if unmatched:
            print(
                f"{len(unmatched)} rows of '{table_path}' match no image, such as '{unmatched[0]}'.",
                file=sys.stderr,
            )
        return [column for column in table.columns if column != table.file_column]


def is_metadata_table(path: Path) -> bool:
    return path.stem.lower() in METADATA_STEMS and path.suffix.lower() in TABLE_SUFFIXES


def list_files(directory: Path) -> list[Path]:
    """Every file that is neither hidden nor a build's output, following symbolic links to directories."""

    def raise_input_error(error: OSError) -> None:
        raise InputError(f"'{error.filename}' cannot be listed: {error.strerror}.")

    paths, visited = [], set()
    for root, subdirectories, names in os.walk(directory, onerror=raise_input_error, followlinks=True):
        if (real_path := Path(root).resolve()) in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(
            name for name in subdirectories if not name.startswith(".") and not _is_output(Path(root, name))
        )
        paths += [Path(root, name) for name in names if not name.startswith(".")]
    return sorted(path for path in paths if not is_os_metadata(path))


def _is_output(directory: Path) -> bool:
    """A bundle and the cache hold copies of the images, which a second build would map too."""
    is_bundle = all((directory / name).is_file() for name in (MANIFEST_FILE, EMBEDDING_FILE))
    return is_bundle or directory.resolve() == get_cache_directory().resolve()
