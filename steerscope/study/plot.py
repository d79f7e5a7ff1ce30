"""Plots a sweep."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from steerscope.errors import InputError
from steerscope.steering.evaluation.rank_sweep import SweepPoint
from steerscope.study.api import Sweep

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
COLORS = {
    "swap": "#4f46e5",
    "difference of means": "#d97706",
    "random": "#8a93a3",
    "top variance": "#0d9488",
    "aligned": "#db2777",
}
TICKS = (0, 1, 3, 8, 21, 55, 120, 250, 500)


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"The plot's path must end in one of {', '.join(PLOT_SUFFIXES)}, got '{path.name}'.")
    if not path.parent.is_dir():
        raise InputError(f"There is no directory '{path.parent}' for the plot.")


def save_plot(sweep: Sweep, path: str | PathLike[str]) -> None:
    """Plot `sweep` to `path`, a .png, .svg or .pdf. A VLM's words have separate panels."""
    check_plot_path(Path(path))
    panels = [("The tower", "gap", "identity")]
    if sweep.words_auc is not None or sweep.points[0].named:
        panels.append(("The words", "words", "named"))
    panel_count = len(panels) + bool(sweep.prediction)
    figure = Figure((2 + 4.5 * panel_count, 5), layout="constrained")
    all_axes = figure.subplots(1, panel_count, sharey=True, squeeze=False)[0]
    if sweep.prediction:
        _plot_alignment(all_axes[-1], sweep, sweep.prediction.alignment_over_random)
    for axes, (title, gap_field, identity_field) in zip(all_axes, panels, strict=False):
        for method, color in COLORS.items():
            points = [point for point in sweep.points if point.method == method]
            _plot_curve(axes, points, gap_field, color, "-")
            _plot_curve(axes, points, identity_field, color, "--")
        _format_axes(axes, sweep, title, has_no_gap=getattr(sweep.points[0], gap_field) is None)
    first_axes = all_axes[0]
    first_axes.set_ylabel("Gap closed (solid), identity kept (dashed)")
    methods = dict.fromkeys(point.method for point in sweep.points)
    handles = [first_axes.plot([], [], color=COLORS[method], label=method)[0] for method in methods]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    figure.suptitle(
        f"{Path(sweep.model).name}, layer {sweep.layer}: "
        f"{sweep.attribute} from {sweep.source} to {sweep.target}\n{sweep.protocol} protocol, "
        f"{sweep.edited_images} images of {sweep.edited_objects} objects, 95% intervals\n"
        f"k* = {sweep.kstar} of {sweep.components} components; with shuffled labels {sweep.kstar_shuffled}",
        fontsize=10,
        parse_math=False,
    )
    figure.savefig(path, dpi=150)


def _plot_curve(axes: Any, points: Sequence[SweepPoint], field: str, color: str, style: str) -> None:
    rows = [
        (point.rank, estimate["value"], estimate["low"], estimate["high"])
        for point in points
        if (estimate := getattr(point, field))
    ]
    if not rows:
        return
    ranks, value, low, high = np.array(rows).T
    is_swap = points[0].method == "swap"
    if len(points) == 1:
        axes.plot(
            ranks, value, "D", color=color, markerfacecolor=color if style == "-" else "white", zorder=3
        )
        axes.vlines(ranks, low, high, color=color, linewidth=1)
        return
    linewidth, markersize = (2.2, 3) if is_swap else (1, 2)
    axes.plot(ranks, value, style, color=color, linewidth=linewidth, marker="o", markersize=markersize)
    if is_swap or style == "-":
        axes.fill_between(ranks, low, high, color=color, alpha=0.14 if style == "-" else 0.05, linewidth=0)


def _plot_alignment(axes: Any, sweep: Sweep, correlation: float) -> None:
    for point in sweep.points:
        if point.alignment and point.words:
            relative = point.alignment * sweep.width / point.rank
            axes.plot(relative, point.words["value"], "o", color=COLORS[point.method])
    title = f"Word gap against alignment (Spearman {correlation:.2f})"
    axes.set(xlabel="Alignment over a random subspace's", title=title)
    axes.spines[["top", "right"]].set_visible(False)


def _format_axes(axes: Any, sweep: Sweep, title: str, has_no_gap: bool) -> None:
    max_rank = max(1, sweep.kstar, *(point.rank for point in sweep.points))
    axes.set_xscale("function", functions=(lambda rank: np.sqrt(np.abs(rank)), np.square))
    axes.set(
        xlim=(0, 1.03 * max_rank),
        xlabel="Rank K",
        title=title,
        xticks=[tick for tick in TICKS if tick <= max_rank],
    )
    for level in (0, 1):
        axes.axhline(level, color="#ccc", linewidth=0.8, zorder=0)
    axes.axvline(sweep.kstar, color="black", linewidth=0.8)
    axes.text(sweep.kstar, 0.02, " k*", transform=axes.get_xaxis_transform())
    if has_no_gap:
        note = "No gap to close: unedited, this readout\ncannot tell the two classes apart"
        axes.text(0.03, 0.3, note, transform=axes.transAxes, color="#a61b1b", fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
