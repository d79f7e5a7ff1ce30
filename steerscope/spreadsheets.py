"""CSV in which users' text stays text."""

import csv
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from io import StringIO


def format_csv(records: Sequence[Mapping[str, object]]) -> str:
    """`records` have the same keys. None and NaN are empty cells."""
    rows: list[Iterable[object]] = (
        [records[0].keys(), *(record.values() for record in records)] if records else []
    )
    csv.writer(buffer := StringIO(), lineterminator="\n").writerows(map(_format_cell, row) for row in rows)
    return buffer.getvalue()


def _format_cell(cell: object) -> object:
    if isinstance(cell, str):
        return re.sub(r"^(?=\s*[=+@-])", "'", cell)  # or a spreadsheet would evaluate it as a formula
    return None if isinstance(cell, float) and math.isnan(cell) else cell
