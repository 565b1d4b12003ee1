"""Llama 4."""

import numpy as np

from tokmap.chat.pictures.families.family import Family, Runs, positive
from tokmap.errors import UnsupportedError

_MOST_TILES = 1024


class Llama4(Family):
    """Rows of square tiles, and then one tile for the whole picture."""

    has_mask = True
    overridable = ("max_patches", "resize_to_max_canvas")

    def _configure(self) -> None:
        self._refuse("do_resize", False)
        vision = self._vision_config
        self.marker, self.filler = self._id("<|image|>"), self._id("<|patch|>")
        self._start, self._end = self._id("<|image_start|>"), self._id("<|image_end|>")
        self._tile_end, self._row_end = self._id("<|tile_x_separator|>"), self._id("<|tile_y_separator|>")
        tile = positive(vision, "image_size", 448)
        shuffle = vision.get("pixel_shuffle_ratio", 0.5) if isinstance(vision, dict) else 0.5
        if not isinstance(shuffle, int | float) or not 0.01 < shuffle <= 1:
            raise UnsupportedError("Pictures need a pixel_shuffle_ratio of up to 1 in the model's config")
        self._tile_tokens = (tile // positive(vision, "patch_size", 14)) ** 2 // round(1 / shuffle**2)
        if (most := positive(self._settings, "max_patches", 16)) > _MOST_TILES:
            raise UnsupportedError(f"Pictures are not supported with max_patches over {_MOST_TILES}")
        grids = [(across, down) for across in range(1, most + 1) for down in range(1, most // across + 1)]
        self._grids = sorted(grids, key=lambda grid: grid[0] * grid[1])
        self._canvases = np.array(self._grids, np.float32) * tile

    def span(self, width: int, height: int, param: str) -> Runs:
        # The processor compares scales in single precision, and takes the smallest grid of the best one.
        scales = (self._canvases / np.array([width, height], np.float32)).min(axis=1)
        if scales.max() >= 1 and not self._settings.get("resize_to_max_canvas"):
            best = np.where(scales >= 1, scales, np.inf).argmin()
        else:
            best = scales.argmax()
        across, down = self._grids[best]
        tile = self.filler, self._tile_tokens
        row = [tile, (self._tile_end, 1)] * (across - 1) + [tile, (self._row_end, 1)]
        rows = row * down if across * down > 1 else []
        return [(self._start, 1), *rows, (self.marker, 1), tile, (self._end, 1)]
