"""Resolving a model's name to fixed weights."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from steerscope.disk_cache import DiskCache, compute_cache_key
from steerscope.errors import InputError
from steerscope.hub import download_repo
from steerscope.paths import get_cache_directory

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
MODEL_ALIASES = {
    "smolvlm": SMOLVLM,
    "smolvlm2": "HuggingFaceTB/SmolVLM2-500M-Video-Instruct",
    "paligemma": "google/paligemma-3b-mix-224",
    "gemma3": "google/gemma-3-4b-it",
    "llava": "llava-hf/llava-1.5-7b-hf",
    "dinov2": "facebook/dinov2-base",
    "clip": "openai/clip-vit-base-patch16",
    "siglip": "google/siglip-base-patch16-224",
}
PINNED_REVISIONS = {SMOLVLM: "d039ab0d4b9311b617e8ffec1d06c8464364aeb3"}

CONFIG_FILE = "config.json"
ADAPTER_CONFIG_FILE = "adapter_config.json"
CONFIG_FILES = [CONFIG_FILE, ADAPTER_CONFIG_FILE]
REVISION_SEPARATOR = "+"  # between an adapter's own revision and its base model's

# No pickled weights and no code.
FILE_PATTERNS = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model"]


@dataclass(frozen=True)
class Checkpoint:
    id: str  # a Hub id or an absolute directory
    revision: str  # a Hub commit, or a digest of the directory's files
    # The model whose bundle it reuses. It supplies the processor files that a fine-tune was saved without.
    known_base: "Checkpoint | None" = field(default=None, compare=False, repr=False)

    @classmethod
    def resolve(cls, name: str) -> "Checkpoint":
        """The weights that `name`, an alias, a Hub id or a directory, refers to now."""
        checkpoint = _resolve_files(name)
        if checkpoint.id in PINNED_REVISIONS or not (config := checkpoint._read_adapter_config()):
            return checkpoint
        try:
            base = _resolve_files(config["base_model_name_or_path"], config.get("revision"))
        except InputError as error:
            raise InputError(f"{checkpoint.id} is an adapter, and needs its base model. {error}") from error
        if base._read_adapter_config():
            raise InputError(
                f"The base model of the adapter {checkpoint.id} is itself an adapter: {base.id}."
            )
        return cls(checkpoint.id, checkpoint.revision + REVISION_SEPARATOR + base.revision)

    @property
    def adapter_base(self) -> "Checkpoint | None":
        """The weights to which this LoRA adapter is added. None if it is a whole model."""
        base_revision = self.revision.partition(REVISION_SEPARATOR)[2]
        if not base_revision:
            return None
        if not (config := self._read_adapter_config()):
            raise InputError(f"{self.id} has no {ADAPTER_CONFIG_FILE}.")
        return Checkpoint(resolve_model_id(config["base_model_name_or_path"]), base_revision, self.known_base)

    def get_base(self) -> "Checkpoint | None":
        """The model that it was trained from, if that is known."""
        return self.adapter_base or self.known_base

    def read_model_type(self) -> str:
        try:
            return str(json.loads(self.download_config().read_bytes())["model_type"])
        except (OSError, json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            raise InputError(f"{self.id} has no readable {CONFIG_FILE}.") from None

    def download_config(self) -> Path:
        """The model's config. An adapter has its base model's."""
        return (self.adapter_base or self)._download_patterns([CONFIG_FILE]) / CONFIG_FILE

    def download_files(self) -> Path:
        """The checkpoint's files, downloaded on first use."""
        path = Path(self.id)
        if path.is_absolute() and _hash_directory(path) != self._own_revision:
            raise InputError(f"The weights in '{path}' are not those that the bundle was made for.")
        return self._download_patterns(FILE_PATTERNS)

    @property
    def _own_revision(self) -> str:
        return self.revision.partition(REVISION_SEPARATOR)[0]

    def _download_patterns(self, patterns: list[str]) -> Path:
        path = Path(self.id)
        return path if path.is_absolute() else download_repo(self.id, self._own_revision, patterns)

    def _read_adapter_config(self) -> dict[str, Any] | None:
        path = self._download_patterns(CONFIG_FILES) / ADAPTER_CONFIG_FILE
        if not path.exists():
            return None
        try:
            config = dict(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError):
            raise InputError(f"{self.id} has no readable {ADAPTER_CONFIG_FILE}.") from None
        if (peft_type := config.get("peft_type")) != "LORA":
            raise InputError(f"The peft_type of {self.id} must be 'LORA', got {peft_type!r}.")
        if not (name := config.get("base_model_name_or_path")) or not isinstance(name, str):
            raise InputError(f"Set base_model_name_or_path in the {ADAPTER_CONFIG_FILE} of {self.id}.")
        return config


def _resolve_files(name: str, revision: str | None = None) -> Checkpoint:
    """`revision` is a Hub branch, tag or commit. The result's does not yet cover an adapter's base model."""
    model_id = resolve_model_id(name)
    if Path(model_id).is_dir():
        return Checkpoint(model_id, _hash_directory(Path(model_id)))
    if model_id in PINNED_REVISIONS and revision is None:
        return Checkpoint(model_id, PINNED_REVISIONS[model_id])
    return Checkpoint(model_id, download_repo(model_id, revision, CONFIG_FILES).name)


def resolve_model_id(name: str) -> str:
    if name.lower() in MODEL_ALIASES:
        return MODEL_ALIASES[name.lower()]
    return str(Path(name).resolve()) if Path(name).is_dir() else name


def _hash_directory(directory: Path) -> str:
    if not any(directory.glob("*.safetensors")):
        raise InputError(f"'{directory}' holds no model weights in safetensors format.")
    files = sorted(path for pattern in FILE_PATTERNS for path in directory.glob(pattern))
    return _get_digest(tuple((path, path.stat().st_size, path.stat().st_ctime_ns) for path in files))


@cache
def _get_digest(files: tuple[tuple[Path, int, int], ...]) -> str:
    """Cached on disk, since hashing takes seconds a gigabyte. A changed size or ctime is a new key."""
    hash_files = partial(_hash_files, [path for path, *_ in files])
    try:
        return str(
            DiskCache(get_cache_directory() / "digests").get_json(compute_cache_key(files), hash_files)
        )
    except OSError:  # a caption does not need a writable cache
        return hash_files()


def _hash_files(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]
