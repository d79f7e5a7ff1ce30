"""The splits of a dataset, and the one that a build reads."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from steerscope.errors import InputError

UNNAMED_SPLIT = "default"
# The Hub's conventions. `datasets` applies them only to a directory that holds nothing else.
SHARD_PATTERN = re.compile(r"(?:^|/)data/([\w.]+)-\d{5}-of-\d{5}[^/]*$")
KEYWORD_PATTERN = re.compile(
    r"(?<![a-z])(train(?:ing)?|val(?:id|idation)?|dev|test(?:ing)?|eval(?:uation)?)(?![a-z])"
)


def group_by_split(root: Path, files: Iterable[Path]) -> dict[str, list[Path]]:
    """`files` by the split that their paths below `root` name."""
    splits: dict[str, list[Path]] = {}
    for file in files:
        names = SHARD_PATTERN.findall(file.absolute().as_posix())
        names = names or KEYWORD_PATTERN.findall(file.relative_to(root).as_posix().lower())
        splits.setdefault(names[-1] if names else UNNAMED_SPLIT, []).append(file)
    return splits


def choose_split(name: str, splits: Sequence[str], split: str | None) -> str:
    """`split`, or by default the training split. A test split is the last choice."""
    if split is None:
        split = min(
            splits, key=lambda it: (not it.startswith("train"), it != UNNAMED_SPLIT, it.startswith("test"))
        )
        if len(splits) > 1:
            print(
                f"Reading the split '{split}' of {name}: append :SPLIT to choose from {', '.join(splits)}.",
                file=sys.stderr,
            )
    if split not in splits:
        raise InputError(f"'{name}' has no split '{split}': choose from {', '.join(splits)}.")
    return split
