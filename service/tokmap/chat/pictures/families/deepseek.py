"""DeepSeek V4.1."""

import math

from tokmap.chat.pictures.families.family import Family, Runs, cells_over, positive
from tokmap.errors import UnsupportedError


class DeepSeek(Family):
    """A start, rows of cells that each have an end, and an end, all with one id and within one budget."""

    has_mask = True
    needs_processor = False

    def _configure(self) -> None:
        vision = self._vision_config
        if not isinstance(vision, dict) or not vision.get("num_hidden_layers"):
            raise UnsupportedError("Pictures need a vision_config in the model's config.json")
        self.marker = self.filler = self._id("<｜deepseek_image｜>")
        self._patch = positive(vision, "patch_size", 14)
        self._cell_patches = positive(vision, "downsample_ratio", 3)
        self._budget = positive(vision, "max_image_tokens", 1024)
        self._least_pixels = positive(vision, "min_pixels", 295_936)
        self._widest = vision.get("max_wh_ratio") or math.inf
        if not isinstance(self._widest, int | float):
            raise UnsupportedError("Pictures need a number for max_wh_ratio in the model's config")

    def span(self, width: int, height: int, param: str) -> Runs:
        sides = [min(width, height * self._widest), height]
        if (area := sides[0] * height) < self._least_pixels:
            sides = [int(side * (self._least_pixels / area) ** 0.5) for side in sides]
        count = self._tokens(*(math.ceil(side / self._patch) for side in sides))
        return [(self.filler, count if count <= self._budget else self._shrunk(*sides))]

    def _tokens(self, patches_across: int, patches_down: int) -> int:
        across, down = (cells_over(each, self._cell_patches) for each in (patches_across, patches_down))
        return down * (across + 1) + 2

    def _shrunk(self, width: float, height: float) -> int:
        # The grid of the picture's shape that would use the whole budget.
        across = math.sqrt((self._budget - 2) / (height / width) + 0.25) - 0.5
        down = across * (height / width)
        if across < 1:
            return self._budget // 2 * 2
        if down < 1:
            return self._budget
        cell = self._patch * self._cell_patches
        scale = min(math.floor(across) * cell / width, math.floor(down) * cell / height)
        return self._tokens(*(math.floor(side * scale / self._patch) for side in (width, height)))
