"""Tables and pictures as HTML, for notebooks. All text is escaped here."""

import math
from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from io import BytesIO
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from PIL import Image

from steerscope.images import ImageLike, read_preview

THUMBNAIL_SIDE = 96
PICTURE_SIDE = 320
HEAT_COLOR = (0, 229, 255)  # few photographs have it
MAX_TABLE_ROWS = 50


class ResultList[T](list[T]):
    """A list of results that have `to_table_row`, which a notebook shows as one table."""

    def __getitem__(self, index: Any) -> Any:
        items = super().__getitem__(index)
        return ResultList(items) if isinstance(index, slice) else items

    def _repr_html_(self) -> str:
        items: list[Any] = self[:MAX_TABLE_ROWS]
        return render_records([item.to_table_row() for item in items], len(self))


class HeatMap(np.ndarray):
    """An array of patch activations, which a notebook shows over its image."""

    _source: ImageLike | None = None  # a slice or a copy has none, and shows as an array

    @classmethod
    def from_activations(cls, activations: np.ndarray, source: ImageLike) -> Self:
        heat_map = activations.view(cls)
        heat_map._source = source
        return heat_map

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]  # arithmetic gives plain arrays and scalars

    def _repr_html_(self) -> str | None:
        if self._source is None:
            return None
        maximum = float(self.max())
        legend = f"Dark is 0, and the strongest tint is {maximum:.3g}." if maximum else "No patch is active."
        return render_table(
            [], [[draw_heat_map(read_preview(self._source, PICTURE_SIDE), self, maximum)]], legend
        )


def draw_heat_map(image: Image.Image, activations: np.ndarray, maximum: float) -> Image.Image:
    """`image`, dimmed where `activations` are 0 and tinted where they reach `maximum`."""
    levels = np.asarray(activations).clip(0) * (255 / maximum if maximum > 0 else 0)
    mask = Image.fromarray(levels.clip(0, 255).astype(np.uint8)).resize(image.size, Image.Resampling.NEAREST)
    dimmed, tinted = (Image.blend(image, Image.new("RGB", image.size, it), 0.55) for it in (0, HEAT_COLOR))
    return Image.composite(tinted, dimmed, mask)


def render_records(records: Sequence[dict[str, object]], total_count: int = 0) -> str:
    """A table with a column for each key. `total_count` is the length from which `records` were cut."""
    note = f"The first {len(records)} of {total_count} rows." if total_count > len(records) else ""
    header = list(dict.fromkeys(key for record in records for key in record))
    rows = ([record.get(key) for key in header] for record in records)
    return render_table(header, rows, note if records else "No results.")


def render_table(header: Sequence[str], rows: Iterable[Sequence[object]], caption: str = "") -> str:
    """A cell is text, a number, None, a PIL image or a list of them."""
    lines = [
        "".join(f'<{tag} style="text-align:left">{_render_cell(cell)}</{tag}>' for cell in row)
        for tag, group in (("th", [header] if header else []), ("td", rows))
        for row in group
    ]
    # The classes keep Jupyter from reading text between dollar signs as TeX.
    return (
        '<table class="tex2jax_ignore mathjax_ignore"><caption style="caption-side:bottom;text-align:left">'
        f"{escape(caption)}</caption>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"
    )


def _render_cell(cell: object) -> str:
    match cell:
        case None:
            return ""
        case Image.Image():
            cell.save(buffer := BytesIO(), "JPEG", quality=85)
            source = f"data:image/jpeg;base64,{b64encode(buffer.getvalue()).decode()}"
            return f'<img alt="" style="display:inline;margin:1px" src="{source}">'
        case list():
            return "".join(map(_render_cell, cell))
        case Real() if not isinstance(cell, Integral):
            return "" if math.isnan(cell) else f"{cell:z.3g}"
    return escape(str(cell))
