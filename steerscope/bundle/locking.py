"""The write lock of a bundle directory, and recovery after a writer was killed."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from steerscope.bundle.manifest import MANIFEST_FILE


@contextmanager
def lock_bundle(directory: Path) -> Iterator[tuple[Path, Path]]:
    """Yield unused paths for a staging directory and a backup, on the file system of `directory`."""
    backup = _get_backup_directory(directory)
    # Beside the bundle: all users share that path, and the renames do not move it.
    with FileLock(directory.parent / f".{directory.name}.steerscope-lock", mode=0o666):
        _recover_bundle(directory)
        try:
            yield backup.with_name("new"), backup
        finally:
            _recover_bundle(directory)


def get_bundle_version(directory: Path) -> tuple[int, int] | None:
    """A value that changes when the bundle is replaced, or None if `directory` has no bundle."""
    directory = directory.resolve()
    if (version := _stat_manifest(directory)) is not None:
        return version
    if _get_backup_directory(directory).exists():
        with lock_bundle(directory):  # waits for a writer between its renames, or undoes a killed one's
            return _stat_manifest(directory)
    return _stat_manifest(directory)  # a writer may have finished since the first call


def _stat_manifest(directory: Path) -> tuple[int, int] | None:
    try:
        status = (directory / MANIFEST_FILE).stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_mtime_ns


def _get_backup_directory(directory: Path) -> Path:
    return directory.parent / f".{directory.name}.steerscope-build" / "old"


def _recover_bundle(directory: Path) -> None:
    backup = _get_backup_directory(directory)
    if backup.exists() and not (directory / MANIFEST_FILE).exists():
        backup.rename(directory)
    shutil.rmtree(backup.parent, ignore_errors=True)
