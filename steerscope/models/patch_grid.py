"""How a tower's tokens lie on the image. The grid is stretched over the whole image."""

from dataclasses import dataclass

Box = tuple[float, ...]  # left, top, right, bottom, as fractions of the image's width and height

WHOLE_IMAGE: Box = (0.0, 0.0, 1.0, 1.0)


@dataclass(frozen=True)
class PatchGrid:
    """The tokens are the prefix, such as a CLS token, and then the patches in row-major order."""

    rows: int
    columns: int
    prefix_token_count: int = 0
    bounds: Box = WHOLE_IMAGE  # smaller for a tile of a stock processor

    @property
    def patch_count(self) -> int:
        return self.rows * self.columns

    def get_patch_index(self, x: float, y: float) -> int:
        """The patch at fractions `x` of the width and `y` of the height, from the top left."""
        row, column = min(int(y * self.rows), self.rows - 1), min(int(x * self.columns), self.columns - 1)
        return row * self.columns + column
