"""What labeling stores for search, for finding edits and for the concept probe."""

import json
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from steerscope.steering.attributes.probe import Domain
from steerscope.steering.labeling.color_probe import ColorProbe
from steerscope.steering.labeling.concept_probe import ConceptProbe
from steerscope.steering.labeling.vocabulary import Vocabulary
from steerscope.steering.labeling.word_neurons import WordNeurons


@dataclass(frozen=True, eq=False)
class Concepts:
    vocabulary: Vocabulary
    word_neurons: WordNeurons
    neighbors: Int[np.ndarray, "word rank"]  # the nearest words, by their text embeddings
    probe: ConceptProbe | None  # None if there were too few images
    color: ColorProbe | None = None

    def get_name_score(self, neuron: int, name: str | None) -> float | None:
        """None unless `name` is the word that was scored, which a user's edit may have replaced."""
        best_word = self.vocabulary.words[self.word_neurons.best_words[neuron]]
        return float(self.word_neurons.best_word_scores[neuron]) if name == best_word else None

    @cached_property
    def probe_words(self) -> list[str]:
        return [self.vocabulary.words[index] for index in self.probe.words] if self.probe else []

    def compute_probabilities(self, pooled: Float[np.ndarray, "1 width"]) -> dict[str, float]:
        """For each of `probe_words`, on the image whose last tower layer is `pooled`."""
        probabilities = self.probe.compute_probabilities(pooled)[0].tolist() if self.probe else []
        return dict(zip(self.probe_words, probabilities, strict=True))

    def save(self, path: Path) -> None:
        arrays = {"neighbors": self.neighbors, **vars(self.word_neurons)}
        parts = {
            "probe": self.probe,
            "color": self.color and self.color.probe,
            "domain": self.color and self.color.domain,
        }
        arrays |= {
            f"{prefix}_{name}": array
            for prefix, part in parts.items()
            if part
            for name, array in vars(part).items()
        }
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        save_file(contiguous, path, {"vocabulary": json.dumps(asdict(self.vocabulary))})

    @classmethod
    def load(cls, path: Path, neuron_count: int) -> Self:
        """Raise `ValueError` unless its arrays fit one another and `neuron_count`."""
        arrays = load_file(path)
        with safe_open(path, "numpy") as file:
            vocabulary = Vocabulary(**json.loads(file.metadata()["vocabulary"]))

        def read_fields(dataclass_type: Any, prefix: str = "") -> Any:
            return dataclass_type(*(arrays[prefix + field.name] for field in fields(dataclass_type)))

        probe = read_fields(ConceptProbe, "probe_") if "probe_words" in arrays else None
        color = (
            ColorProbe(read_fields(ConceptProbe, "color_"), read_fields(Domain, "domain_"))
            if "color_words" in arrays
            else None
        )
        concepts = cls(vocabulary, read_fields(WordNeurons), arrays["neighbors"], probe, color)
        word_count = len(vocabulary.words)
        bounds = {"neurons": neuron_count, "best_words": word_count, "neighbors": word_count}
        lengths = dict.fromkeys(["neurons", "correlations", "neighbors"], word_count)
        lengths |= dict.fromkeys(["best_words", "best_word_scores"], neuron_count)
        for name, array in arrays.items():
            is_in_range = name not in bounds or ((array >= 0) & (array < bounds[name])).all()
            if not (is_in_range and np.isfinite(array).all() and len(array) == lengths.get(name, len(array))):
                raise ValueError(f"'{name}' does not fit the vocabulary and the SAE")
        return concepts
