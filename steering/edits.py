"""Edits are values: a list of them is the whole steering state."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from itertools import groupby
from numbers import Real
from typing import Any, cast

from steerscope.errors import InputError
from steerscope.steering.regions import validate_region
from steerscope.validation import validate_integer

DEFAULT_STRENGTH = 3.0  # for an unnamed neuron: at 1, most of the shipped SAE's do not change the caption
MAX_STRENGTH = 100.0
MIN_GROUPED_CLAMPS = 4


@dataclass(frozen=True)
class Clamp:
    """Set a neuron to a multiple of its scale on the inlier patches.

    Args:
        neuron: The neuron's id.
        strength: The multiple; 0 switches the neuron off. None is the neuron's default strength.
        region: A box (left, top, right, bottom) in fractions of the image, or a list of boxes. None is the
            whole image.
    """

    neuron: int
    strength: float | None = None
    region: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "neuron", validate_integer(self.neuron, "neuron"))
        if self.region is not None:
            object.__setattr__(self, "region", validate_region(self.region))
        if self.strength is not None:
            object.__setattr__(self, "strength", _validate_multiple(self.strength, "strength"))


@dataclass(frozen=True)
class Scale:
    """Multiply a neuron's activation on each inlier patch.

    Args:
        neuron: The neuron's id.
        factor: The multiplier; 0 switches the neuron off, and a negative one pushes the other way.
        region: As for `Clamp`.
    """

    neuron: int
    factor: float
    region: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "neuron", validate_integer(self.neuron, "neuron"))
        object.__setattr__(self, "factor", _validate_multiple(self.factor, "factor"))
        if self.region is not None:
            object.__setattr__(self, "region", validate_region(self.region))


@dataclass(frozen=True)
class Swap:
    """On every token, replace an attribute's subspace with that of a class.

    Args:
        attribute: The attribute's name, such as "size".
        target: The class, such as "large".
        rank: The number of directions to replace. None is the basis's default: k* for "pca".
        basis: "pca" or "aligned".
    """

    attribute: str
    target: str
    rank: int | None = None
    basis: str = "pca"

    def __post_init__(self) -> None:
        for name in ("attribute", "target", "basis"):
            if not isinstance(value := getattr(self, name), str):
                raise InputError(f"{name} must be a string, as in Swap('size', 'large'), got {value!r:.80}.")
        if self.rank is not None:
            object.__setattr__(self, "rank", validate_integer(self.rank, "rank"))


NeuronEdit = Clamp | Scale
Edit = NeuronEdit | Swap


def _validate_multiple(value: object, name: str) -> float:
    if not (isinstance(value, Real) and -MAX_STRENGTH <= cast(float, value) <= MAX_STRENGTH):
        raise InputError(
            f"{name} must be a number from -{MAX_STRENGTH:g} to {MAX_STRENGTH:g}, got {value!r:.80}."
        )
    return float(value)


def group_edits(edits: Iterable[Edit]) -> list[tuple[Edit, ...]]:
    """Each edit alone, except for what a search returns: adjacent scales, or many clamps on one region."""

    def get_key(edit: Edit) -> object:
        return Scale if isinstance(edit, Scale) else edit.region if isinstance(edit, Clamp) else None

    groups: list[tuple[Edit, ...]] = []
    for key, adjacent in groupby(edits, get_key):
        run = tuple(adjacent)
        groups += [run] if key is Scale or (key and len(run) >= MIN_GROUPED_CLAMPS) else zip(run)
    return list(dict.fromkeys(groups))


def edit_to_json(edit: Edit) -> dict[str, Any]:
    return {name: value for name, value in asdict(edit).items() if (name, value) != ("region", None)}


def edit_from_json(fields: Any) -> Edit:
    try:
        return (Scale if "factor" in fields else Clamp if "neuron" in fields else Swap)(**fields)
    except TypeError:
        raise InputError(
            f"An edit must have a neuron, or an attribute and a target, got {fields!r:.80}."
        ) from None
