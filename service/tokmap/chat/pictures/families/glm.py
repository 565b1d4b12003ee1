"""GLM-4.1V to GLM-4.6V, GLM-OCR and GLM-5."""

import bisect
import math

from tokmap.chat.pictures.families.family import Family, Runs, cells_over, check_aspect, positive
from tokmap.chat.pictures.families.qwen import cells_within


class _Glm(Family):
    def _configure(self) -> None:
        self.marker = self.filler = self._role("image", "<|image|>")
        # A picture is scaled to whole blocks, each of which has this many cells along a side.
        self._block_cells = positive(self._settings, "patch_expand_factor", 1)
        self._block = self._merged_patch() * self._block_cells


class Glm4(_Glm):
    """As Qwen, but a thin picture is enlarged first, and the bounds are for a picture's copies in time."""

    overridable = ("size",)

    def _configure(self) -> None:
        super()._configure()
        size = self._settings.get("size") or {"shortest_edge": 112 * 112, "longest_edge": 28 * 28 * 15000}
        self._bounds = positive(size, "shortest_edge"), positive(size, "longest_edge")
        self._frames = positive(self._settings, "temporal_patch_size", 2)

    def span(self, width: int, height: int, param: str) -> Runs:
        if min(width, height) < self._block:
            growth = self._block / min(width, height)
            width, height = int(width * growth), int(height * growth)
        check_aspect(width, height, param)
        blocks = cells_within(width, height, self._block, *self._bounds, self._frames)
        return [(self.filler, blocks * self._block_cells**2)]


class Glm5(_Glm):
    """The picture is padded to whole blocks, and scaled only to keep their number within bounds."""

    overridable = ("min_image_tokens", "max_image_tokens")
    # Its decoder is not Pillow, and finds EXIF data in fewer places.
    is_turned_surely = False

    def _configure(self) -> None:
        super()._configure()
        self._least = positive(self._settings, "min_image_tokens", 16)
        self._most = positive(self._settings, "max_image_tokens", 8000)

    def span(self, width: int, height: int, param: str) -> Runs:
        def blocks_at(new_height: int) -> int:
            return self._blocks(max(1, math.floor(width * new_height / height)), new_height)

        check_aspect(width, height, param)
        blocks = self._blocks(width, height)
        if blocks < self._least:
            growth = math.sqrt(self._least * self._block**2 / (width * height))
            blocks = self._blocks(math.ceil(width * growth), math.ceil(height * growth))
        if blocks > self._most:
            tallest = bisect.bisect_right(range(1, height + 1), self._most, key=blocks_at)
            blocks = blocks_at(tallest) if tallest else 1
        return [(self.filler, blocks * self._block_cells**2)]

    def _blocks(self, width: int, height: int) -> int:
        return cells_over(width, self._block) * cells_over(height, self._block)
