"""MiniMax M3."""

import math

from tokmap.chat.pictures.families.family import Family, Runs, cells_over, check_aspect, positive
from tokmap.errors import InputError, UnsupportedError

_LONGEST_BY_DETAIL = {"low": 672, "auto": 2016, "high": 3584}
_SHORTEST = 168


class MiniMax(Family):
    """The picture is scaled to keep its short and its long side within bounds, and then to whole cells."""

    has_mask = True
    overridable = ("detail", "max_long_side_pixel")

    def _configure(self) -> None:
        self.marker = self.filler = self._id("]<]image[>[")
        self._start, self._end = self._id("]<]start of image[>["), self._id("]<]end of image[>[")
        self._cell = self._merged_patch()
        self._shortest = positive(self._settings, "min_short_side_pixel", _SHORTEST)
        if (detail := str(self._settings.get("detail") or "auto")) not in _LONGEST_BY_DETAIL:
            raise UnsupportedError("Pictures need the processor's detail to be low, auto or high")
        usual = _LONGEST_BY_DETAIL["auto"]
        longest = positive(self._settings, "max_long_side_pixel", usual)
        self._most_cells = (_LONGEST_BY_DETAIL[detail] if longest == usual else longest) // self._cell

    def span(self, width: int, height: int, param: str) -> Runs:
        check_aspect(width, height, param)
        sides = [width, height]
        if width * height < _SHORTEST**2:
            sides = [math.ceil(side * math.sqrt(_SHORTEST**2 / (width * height))) for side in sides]
        if (short := min(sides)) < self._shortest:
            sides = [math.ceil(side * (self._shortest / short)) for side in sides]
        cells = [cells_over(side, self._cell) for side in sides]
        if (long := max(cells)) > self._most_cells:
            cells = [cells_over(each * self._cell * self._most_cells // long, self._cell) for each in cells]
        if not all(cells):
            raise InputError(f"{param} is too thin to be scaled down", param)
        return [(self._start, 1), (self.filler, math.prod(cells)), (self._end, 1)]
