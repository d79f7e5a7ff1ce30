"""A stored attribute: the subspace that swaps edit and the probe that reads it."""

import json
import shlex
from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from safetensors.numpy import load_file, save_file

from steerscope.errors import InputError
from steerscope.steering.attributes.kstar import Spectrum
from steerscope.steering.attributes.probe import Domain, Probe
from steerscope.steering.attributes.prompts import BUILTIN_PROMPTS, PromptTemplate
from steerscope.steering.edits import Swap

ARRAYS_FILE = "arrays.safetensors"
METADATA_FILE = "attribute.json"


@dataclass(frozen=True, eq=False)
class Basis:
    directions: Float[np.ndarray, "rank width"]  # orthonormal, the most important first
    targets: dict[str, Float[np.ndarray, " width"]]  # for each class that a swap can target
    rank: int  # the default for a swap


@dataclass(frozen=True, eq=False)
class Attribute:
    name: str
    classes: tuple[str, ...]
    spectrum: Spectrum
    prototypes: Float[np.ndarray, "class width"]  # each class's mean pooled activation at the edit layer
    probe: Probe
    domain: Domain
    report: dict[str, Any]  # its training data and held-out scores
    prompts: tuple[PromptTemplate, ...] = ()
    aligned: Basis | None = None  # trained through the frozen model

    @property
    def component_count(self) -> int:
        return len(self.spectrum.directions)

    @property
    def bases(self) -> dict[str, Basis]:
        pca = Basis(
            self.spectrum.directions,
            dict(zip(self.classes, self.prototypes, strict=True)),
            self.spectrum.kstar,
        )
        return {"pca": pca} | ({"aligned": self.aligned} if self.aligned else {})

    def has_same_fit(self, other: "Attribute | None") -> bool:
        """Whether `other` has the same classes, prompts and bases, at the stored precision."""
        return other is not None and self._serialize_fit() == other._serialize_fit()

    def _serialize_fit(self) -> tuple[object, ...]:
        arrays = [
            array for basis in self.bases.values() for array in (basis.directions, *basis.targets.values())
        ]
        return self.classes, self.prompts, [array.astype(np.float32).tobytes() for array in arrays]

    def resolve_swap(self, swap: Swap) -> tuple[Float[np.ndarray, "rank width"], Float[np.ndarray, " width"]]:
        """The directions that `swap` replaces, and the point whose coordinates replace them."""
        if (basis := self.bases.get(swap.basis)) is None:
            advice = ", or train it with `steerscope align`" if swap.basis == "aligned" else ""
            raise InputError(
                f"'{self.name}' has no basis '{swap.basis}': use {' or '.join(self.bases)}{advice}."
            )
        if swap.target not in basis.targets:
            noun = "aligned class" if swap.target in self.classes else "class"
            raise InputError(
                f"'{self.name}' has no {noun} '{swap.target}': "
                f"target must be one of {', '.join(basis.targets)}."
            )
        rank, max_rank = basis.rank if swap.rank is None else swap.rank, len(basis.directions)
        if not 0 <= rank <= max_rank:
            raise InputError(
                f"rank must be from 0 to {max_rank} in the {swap.basis} basis of '{self.name}', got {rank}."
            )
        return basis.directions[:rank], basis.targets[swap.target]

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        arrays = {
            "directions": self.spectrum.directions,
            "prototypes": self.prototypes,
            "probe.weights": self.probe.weights,
            "probe.bias": self.probe.bias,
            "domain.mean": self.domain.mean,
            "domain.spread": self.domain.scale,
            "domain.axes": self.domain.axes,
        }
        if self.aligned:
            arrays["aligned.directions"] = self.aligned.directions
            arrays["aligned.targets"] = np.stack(list(self.aligned.targets.values()))
        arrays = {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}
        save_file(arrays, directory / ARRAYS_FILE)
        metadata = {
            "classes": self.classes,
            "kstar": self.spectrum.kstar,
            "kstar_shuffled": self.spectrum.kstar_shuffled,
            "components": self.component_count,
            "aligned_classes": list(self.aligned.targets) if self.aligned else [],
            "wordings": list(map(asdict, self.prompts)),
            "report": self.report,
        }
        (directory / METADATA_FILE).write_text(json.dumps(metadata, indent=2) + "\n")

    @classmethod
    def load(cls, directory: Path) -> "Attribute":
        arrays = load_file(directory / ARRAYS_FILE)
        metadata = json.loads((directory / METADATA_FILE).read_bytes())
        prompts = BUILTIN_PROMPTS.get(directory.name, ())  # a built-in attribute need not repeat them
        if "wordings" in metadata:
            prompts = tuple(PromptTemplate(**fields) for fields in metadata["wordings"])
        aligned = None
        if classes := metadata.get("aligned_classes"):
            targets = dict(zip(classes, arrays["aligned.targets"], strict=True))
            aligned = Basis(arrays["aligned.directions"], targets, len(arrays["aligned.directions"]))
        return cls(
            name=directory.name,
            classes=tuple(metadata["classes"]),
            spectrum=Spectrum(arrays["directions"], metadata["kstar"], metadata["kstar_shuffled"]),
            prototypes=arrays["prototypes"],
            probe=Probe(arrays["probe.weights"], arrays["probe.bias"]),
            domain=Domain(arrays["domain.mean"], arrays["domain.spread"], arrays["domain.axes"]),
            report=metadata["report"],
            prompts=prompts,
            aligned=aligned,
        )


def list_missing_builtins(names: Collection[str]) -> list[str]:
    """The built-in attributes that are not in `names`, in any letter case."""
    return [name for name in BUILTIN_PROMPTS if name not in map(str.lower, names)]


def format_add_command(bundle_directory: Path) -> str:
    """The command that adds the missing built-in attributes to the bundle in `bundle_directory`."""
    return shlex.join(["steerscope", "attribute", "--builtin", "--bundle", str(bundle_directory)])


def describe_missing_attribute(name: str, names: Collection[str], bundle_directory: Path) -> str:
    """The error message for `name`, which is not among the `names` of the bundle in `bundle_directory`."""
    if names and name not in list_missing_builtins(names):
        return f"attribute must be one of {', '.join(names)}, got {name!r}."
    return (
        f"The bundle has no attribute {name!r}. To add the built-in ones "
        f"({', '.join(list_missing_builtins(names))}), run `{format_add_command(bundle_directory)}`."
    )
