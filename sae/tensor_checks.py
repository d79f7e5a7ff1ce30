"""Checks that an SAE's files hold exactly the tensors that its architecture reads."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError
from torch import Tensor

from steerscope.errors import InputError


def check_tensors(tensors: Mapping[str, Tensor], shapes: Mapping[str, str], architecture: str) -> None:
    """`shapes` has each expected tensor's axis names. An unknown tensor would change the result."""
    unknown, missing = sorted(tensors.keys() - shapes.keys()), sorted(shapes.keys() - tensors.keys())
    if unknown:
        raise InputError(f"The SAE has the tensors {unknown}, which {architecture} does not use.")
    if missing:
        raise InputError(f"The SAE lacks the tensors {missing}, which {architecture} needs.")
    sizes: dict[str, int] = {}
    for name, shape in shapes.items():
        axes, actual = shape.split(), tuple(tensors[name].shape)
        expected = tuple(sizes.setdefault(axis, size) for axis, size in zip(axes, actual, strict=False))
        if len(axes) != len(actual) or expected != actual or 0 in actual:
            raise InputError(f"The SAE's '{name}' must have the axes ({shape}) of {sizes}, got {actual}.")
        if not tensors[name].isfinite().all():
            raise InputError(f"The SAE's '{name}' holds NaN or infinity.")


@contextmanager
def report_incomplete_files(path: Path, library: str) -> Iterator[None]:
    """Turn an error from parsing the SAE at `path`, in the format of `library`, into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        EOFError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RuntimeError,
        SafetensorError,
    ) as error:
        raise InputError(f"'{path}' is not a complete SAE in {library}'s format ({error!r}).") from error
