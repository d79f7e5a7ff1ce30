"""Where the tiles lie, for the families whose stock processor splits an image."""

import re

from steerscope.models.patch_grid import WHOLE_IMAGE, Box

TILING_MODEL_TYPES = ("idefics3", "smolvlm")


def parse_tile_bounds(prompt: str) -> list[Box]:
    """The bounds of each tile that the processed `prompt` has placeholders for, in the tower's order.

    Each image has its tiles row by row, and then one tile of the whole image.
    """
    bounds: list[Box] = []
    for text in prompt.split("<global-img>")[:-1]:
        cells = [(int(row), int(column)) for row, column in re.findall(r"<row_(\d+)_col_(\d+)>", text)]
        rows, columns = max(cells, default=(1, 1))
        bounds += [((x - 1) / columns, (y - 1) / rows, x / columns, y / rows) for y, x in cells]
        bounds.append(WHOLE_IMAGE)
    return bounds
