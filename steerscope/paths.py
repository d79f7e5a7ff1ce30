"""Paths of the package's files and of the cache, and detection of a Hugging Face Space."""

import os
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parent
# The parent of `assets/`, `sae/` and `steering/`: the package in a wheel, and the repository in a checkout.
SOURCE_ROOT = PACKAGE_DIRECTORY if (PACKAGE_DIRECTORY / "assets").is_dir() else PACKAGE_DIRECTORY.parent
DEFAULT_BUNDLE_DIRECTORY = SOURCE_ROOT / "assets"
STUDY_RESULTS_PATH = PACKAGE_DIRECTORY / "study" / "results.json"


def get_cache_directory() -> Path:
    return Path(os.environ.get("STEERSCOPE_CACHE") or Path.home() / ".cache" / "steerscope")


def get_download_directory() -> Path:
    return (get_cache_directory() / "downloads").resolve()


def get_cached_study_path() -> Path:
    return get_cache_directory() / "study" / STUDY_RESULTS_PATH.name


def find_study_results() -> Path:
    """The results that `steerscope study` wrote, or else the shipped ones."""
    return path if (path := get_cached_study_path()).is_file() else STUDY_RESULTS_PATH


def is_os_metadata(path: Path) -> bool:
    """Whether a file manager, and not the user, created the file."""
    return path.name.lower() in (".ds_store", "thumbs.db", "desktop.ini") or path.name.startswith("._")


def is_on_space() -> bool:
    return bool(os.environ.get("SPACE_ID"))
