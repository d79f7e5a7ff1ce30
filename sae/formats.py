"""Finding and reading an SAE in the format of SAELens, sparsify or dictionary_learning."""

from pathlib import Path

from steerscope.errors import InputError
from steerscope.sae.autoencoder import SparseAutoencoder
from steerscope.sae.config import WEIGHTS_FILE
from steerscope.sae.dictionary_learning_format import STATE_DICT_FILE, load_dictionary_learning_sae
from steerscope.sae.sparsify_format import SPARSIFY_WEIGHTS_FILE, load_sparsify_sae

WEIGHTS_FILES = (WEIGHTS_FILE, SPARSIFY_WEIGHTS_FILE, STATE_DICT_FILE)
MAX_LISTED_CHOICES = 5


def find_weights(root: Path, name: str) -> Path:
    """`root` if it is a file, or else the one weights file below it. `name` is `root` as a user gave it."""
    paths = [root] if root.is_file() else sorted(path for it in WEIGHTS_FILES for path in root.rglob(it))
    if not paths:
        raise InputError(f"'{name}' contains no SAE: it has none of {', '.join(WEIGHTS_FILES)}.")
    if len(paths) > 1:
        directories = [path.parent for path in paths]
        choices = directories if len(set(directories)) == len(paths) else paths
        listing = ", ".join(
            f"{name}/{it.relative_to(root).as_posix()}" for it in choices[:MAX_LISTED_CHOICES]
        )
        raise InputError(f"'{name}' contains several SAEs: choose one, such as {listing}.")
    return paths[0]


def load_sae(path: Path) -> SparseAutoencoder:
    """The SAE whose weights file is `path`. The file's name determines the format."""
    if path.name == WEIGHTS_FILE:
        return SparseAutoencoder.load(path.parent)
    if path.name == SPARSIFY_WEIGHTS_FILE:
        return load_sparsify_sae(path)
    if path.suffix == ".pt":  # a checkpoint is named ae_STEP.pt
        return load_dictionary_learning_sae(path)
    raise InputError(f"An SAE's weights file must be one of {', '.join(WEIGHTS_FILES)}, got '{path.name}'.")
