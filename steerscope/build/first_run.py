"""The bundle that the first run of a model builds in the cache."""

import gc
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from steerscope.build.config import DEFAULT_LAYER, BuildConfig
from steerscope.build.fine_tunes import find_reusable_bundle, reuse_bundle
from steerscope.build.merging import TRAINING_KEY, DataLossError
from steerscope.bundle.bundle import GALLERY_DIRECTORY, Bundle
from steerscope.bundle.caption_cache import apply_cached_captions
from steerscope.bundle.locking import get_bundle_version
from steerscope.bundle.resolution import locate_directory
from steerscope.bundle.storage import open_stored_bundle
from steerscope.disk_cache import compute_cache_key
from steerscope.errors import InputError
from steerscope.images import hash_content
from steerscope.models.checkpoint import MODEL_ALIASES, Checkpoint, resolve_model_id
from steerscope.models.config import AUTO_DEVICE, DeviceConfig
from steerscope.paths import DEFAULT_BUNDLE_DIRECTORY, get_cache_directory, is_on_space, is_os_metadata


def open_bundle(
    name: str | None,
    model: str | None = None,
    layer: int | None = None,
    train_images: Sequence[str] = (),
    config: DeviceConfig = AUTO_DEVICE,
) -> Bundle:
    """Open `name`: a directory, a Hub id or a model's alias. It must belong to `model` and `layer`.

    If `model` is a fine-tune whose tower is unchanged up to that layer, the result is its copy of the bundle.
    Without `name`, it is the bundle of `model`, which a first run builds on `train_images` with `config`.
    """
    if name is not None and not (name.lower() in MODEL_ALIASES and not get_bundle_version(Path(name))):
        if train_images:
            raise InputError("`train_images` builds a new bundle, so it cannot be combined with `bundle`.")
        bundle = Bundle.open(locate_directory(name, "bundle"))
    else:
        bundle = _open_model_bundle(name or model, layer, train_images, config)
    bundle = apply_cached_captions(bundle)
    manifest = bundle.manifest
    if layer is not None and layer != manifest.layer:
        raise InputError(f"The bundle was made for layer {manifest.layer}, not layer {layer}.")
    if model is None or resolve_model_id(model) == manifest.model:
        return bundle
    if Path(model).is_dir() and (checkpoint := Checkpoint.resolve(model)).revision == manifest.revision:
        return _set_model_id(bundle, checkpoint)
    message = f"The bundle was made for {manifest.model}, not for {resolve_model_id(model)}"
    if not _may_be_fine_tune(model):
        raise InputError(f"{message}.")
    try:
        checkpoint = Checkpoint.resolve(model)
        reused = reuse_bundle(bundle, checkpoint)
    except InputError as error:
        raise InputError(f"{message}: {error}") from error
    return _set_model_id(reused, checkpoint)


def _may_be_fine_tune(model: str) -> bool:
    """The models that have an alias all have different towers, so none is downloaded for a comparison."""
    return resolve_model_id(model) not in MODEL_ALIASES.values()


def _set_model_id(bundle: Bundle, checkpoint: Checkpoint) -> Bundle:
    """The same weights may since have moved to another directory."""
    return replace(bundle, manifest=replace(bundle.manifest, model=checkpoint.id))


def _open_model_bundle(
    model: str | None, layer: int | None, train_images: Sequence[str], config: DeviceConfig
) -> Bundle:
    """The shipped bundle if it is for this model; otherwise one in the cache, which is reused or built."""
    shipped = Bundle.open(DEFAULT_BUNDLE_DIRECTORY)
    if model is None or resolve_model_id(model) == shipped.manifest.model:
        if train_images:
            raise InputError(
                "The shipped bundle needs no `train_images`: to train a new one, run `steerscope build`."
            )
        return shipped
    model, layer = resolve_model_id(model), DEFAULT_LAYER if layer is None else layer
    # A local model's weights can change under the same path. A Hub model stays at its bundle's revision.
    model_key = (
        Checkpoint.resolve(model).revision if Path(model).is_dir() else re.sub(r"[^\w.-]", "--", model)
    )
    directory = get_cache_directory() / "bundles" / f"{model_key}-layer{layer}"
    may_reuse = _may_be_fine_tune(model) and not train_images and not get_bundle_version(directory)
    if may_reuse and (reused := find_reusable_bundle(Checkpoint.resolve(model), layer)):
        return reused
    return _open_or_build_bundle(directory, model, layer, train_images, config)


def _open_or_build_bundle(
    directory: Path, model: str, layer: int, train_images: Sequence[str], config: DeviceConfig
) -> Bundle:
    """The bundle in `directory`, built if it is missing or if the content of `train_images` has changed."""
    stamp_path = directory.with_name(f"{directory.name}.sources")
    stored = open_stored_bundle(directory)
    if stored and (not train_images or _is_up_to_date(stored, stamp_path, train_images)):
        return stored
    if is_on_space():
        raise InputError(
            f"A Space's disk does not persist, so it cannot build a bundle for {model}: build and publish "
            "one elsewhere, and set STEERSCOPE_BUNDLE to its Hub id."
        )
    print(f"{model} needs its own bundle, which is built once and cached in {directory}.", file=sys.stderr)
    from steerscope.build.pipeline import build_bundle  # imports torch

    fingerprints = [_list_file_times(train_images), _hash_contents(train_images)]
    images = str(DEFAULT_BUNDLE_DIRECTORY / GALLERY_DIRECTORY)
    build_config = BuildConfig(images, directory, model, layer, tuple(train_images))
    try:
        build_bundle(replace(build_config, captions=False, device_config=config))
    except DataLossError as error:
        command = ["steerscope", "build", "--model", model, "--layer", str(layer), "--out", str(directory)]
        command += ["--images", images, *(f"--train-images={name}" for name in train_images)]
        raise InputError(
            f"`train_images` differs from what the bundle was trained on. {error.summary} Omit "
            f"`train_images` to use the bundle as it is, or discard them with `{shlex.join(command)} "
            "--no-captions --replace`."
        ) from error
    gc.collect()  # the build's copy of the model must be freed before the next one loads
    bundle = Bundle.open(directory)
    stamp_path.write_text("\n".join([*fingerprints, _get_training_key(bundle)]), encoding="utf-8")
    return bundle


def _is_up_to_date(bundle: Bundle, stamp_path: Path, sources: Sequence[str]) -> bool:
    """The stamp's lines are the files' times, their digest and the SAE's key. Version 0.1 wrote the first."""
    stamp = stamp_path.read_text(encoding="utf-8", errors="replace") if stamp_path.exists() else ""
    file_times, digest, training_key = (*stamp.split("\n"), "", "")[:3]
    if training_key != _get_training_key(bundle):
        return False
    return file_times == _list_file_times(sources) or digest == _hash_contents(sources)


def _get_training_key(bundle: Bundle) -> str:
    return bundle.manifest.made_with.get(TRAINING_KEY, "")


def _list_files(source: Path) -> list[Path]:
    return [path for path in (source, *sorted(source.rglob("*"))) if path.is_file()]


def _list_file_times(sources: Sequence[str]) -> str:
    """A fingerprint that reads no file."""
    paths = [path for source in sources for path in _list_files(Path(source))]
    files = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return repr((list(sources), files))


def _hash_contents(sources: Sequence[str]) -> str:
    """A digest that ignores the files' names and times. A Hub dataset is identified by its id."""
    digests = [
        sorted(hash_content(path) for path in _list_files(Path(source)) if not is_os_metadata(path)) or source
        for source in sources
    ]
    return compute_cache_key(digests)
