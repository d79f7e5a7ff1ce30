"""A bundle's neuron names, and the merge that preserves a user's edits across labeling runs."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from steerscope.steering.edits import Clamp


@dataclass(frozen=True)
class Names:
    """Model-labelled, except where they differ from `generated`."""

    words: Mapping[int, str] = field(default_factory=dict)
    strengths: Mapping[int, float] = field(default_factory=dict)  # the minimum that inserts a word
    report: dict[str, Any] = field(default_factory=dict)  # labeling settings and steering rates
    generated: "Names | None" = None  # before any edit; version 0.1 did not record them

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Names":
        clamps = [Clamp(int(neuron), float(value)) for neuron, value in stored.get("strengths", {}).items()]
        return cls(
            {int(neuron): str(name) for neuron, name in stored["names"].items()},
            {clamp.neuron: clamp.strength for clamp in clamps if clamp.strength},
            stored.get("report", {}),
            cls.from_json(stored["generated"]) if "generated" in stored else None,
        )

    def to_json(self) -> dict[str, Any]:
        stored = {
            "labelled_by": "model",
            "report": self.report,
            "names": self.words,
            "strengths": self.strengths,
        }
        if self.generated is not None:
            stored["generated"] = {"names": self.generated.words, "strengths": self.generated.strengths}
        return stored

    @property
    def has_untracked_edits(self) -> bool:
        """Whether any name may have been edited or deleted without a record of the original."""
        return self.generated is None and bool(self.words or self.strengths)

    def get_inserted_word(self, neuron: int) -> str | None:
        """The word that the neuron's strength put into captions. None unless that strength was measured."""
        generated = self.generated or self
        if neuron not in generated.strengths or self.strengths.get(neuron) != generated.strengths[neuron]:
            return None
        return self.report.get("inserted", {}).get(str(neuron)) or generated.words.get(neuron)

    def find_edited_neurons(self) -> set[int]:
        """The neurons whose name or strength was added, changed or deleted."""
        generated = self.generated or Names()
        changed_words = self.words.items() ^ generated.words.items()
        changed_strengths = self.strengths.items() ^ generated.strengths.items()
        return {neuron for neuron, _ in (*changed_words, *changed_strengths)}

    def mark_as_generated(self) -> "Names":
        return replace(self, generated=Names(self.words, self.strengths))


def interleave_labels(labels: Mapping[int, str]) -> list[int]:
    """The neurons in the order of `labels`, but each label's first before any label's second."""
    counts, ranks = Counter[str](), {}
    for neuron, label in labels.items():
        ranks[neuron] = counts[label]
        counts[label] += 1
    return sorted(labels, key=ranks.__getitem__)


def merge_names(stored: Names, generated: Names) -> Names:
    """The `generated` names, except for the neurons that a user edited in `stored`."""
    if stored.has_untracked_edits:
        # Any stored name may be an edit and any absent one a deletion, so only missing strengths are added.
        strengths = {
            neuron: strength
            for neuron, strength in generated.strengths.items()
            if (neuron, generated.words.get(neuron)) in stored.words.items()
        }
        deleted = _replace_neurons(generated, Names(), stored.find_edited_neurons())
        return Names(stored.words, strengths | dict(stored.strengths), generated.report, deleted)
    edited = stored.find_edited_neurons()
    # An edited neuron keeps its old record, so that it still counts as edited in the next run.
    record = _replace_neurons(generated, stored.generated or Names(), edited)
    return replace(_replace_neurons(generated, stored, edited), report=generated.report, generated=record)


def _replace_neurons(base: Names, source: Names, neurons: set[int]) -> Names:
    def merge_values[T](base_values: Mapping[int, T], source_values: Mapping[int, T]) -> dict[int, T]:
        base_entries = {neuron: value for neuron, value in base_values.items() if neuron not in neurons}
        source_entries = {neuron: value for neuron, value in source_values.items() if neuron in neurons}
        return dict(sorted((base_entries | source_entries).items()))

    return Names(merge_values(base.words, source.words), merge_values(base.strengths, source.strengths))
