"""The error for a damaged bundle, which names the file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from steerscope.errors import InputError, format_cause

READ_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError, SafetensorError)


@contextmanager
def report_damage(directory: Path, name: str) -> Iterator[Path]:
    """Yield the path of the bundle's file `name`, and attribute any error in the block to it."""
    try:
        yield directory / name
    except READ_ERRORS as error:
        cause = f"it has no entry {error}" if isinstance(error, KeyError) else format_cause(error)
        cause = "the file is missing" if isinstance(error, FileNotFoundError) else cause
        raise InputError(f"The bundle in '{directory}' has a damaged {name}: {cause}.") from error


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
