"""The one path by which a stored bundle changes: under its lock, and atomically."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from steerscope.bundle.bundle import (
    CREDITS_FILE,
    GALLERY_DIRECTORY,
    SAE_DIRECTORY,
    Bundle,
)
from steerscope.bundle.caption_cache import apply_cached_captions, cache_caption
from steerscope.bundle.locking import get_bundle_version, lock_bundle
from steerscope.errors import InputError
from steerscope.paths import DEFAULT_BUNDLE_DIRECTORY, get_download_directory, is_os_metadata
from steerscope.sae.config import SAE_FILES


@contextmanager
def update_bundle(directory: Path) -> Iterator[Path]:
    """Lock `directory` and yield an empty staging directory, which is committed if the block succeeds.

    Reread the stored bundle inside the block. Then stage a whole bundle, one of its top-level files, or
    nothing.
    """
    directory = directory.resolve()
    with lock_bundle(directory) as (staging, backup):
        staging.mkdir(parents=True)
        yield staging
        match list(staging.iterdir()):
            case []:
                pass
            case [file]:
                file.replace(directory / file.name)
            case _:
                check_replaceable(directory)
                if directory.exists():
                    shutil.copymode(directory, staging)
                    directory.rename(backup)
                staging.rename(directory)


def save_caption(bundle: Bundle, index: int) -> None:
    """Store the caption of `bundle.gallery[index]`: in the bundle if it is writable, else in the cache."""
    if not is_read_only(bundle):
        with suppress(OSError):
            with update_bundle(bundle.directory) as staging:
                bundle.stage_caption(index, staging)
            return
    cache_caption(bundle, index)


def open_stored_bundle(directory: Path) -> Bundle | None:
    return None if get_bundle_version(directory) is None else Bundle.open(directory)


def copy_bundle(bundle: Bundle, directory: Path) -> None:
    """Write `bundle` to `directory`, with the SAE and the images that `bundle.directory` holds."""
    for name in (SAE_DIRECTORY, GALLERY_DIRECTORY):
        (directory / name).mkdir()
    paths = [image.path for image in bundle.gallery]
    paths += [bundle.directory / SAE_DIRECTORY / name for name in SAE_FILES]
    for path in (*paths, *bundle.directory.glob(CREDITS_FILE)):
        shutil.copyfile(path, directory / path.relative_to(bundle.directory))
    manifest = replace(bundle.manifest, attributes=list(bundle.attributes))
    replace(bundle, directory=directory, manifest=manifest).save()


def is_read_only(bundle: Bundle) -> bool:
    """Whether an upgrade of the package, or the next download, would revert a change to it."""
    directory = bundle.directory
    return directory == DEFAULT_BUNDLE_DIRECTORY or directory.is_relative_to(get_download_directory())


def choose_output_directory(bundle: Bundle, output_directory: Path | None, overwrite: bool) -> Path:
    """Where a changed `bundle` is stored: in `output_directory`, or by default in place."""
    if output_directory is None and is_read_only(bundle):
        raise InputError("A shipped or downloaded bundle is not changed in place: set `output_directory`.")
    directory = bundle.directory if output_directory is None else output_directory
    if not overwrite and directory.resolve() != bundle.directory and get_bundle_version(directory):
        raise InputError(
            f"`output_directory` '{directory}' is not empty. To change the bundle there, pass it as "
            "`bundle`; to discard it, set `overwrite`."
        )
    check_replaceable(directory)
    return directory


def reopen_bundle(bundle: Bundle, output_directory: Path, overwrite: bool) -> Bundle:
    """`bundle` as it is stored now. Call it inside `update_bundle(output_directory)`."""
    choose_output_directory(bundle, output_directory, overwrite)  # another command may have filled it
    stored = apply_cached_captions(Bundle.open(bundle.directory))
    if (stored.manifest.revision, stored.manifest.layer) != (bundle.manifest.revision, bundle.manifest.layer):
        raise InputError(
            f"'{stored.directory}' was rebuilt for another model or layer while this command ran."
        )
    return stored


def check_replaceable(directory: Path) -> None:
    """Raise unless `directory` is absent, is empty, or holds only a bundle's own files."""
    directory = directory.resolve()
    if directory.is_file():
        raise InputError(f"`output_directory` must be a new or empty directory, got the file '{directory}'.")
    if directory == Path.cwd().resolve():
        raise InputError(
            f"`output_directory` is replaced, so it cannot be the current directory '{directory}'."
        )
    if directory.is_relative_to(get_download_directory()):
        raise InputError(
            f"`output_directory` '{directory}' is in the download cache, where a download would revert it."
        )
    stored = open_stored_bundle(directory)
    partial_index = directory / "gallery.partial"  # version 0.1 could leave it when it was killed
    bundle_files = stored.list_files() | {partial_index} if stored else set()
    for path in directory.rglob("*"):
        if path not in bundle_files and not is_os_metadata(path) and (path.is_symlink() or not path.is_dir()):
            raise InputError(
                f"'{directory}' holds other files, such as {path.name}: set `output_directory` to a new or "
                "empty directory."
            )
