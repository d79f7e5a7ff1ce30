"""Results as text, JSON and CSV."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TextIO

from steerscope.spreadsheets import format_csv

if TYPE_CHECKING:
    from steerscope.bootstrap import Estimate
    from steerscope.bundle.names import Names
    from steerscope.steering.attributes.attribute import Attribute
    from steerscope.study import KStar, Sweep

SWEEP_TITLES = {"gap": "tower gap", "identity": "identity", "words": "word gap", "named": "identity, named"}
EVALUATION_TITLES = {
    "words": "word gap closed",
    "gap": "tower gap closed",
    "named": "identity kept",
    "own_class": "word gap, to its own class",
    "captions": "captions that follow",
}
RATE_TITLES = {
    "addition": "A search adds a name and keeps the subject",
    "addition_unseen": "  also under an unseen prompt",
    "addition_at_random": "  with random neurons instead",
    "probe_before": "The probe's probability of an added name, before",
    "probe_after": "  after",
    "probe_at_random": "  after a random edit of equal norm",
    "removal": "A search removes the subject",
    "removal_unseen": "  also under an unseen prompt",
    "removal_at_random": "  a random edit of equal norm does too",
    "words_kept": "  the other content words that remain",
    "insertion": "One steering neuron's clamp inserts its word",
    "subject_survives": "  it preserves the subject",
    "insertion_at_random": "A random edit of equal norm inserts that word",
    "subject_survives_at_random": "  it preserves the subject",
}
NAME_TITLE = "name (model-labelled)"
INTERVAL_NOTE = "Brackets are 95% intervals, resampled over objects."


def print_result(result: object, text: str, as_json: bool) -> None:
    print(json.dumps(result, indent=2) if as_json else text)


def format_neurons(neurons: Sequence[dict[str, Any]], *columns: str) -> str:
    def format_row(row: dict[str, Any]) -> list[object]:
        numbers = ("" if row[key] is None else f"{row[key]:.2f}" for key in (*columns, "name_score"))
        return [row["id"], *numbers, row["name"] or "", row["match"] or ""]

    match_title = "match" if any(row["match"] for row in neurons) else ""
    return format_table(["neuron", *columns, "name score", NAME_TITLE, match_title], map(format_row, neurons))


def format_explanation(result: dict[str, Any]) -> str:
    rows = (
        [
            _format_cause(cause) + " (necessary)" * cause["necessary"],
            f"{cause['predicted']:.2f}",
            f"{cause['measured']:.2f}",
            cause["name"] or "",
        ]
        for cause in result["causes"]
    )
    return (
        "{image}: the change in the log-odds of '{word}'{against} without each cause\n{table}\n"
        "Without all of them, its probability after the same words goes from {probability:.1%} to "
        "{probability_without:.1%}, and the model says: {caption_without}"
    ).format(
        **result,
        against=f" against '{result['versus']}', after '{result['prefix']}'," if result["versus"] else "",
        table=format_table(["cause", "predicted", "measured", NAME_TITLE], rows),
    )


def _format_cause(cause: dict[str, Any]) -> str:
    if cause["group"]:
        return f"{len(cause['group'])} neuron edits"
    match cause["edit"]:
        case None:
            return f"neuron {cause['id']}"
        case {"neuron": neuron, "strength": strength}:
            return f"clamp {neuron}={strength:g}"
        case {"neuron": neuron, "factor": factor}:
            return f"scale {neuron}={factor:g}"
        case swap:
            return "swap {attribute}={target}".format_map(swap)


def format_kstar(result: KStar) -> str:
    accuracy = result.probe_accuracy
    count_rows = ([count.components, count.kstar, count.kstar_shuffled] for count in result.by_components)
    lines = [
        f"{result.model}, layer {result.layer}: {result.attribute} ({result.kind}), {result.images} images",
        f"Held-out probe accuracy {format_estimate(accuracy)} on {accuracy['n']} images "
        f"(chance {result.chance:.2f}), R^2 {format_estimate(result.probe_r2)}",
        f"k* = {result.kstar} {list(result.kstar_interval)} of {result.components} components; "
        f"with shuffled labels {result.kstar_shuffled} {list(result.shuffled_interval)}",
        result.verdict,
        "",
        format_table(["components", "k*", "shuffled"], count_rows),
    ]
    if len(result.layers) > 1:
        layer_rows = (
            [
                report.layer,
                format_estimate(report.probe_accuracy),
                f"{report.kstar} {list(report.kstar_interval)}",
                f"{report.kstar_shuffled} {list(report.shuffled_interval)}",
                "yes" if report.distinct else "no",
            ]
            for report in result.layers
        )
        lines += ["", format_table(["layer", "probe accuracy", "k*", "shuffled", "distinct"], layer_rows)]
    return "\n".join([*lines, "", INTERVAL_NOTE])


def format_sweep(result: Sweep) -> str:
    points, notes = result.points, list(result.notes)
    metrics = [name for name in SWEEP_TITLES if getattr(points[0], name)]
    header = ["edit", "K", *(SWEEP_TITLES[name] for name in metrics)]
    rows = [
        [point.method, point.rank, *(format_estimate(getattr(point, name)) for name in metrics)]
        for point in points
    ]
    if points[0].alignment is not None:
        header += ["alignment", "random's"]
        for row, point in zip(rows, points, strict=True):
            row += [f"{point.alignment:.4f}", f"{point.rank / result.width:.4f}"]
    if prediction := result.prediction:
        notes.append(
            f"Over {prediction.points} edits, the word gap's rank correlation with alignment is "
            f"{prediction.alignment:.2f}, and with alignment over a random subspace's "
            f"{prediction.alignment_over_random:.2f}."
        )
    lines = [
        f"{result.model}, layer {result.layer}: {result.attribute} from {result.source} to {result.target}",
        f"{result.protocol.capitalize()} protocol, {result.edited_images} edited images. "
        f"k* = {result.kstar} of {result.components} components; "
        f"with shuffled labels {result.kstar_shuffled}.",
    ]
    return "\n".join([*lines, "", format_table(header, rows), "", *notes, INTERVAL_NOTE])


def write_sweep_csv(result: Sweep, file: TextIO) -> None:
    metadata = {name: getattr(result, name) for name in ("layer", "protocol", "kstar", "kstar_shuffled")}
    rows = []
    for point in result.points:
        row: dict[str, Any] = {"method": point.method, "rank": point.rank}
        for name in SWEEP_TITLES:
            estimate = getattr(point, name) or {}
            row[name] = estimate.get("value")
            row |= {f"{name}_{key}": estimate.get(key) for key in ("low", "high", "n")}
        rows.append(row | {"alignment": point.alignment, **metadata, "components": result.components})
    file.write(format_csv(rows))


def format_attribute(attribute: Attribute) -> str:
    accuracy, spectrum = attribute.report["probe_accuracy"], attribute.spectrum
    return (
        f"Added '{attribute.name}', with the classes {', '.join(attribute.classes)}.\n"
        f"k* = {spectrum.kstar} of {attribute.component_count} components; with shuffled labels "
        f"{spectrum.kstar_shuffled}. Held-out probe accuracy {format_estimate(accuracy)} on "
        f"{accuracy['n']} images."
    )


def format_basis_evaluation(rows: Sequence[dict[str, Any]]) -> str:
    """A table for each direction, with a column for each edit."""
    tables = []
    for source, target in dict.fromkeys((row["source"], row["target"]) for row in rows):
        edits = [row for row in rows if (row["source"], row["target"]) == (source, target)]
        lines = [
            [title, *(format_estimate(edit[name]) for edit in edits)]
            for name, title in EVALUATION_TITLES.items()
        ]
        for attribute in edits[0]["others"]:
            title = f"words for {attribute} (real images: {edits[0]['others_real'][attribute]:.2f})"
            lines.append([title, *(format_estimate(edit["others"][attribute]) for edit in edits)])
        header = [f"{source} to {target}", *(f"{edit['method']}, K={edit['rank']}" for edit in edits)]
        tables.append(format_table(header, lines))
    note = "A dash: the unedited model fails at that readout, so it cannot evaluate an edit."
    if rows[0]["words"] is None:
        note += f"\nThe model cannot see this attribute in held-out words (AUC {rows[0]['words_auc']:.2f})."
    return "\n\n".join([*tables, f"Objects and prompts are held out. {INTERVAL_NOTE}\n{note}"])


def format_names(names: Names, neuron_count: int) -> str:
    lines = [
        f"{len(names.words)} of {neuron_count} neurons have model-labelled names, of which "
        f"{len(set(names.words.values()))} are distinct. {len(names.strengths)} neurons steer alone."
    ]
    if shuffled := names.report.get("shuffled"):
        lines.append("With shuffled labels, {named} are named, with {distinct} names.".format_map(shuffled))
    if (probe := names.report.get("probe")) and probe["scored_words"]:
        lines.append(
            "The concept probe's median AUROC is {median_auroc:.2f}, over {scored_words} words.".format_map(
                probe
            )
        )
    if rates := names.report.get("rates"):
        rows = [
            [title, format_estimate(rates[key]), rates[key]["n"]]
            for key, title in RATE_TITLES.items()
            if rates.get(key)
        ]
        header = [f"On {rates['images']} held-out images", "mean", "n"]
        lines += ["", format_table(header, rows)]
    return "\n".join(lines)


def format_estimate(estimate: Estimate | None) -> str:
    return "{value:z.2f} [{low:z.2f}, {high:z.2f}]".format_map(estimate) if estimate else "-"


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [list(map(str, row)) for row in (header, *rows)]
    first_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = ("  ".join([row[0].ljust(first_width), *map(str.rjust, row[1:], widths)]) for row in cells)
    return "\n".join(map(str.rstrip, lines))
