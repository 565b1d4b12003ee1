"""Qwen2-VL and its successors."""

import math

from tokmap.chat.pictures.families.family import Family, Runs, check_aspect, positive


class Qwen(Family):
    """One token for each cell of the picture, which is scaled only to keep its area within bounds."""

    overridable = ("min_pixels", "max_pixels", "size")

    def _configure(self) -> None:
        self.marker = self.filler = self._role("image", "<|image_pad|>")
        self._cell = self._merged_patch()
        size = self._settings.get("size") or {"shortest_edge": 56 * 56, "longest_edge": 28 * 28 * 1280}
        # The older names outrank `size`, unless only that was replaced.
        older = dict(self._overrides if "size" in self._overrides else self._settings)
        self._least, self._most = (
            positive(size, edge) if older.get(name) is None else positive(older, name)
            for name, edge in (("min_pixels", "shortest_edge"), ("max_pixels", "longest_edge"))
        )

    def span(self, width: int, height: int, param: str) -> Runs:
        check_aspect(width, height, param)
        return [(self.filler, cells_within(width, height, self._cell, self._least, self._most))]


def cells_within(width: int, height: int, cell: int, least: int, most: int, frames: int = 1) -> int:
    """The cells of a picture that is scaled until its `frames` copies have `least` to `most` pixels."""
    sides = width, height
    count = math.prod(round(side / cell) for side in sides)
    # The order of the operations decides how they round.
    if frames * count * cell**2 > most:
        shrink = math.sqrt(frames * width * height / most)
        return math.prod(max(1, math.floor(side / shrink / cell)) for side in sides)
    if frames * count * cell**2 < least:
        growth = math.sqrt(least / (frames * width * height))
        return math.prod(math.ceil(side * growth / cell) for side in sides)
    return count
