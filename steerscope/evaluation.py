"""The result of `Lab.evaluate`: a row for each image, and a summary with intervals."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from steerscope.bootstrap import Estimate, estimate_independent_mean, estimate_rate, estimate_rate_change
from steerscope.display import MAX_TABLE_ROWS, render_records, render_table
from steerscope.results import ProbeScores, result_to_json
from steerscope.spreadsheets import format_csv
from steerscope.steering.edits import Edit, edit_to_json
from steerscope.text import is_fluent

CONDITIONS = ("before", "after", "random")
SUMMARY_HEADER = ("measure", "n", "before", "after", "random edit", "after - before", "after - random")
SUMMARY_NOTE = "Brackets are 95% intervals over images. The random edit has the same norm on each patch."

type MeasureKey = tuple[str, Literal["rate", "mean"]]


@dataclass(frozen=True)
class Outcome:
    """One image under one condition. The last three fields have a key for each of the request's words."""

    caption: str
    probe: ProbeScores  # NaN for an attribute whose probe is not valid for the unedited image
    unlike: list[str]  # the attributes whose probes extrapolate
    probabilities: dict[str, float]  # that the answer continues with the word, after `answer_prefix`
    mentions: dict[str, bool]  # whether the caption has the word, a synonym or a kind of it
    concepts: dict[str, float]  # the concept probe's probability, if it can read the word


@dataclass(frozen=True)
class EvaluationRow:
    image: str  # its name in the directory or dataset, its path, or else its index
    error: str | None = None  # why it cannot be read, in which case it has no outcomes
    before: Outcome | None = None
    after: Outcome | None = None
    random: Outcome | None = None  # under a random edit of equal norm

    def list_values(self, outcome: Outcome) -> dict[MeasureKey, float]:
        """The numbers of one of its outcomes."""
        assert self.before is not None
        groups: list[tuple[str, Literal["rate", "mean"], dict[str, Any]]] = [
            ("caption_", "rate", {"changed": outcome.caption != self.before.caption}),
            ("caption_", "rate", {"fluent": is_fluent(outcome.caption)}),
            ("mentions_", "rate", outcome.mentions),
            ("probability_", "mean", outcome.probabilities),
            ("concept_", "mean", outcome.concepts),
            *((f"probe_{name}_", "mean", scores) for name, scores in outcome.probe.items()),
        ]
        return {(prefix + key, kind): it for prefix, kind, values in groups for key, it in values.items()}

    def to_record(self) -> dict[str, Any]:
        """The row as flat columns, each of which ends in its condition."""
        outcomes = {name: outcome for name in CONDITIONS if (outcome := getattr(self, name))}
        values = {name: self.list_values(outcome) for name, outcome in outcomes.items()}
        return (
            {"image": self.image}
            | {f"caption_{name}": outcome.caption for name, outcome in outcomes.items()}
            | {f"{key[0]}_{name}": values[name][key] for key in values.get("before", ()) for name in values}
            | {f"unlike_{name}": " ".join(outcome.unlike) for name, outcome in outcomes.items()}
        )


@dataclass(frozen=True)
class Measure:
    """One quantity over the images that have it. The differences are paired by image."""

    before: Estimate
    after: Estimate
    random: Estimate | None  # None without the control
    change: Estimate  # after - before
    change_over_random: Estimate | None  # after - random


@dataclass(frozen=True, repr=False)
class Evaluation:
    """It iterates over its `rows`."""

    rows: Sequence[EvaluationRow]
    edits: Sequence[Edit]
    prompt: str

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[EvaluationRow]:
        return iter(self.rows)

    def __getitem__(self, index: int) -> EvaluationRow:
        return self.rows[index]

    def __repr__(self) -> str:
        return f"<Evaluation of {len(self)} images, {self.error_count} unreadable>"

    @property
    def error_count(self) -> int:
        return sum(row.error is not None for row in self.rows)

    @cached_property
    def summary(self) -> dict[str, Measure]:
        """By the name of its columns. A probe that is valid for no image is left out."""
        samples: dict[MeasureKey, list[list[float]]] = {}
        for row in self.rows:
            values = [row.list_values(outcome) for outcome in (row.before, row.after, row.random) if outcome]
            for key in values[0] if values else ():
                if not math.isnan(values[0][key]):
                    samples.setdefault(key, []).append([each[key] for each in values])
        return {name: _estimate_measure(np.array(it, float).T, kind) for (name, kind), it in samples.items()}

    def to_records(self) -> list[dict[str, Any]]:
        """A dictionary for each row, all with the same keys."""
        records = [row.to_record() for row in self.rows]
        empty = dict.fromkeys(key for record in records for key in record)
        return [empty | it | {"error": row.error} for it, row in zip(records, self.rows, strict=True)]

    def to_dataframe(self) -> Any:
        """The rows as a `pandas.DataFrame`."""
        import pandas

        return pandas.DataFrame(self.to_records())

    def to_csv(self, path: str | PathLike[str] | None = None) -> str:
        """The rows as CSV, which is also written to `path` if it is given."""
        text = format_csv(self.to_records())
        if path is not None:
            Path(path).write_text(text, encoding="utf-8", newline="")
        return text

    def to_json(self) -> dict[str, Any]:
        summary, rows = result_to_json(self.summary), [result_to_json(asdict(row)) for row in self.rows]
        edits = list(map(edit_to_json, self.edits))
        return {"prompt": self.prompt, "edits": edits, "summary": summary, "rows": rows}

    def list_summary_cells(self) -> list[list[object]]:
        """The summary as text, under `SUMMARY_HEADER`."""
        return [
            [name, measure.before["n"], *map(_format_estimate, vars(measure).values())]
            for name, measure in self.summary.items()
        ]

    def _repr_html_(self) -> str:
        columns = ["image", *(f"caption_{name}" for name in CONDITIONS), "error"]
        records = [{key: it[key] for key in columns if it.get(key)} for it in self.to_records()]
        summary = render_table(SUMMARY_HEADER, self.list_summary_cells(), SUMMARY_NOTE)
        return summary + render_records(records[:MAX_TABLE_ROWS], len(records))


def _estimate_measure(conditions: np.ndarray, kind: str) -> Measure:
    estimate_level = estimate_rate if kind == "rate" else estimate_independent_mean
    estimate_change = estimate_rate_change if kind == "rate" else estimate_independent_mean
    before, after, *control = conditions
    return Measure(
        before=estimate_level(before),
        after=estimate_level(after),
        random=estimate_level(control[0]) if control else None,
        change=estimate_change(after - before),
        change_over_random=estimate_change(after - control[0]) if control else None,
    )


def _format_estimate(estimate: Estimate | None) -> str:
    """Significant digits, since a word's probability may be tiny."""
    if estimate is None:
        return "-"
    return ("{value:z.2g}" + " [{low:z.2g}, {high:z.2g}]" * math.isfinite(estimate["low"])).format_map(
        estimate
    )
