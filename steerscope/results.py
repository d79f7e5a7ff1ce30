"""The result types of `Lab`. Their field names are also the `--json` keys."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, is_dataclass, replace
from os import PathLike
from typing import Any, ClassVar, Self

from PIL import Image

from steerscope.display import THUMBNAIL_SIDE, render_records, render_table
from steerscope.images import read_preview
from steerscope.steering.edits import Edit

ProbeScores = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Neuron:
    id: int
    name: str | None  # model-labelled
    activation: float  # on the queried image or patch; otherwise the maximum in the gallery
    scale: float  # the activation that a clamp of strength 1 sets
    strength: float  # the default for its clamps
    name_score: float | None = None  # the name's held-out correlation; None if it was not scored
    match: str | None = None  # in a search result, why it matched

    _example_paths: ClassVar[Sequence[PathLike[str]]] = ()  # for display; not a field, so not in JSON

    def with_examples(self, paths: Sequence[PathLike[str]]) -> Self:
        """A copy that a notebook shows beside the images at `paths`."""
        neuron = replace(self)
        object.__setattr__(neuron, "_example_paths", paths)
        return neuron

    def to_table_row(self) -> dict[str, object]:
        values = {key.replace("_", " "): it for key, it in asdict(self).items() if it is not None}
        thumbnails = [read_preview(path, THUMBNAIL_SIDE) for path in self._example_paths]
        name = values.pop("name", None)
        return {"id": self.id, "name (model-labelled)": name, "top gallery images": thumbnails} | values

    def _repr_html_(self) -> str:
        return render_records([self.to_table_row()])


@dataclass(frozen=True, kw_only=True)
class NeuronContrast(Neuron):
    """A neuron that is higher on one set of images. `activation` is its mean there."""

    baseline_activation: float  # its mean on the other set
    effect_size: float  # Hedges' g: the difference of the means, in standard deviations
    auroc: float  # the probability that it is higher on an image of the set than on a baseline image
    p_value: float  # by permutation, corrected for the search over all neurons


@dataclass(frozen=True)
class Readout:
    """The caption and the probe scores of an image under one list of edits."""

    caption: str
    complete: bool  # the model generated its end token
    probe: ProbeScores  # NaN for an attribute in the unedited image's `unlike`
    unlike: list[str]  # the attributes for whose probes this image is out of domain
    on_photographs: list[str]  # the attributes that a probe fitted on photographs read


@dataclass(frozen=True)
class Comparison:
    unedited: Readout
    steered: Readout

    def list_table_rows(self) -> list[list[object]]:
        before, after = self.unedited, self.steered
        scores: list[list[object]] = [
            [f"probe: {name} = {key}", score, after.probe[name][key], "extrapolated" * (name in after.unlike)]
            for name, classes in before.probe.items()
            for key, score in classes.items()
            if not math.isnan(score)
        ]
        return [["caption", before.caption, after.caption], *scores]

    def _repr_html_(self) -> str:
        return render_table(["", "unedited", "steered"], self.list_table_rows())


class ComparisonStream(Iterator[Comparison]):
    """A `Comparison` after each token. A notebook finishes it, and shows the last one."""

    def __init__(self, steps: Iterator[Comparison], read_picture: Callable[[], Image.Image]) -> None:
        self._steps, self._read_picture = steps, read_picture

    def __next__(self) -> Comparison:
        self._latest = next(self._steps)
        return self._latest

    def _repr_html_(self) -> str:
        list(self)
        return render_table([], [[self._read_picture()]]) + self._latest._repr_html_()


@dataclass(frozen=True)
class Cause:
    """The change in a word's log-odds if one edit is removed, or one neuron is ablated."""

    id: int | None  # the neuron; None for a swap or a group
    name: str | None
    predicted: float  # to first order, from the gradient
    measured: float
    edit: Edit | None = None  # None if the cause is the neuron's own activation
    necessary: bool = False  # an edit without which the caption lacks the word
    group: list[Edit] = field(default_factory=list)  # if it is several edits; `edit` is their first

    def to_table_row(self) -> dict[str, object]:
        cause = f"{len(self.group)} neuron edits" if self.group else self.edit or f"neuron {self.id}"
        return {
            "cause": f"{cause}{' (necessary)' * self.necessary}",
            "name (model-labelled)": self.name,
            "measured change in log-odds": self.measured,
            "predicted": self.predicted,
        }


@dataclass(frozen=True)
class Explanation:
    word: str
    prefix: str  # the caption before it
    probability: float
    causes: list[Cause]  # necessary edits first, then by the measured decrease
    probability_without: float  # under `edits_without`
    caption_without: str
    edits_without: list[Edit]  # the causal edits removed, and the causal neurons ablated
    log_odds: float  # of `probability`
    versus: str | None = None  # if it is set, each probability is that of `word` given one of the two words

    _pictures: ClassVar[Mapping[int | None, Image.Image]] = {}  # for display; not a field, so not in JSON

    def with_pictures(self, pictures: Mapping[int, Image.Image]) -> Self:
        """A copy that a notebook shows with `pictures`, by neuron id."""
        explanation = replace(self)
        object.__setattr__(explanation, "_pictures", pictures)
        return explanation

    def _repr_html_(self) -> str:
        word = f"“{self.word}”" + (f" against “{self.versus}”" if self.versus else "")
        rows: list[list[object]] = [
            ["probability", self.probability, self.probability_without],
            ["caption", "", self.caption_without],
        ]
        table = render_table([f"{word}, after “{self.prefix}”", "now", "without the causes"], rows)
        return table + render_records(
            [
                it.to_table_row() | {"where it is active, unedited": self._pictures.get(it.id)}
                for it in self.causes
            ]
        )


def result_to_json(result: Any) -> Any:
    """`result` as a JSON value. JSON has no NaN, so a missing score becomes null."""
    if is_dataclass(result) and not isinstance(result, type):
        result = asdict(result)
    if isinstance(result, dict):
        return {key: result_to_json(value) for key, value in result.items()}
    return None if isinstance(result, float) and math.isnan(result) else result
