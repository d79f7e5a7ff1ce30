"""Conversion between a bundle's name, which is a path or a Hub id, and its local directory."""

import re
from collections.abc import Sequence
from pathlib import Path

from steerscope.bundle.bundle import Bundle
from steerscope.bundle.locking import get_bundle_version
from steerscope.errors import InputError
from steerscope.hub import REPO_ID_PATTERN, download_repo
from steerscope.paths import DEFAULT_BUNDLE_DIRECTORY, get_download_directory

DATA_FILE_PATTERNS = ("*.json", "*.safetensors", "*.webp", "*.csv")


def get_bundle_name(bundle: Bundle) -> str | None:
    """The name with which `Lab.load` reopens `bundle`, or None for the default bundle."""
    download_directory = get_download_directory()
    if bundle.directory.is_relative_to(download_directory):
        return bundle.directory.relative_to(download_directory).as_posix()
    return None if bundle.directory == DEFAULT_BUNDLE_DIRECTORY else str(bundle.directory)


def locate_directory(name: str, kind: str, extra_patterns: Sequence[str] = ()) -> Path:
    """The local directory `name`, or the download of OWNER/REPO[/PATH]. `kind` is the noun in an error.

    A download holds the files that match `DATA_FILE_PATTERNS` or `extra_patterns`.
    """
    if (
        get_bundle_version(Path(name)) or Path(name).exists()
    ):  # the first also detects a bundle being replaced
        return Path(name)
    if not (match := re.fullmatch(rf"({REPO_ID_PATTERN})((?:/\w[\w.-]*)*)", name)):
        raise InputError(f"There is no {kind} at '{name}'.")
    repo, subdirectory = match[1], match[2].removeprefix("/")
    patterns = [f"{subdirectory}/{it}".removeprefix("/") for it in (*DATA_FILE_PATTERNS, *extra_patterns)]
    # Not into the Hub's cache, which consists of symlinks: a bundle must contain none.
    return download_repo(repo, None, patterns, get_download_directory() / repo) / subdirectory
