"""Clients' uploads. Gradio stores each in a directory that is named for the hash of its content."""

from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from gradio.utils import get_upload_folder

from steerscope.errors import InputError

MAX_TOTAL_BYTES = 2 * 2**30
MAX_FILE_COUNT = 1000


def validate_upload_path(path: Path) -> Path:
    """Resolve `path`, which comes from a client and so must be a file in the upload directory."""
    with suppress(ValueError, OSError):  # a null byte, or a name that is too long
        resolved = path.resolve()
        if resolved.is_relative_to(Path(get_upload_folder()).resolve()) and resolved.is_file():
            return resolved
    raise InputError(f"upload {path.name!r:.80} is no longer on the server: upload the image again.")


def evict_oldest_uploads() -> None:
    """Enforce the limits. Rejecting new uploads instead would let one client block the others."""
    stats = {path: path.stat() for path in Path(get_upload_folder()).glob("*/*")}
    paths = sorted(stats, key=lambda path: -stats[path].st_mtime_ns)
    cumulative_sizes = accumulate(stats[path].st_size for path in paths)
    for file_count, (path, total_bytes) in enumerate(zip(paths, cumulative_sizes, strict=True), 1):
        if file_count >= MAX_FILE_COUNT or total_bytes > MAX_TOTAL_BYTES:
            path.unlink(missing_ok=True)
            with suppress(OSError):  # the directory also holds a copy under another name
                path.parent.rmdir()
