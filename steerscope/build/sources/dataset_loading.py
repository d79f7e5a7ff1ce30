"""Opening a Hub or local dataset as a stream of rows, through `datasets`."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import datasets

from steerscope.build.sources.splits import choose_split, group_by_split
from steerscope.errors import InputError, format_cause

BUILDERS = {".parquet": "parquet", ".arrow": "arrow", ".tar": "webdataset"}  # in order of preference


def load_hub_dataset(name: str) -> datasets.IterableDataset:
    """`name` is owner/name[:subset][:split]."""
    repo, *parts = name.split(":")
    with translate_errors(name):
        splits = datasets.load_dataset(repo, *parts[:-1], streaming=True)
    return splits[choose_split(repo, list(splits), parts[-1] if parts else None)]


def load_local_dataset(
    name: str, path: Path, files: Sequence[Path], split: str | None
) -> datasets.IterableDataset:
    """`files` are `path` itself, or the data files below it."""
    with translate_errors(name):
        # `save_to_disk` also leaves Arrow files that are not rows, so only its own reader can list them.
        if (path / "dataset_dict.json").is_file() or (path / "state.json").is_file():
            saved = datasets.load_from_disk(str(path.resolve()))
            saved_splits = saved if isinstance(saved, dict) else {str(saved.split or "train"): saved}
            return saved_splits[choose_split(name, list(saved_splits), split)].to_iterable_dataset()
        suffix = min((file.suffix for file in files), key=list(BUILDERS).index)
        root = path if path.is_dir() else path.parent
        splits = group_by_split(root, (file for file in files if file.suffix == suffix))
        chosen = splits[choose_split(name, list(splits), split)]
        patterns = [glob.escape(str(file.absolute())) for file in chosen]
        return datasets.load_dataset(BUILDERS[suffix], data_files=patterns, streaming=True)["train"]


@contextmanager
def translate_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # `datasets` does not wrap the errors of HTTP, fsspec and Arrow
        message = f"'{name}' is not an image directory and cannot be read as a dataset"
        raise InputError(f"{message} ({format_cause(error)}).") from error
