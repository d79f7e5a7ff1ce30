"""Atomic writes."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory


def write_atomically(path: Path, write: Callable[[Path], object], overwrite: bool = True) -> None:
    """Call `write` on a temporary path, and rename that to `path`.

    Without `overwrite`, a result that another process has written meanwhile stays.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="partial-", dir=path.parent) as directory:
        write(Path(directory, path.name))
        if overwrite or not path.exists():
            Path(directory, path.name).replace(path)
