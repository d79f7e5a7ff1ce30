"""The three kinds of attribute, each reduced to regression targets, classes and class scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float


@dataclass(frozen=True, eq=False)
class Labels:
    kind: str  # continuous, circular or categorical
    classes: tuple[str, ...]
    columns: Float[np.ndarray, "image column"]  # what k* correlates with, and a probe predicts
    members: Bool[np.ndarray, "image class"]
    readout: Float[np.ndarray, "column class"]  # class scores = prediction @ readout + offset
    offset: Float[np.ndarray, " class"]

    @property
    def scores(self) -> Float[np.ndarray, "image class"]:
        """The class scores of a perfect probe."""
        return self.columns @ self.readout + self.offset

    def select_rows(self, rows: np.ndarray) -> "Labels":
        return replace(self, columns=self.columns[rows], members=self.members[rows])


def create_continuous_labels(
    values: Sequence[float], low: str, high: str, reference: Sequence[float] | None = None
) -> Labels:
    """The classes `low` and `high` are the outer quintiles of `reference`, by default of `values`.

    A score is the position between the two classes' means.
    """
    column = np.asarray(values, dtype=float)
    low_threshold, high_threshold = np.quantile(column if reference is None else reference, [0.2, 0.8])
    members = np.stack([column <= low_threshold, column >= high_threshold], axis=1)
    start, end = (column[mask].mean() for mask in members.T)
    span = end - start
    return Labels(
        "continuous",
        (low, high),
        column[:, None],
        members,
        np.array([[-1, 1]]) / span,
        np.array([end, -start]) / span,
    )


def create_circular_labels(degrees: Sequence[float], quadrants: tuple[str, str, str, str]) -> Labels:
    """The classes `quadrants` are centered on 0, 90, 180 and 270 degrees; a score is the cosine component."""
    angles = np.asarray(degrees, dtype=float)
    members = ((angles + 45) // 90 % 4)[:, None] == np.arange(4)
    return Labels(
        "circular",
        quadrants,
        _encode_angles(angles),
        members,
        _encode_angles(90.0 * np.arange(4)).T,
        np.zeros(4),
    )


def create_categorical_labels(values: Sequence[str], classes: Sequence[str]) -> Labels:
    """One-hot `values`: one column for each of `classes`, which is also its score."""
    members = np.asarray(values)[:, None] == np.asarray(classes)
    return Labels(
        "categorical",
        tuple(classes),
        members.astype(float),
        members,
        np.eye(len(classes)),
        np.zeros(len(classes)),
    )


def _encode_angles(degrees: np.ndarray) -> Float[np.ndarray, "angle 2"]:
    return np.stack([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))], axis=1)
