"""Matching the file names in a table to the files on disk."""

from collections.abc import Iterable
from pathlib import Path

from steerscope.encoding import decode_path, normalize_text


class FileIndex:
    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths: dict[str, list[Path]] = {}
        for path in paths:
            self._paths.setdefault(_compute_key(path), []).append(path)

    def find_file(self, directory: Path, name: str) -> Path:
        """The indexed path that `name` means in `directory`, or else the path as written."""
        path = directory / name.replace("\\", "/")
        matches = self._paths.get(_compute_key(path), [])
        return matches[0] if len(matches) == 1 else path


def _compute_key(path: Path) -> str:
    """macOS and Windows ignore case."""
    return normalize_text(decode_path(path.absolute())).casefold()
