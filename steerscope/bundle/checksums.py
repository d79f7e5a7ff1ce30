"""Checksums of a bundle's files. They detect damage, not tampering, so the fast CRC-32 is enough."""

import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from steerscope.bundle.damage import read_json, report_damage
from steerscope.bundle.layout import (
    CHECKSUMS_FILE,
    CREDITS_FILE,
    GALLERY_INDEX_FILE,
    NAMES_FILE,
    SAE_DIRECTORY,
)
from steerscope.bundle.manifest import MANIFEST_FILE
from steerscope.sae.config import CONFIG_FILE

EXEMPT_FILES = (CHECKSUMS_FILE, MANIFEST_FILE, NAMES_FILE, CREDITS_FILE)  # the last three may be edited
CHUNK_SIZE = 2**20
REORDERED_GALLERY = "its entries were reordered or replaced, so they do not match the map"


def write_checksums(directory: Path, paths: Iterable[Path]) -> None:
    """`paths` are those of `Bundle.list_files`."""
    checksums = {name: _compute_checksum(directory, name) for name in _list_names(directory, paths)}
    (directory / CHECKSUMS_FILE).write_text(json.dumps({"crc32": checksums}, indent=1) + "\n")


def verify_checksums(directory: Path, paths: Iterable[Path]) -> None:
    """Raise if a file of `paths` has changed. An optional file may have been deleted."""
    if not (directory / CHECKSUMS_FILE).exists():  # version 0.1 stored none
        return
    with report_damage(directory, CHECKSUMS_FILE) as path:
        expected = dict(read_json(path)["crc32"])
    for name in _list_names(directory, paths):
        with report_damage(directory, name):
            if _compute_checksum(directory, name) != expected.get(name):
                raise ValueError(
                    REORDERED_GALLERY
                    if name == GALLERY_INDEX_FILE
                    else f"it does not match {CHECKSUMS_FILE}, so restore it or build the bundle again"
                )


def _list_names(directory: Path, paths: Iterable[Path]) -> list[str]:
    depth = len(directory.parts)  # `relative_to` would take longer than the checksums
    names = ("/".join(path.parts[depth:]) for path in paths if path.exists())
    return sorted(name for name in names if name not in EXEMPT_FILES)


def _compute_checksum(directory: Path, name: str) -> str:
    checksum = 0
    if name.endswith(".json"):  # by value, since git converts line ends
        value = _select_fixed_part(name, read_json(directory / name))
        checksum = zlib.crc32(json.dumps(value, sort_keys=True).encode())
    else:
        with (directory / name).open("rb") as file:
            while chunk := file.read(CHUNK_SIZE):
                checksum = zlib.crc32(chunk, checksum)
    return f"{checksum:08x}"


def _select_fixed_part(name: str, value: Any) -> Any:
    if name == GALLERY_INDEX_FILE:  # captions change after the build
        return [row["file"] for row in value]
    if name == f"{SAE_DIRECTORY}/{CONFIG_FILE}":  # the metadata is checked against the manifest
        return value | {"metadata": None}
    return value
