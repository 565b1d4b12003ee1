"""Pixtral, Mistral Small 3.1 and their successors, in either of the two ways in which they are published."""

import math

from tokmap.chat.pictures.families.family import Family, Runs, cells_over, positive
from tokmap.errors import InputError, UnsupportedError


class _Rows(Family):
    """The picture is shrunk to a longest side. Each row of its cells ends in a token."""

    has_mask = True
    _cell: int
    _longest: int

    def _configure(self) -> None:
        self.marker = self.filler = self._id("[IMG]")
        self._row_end, self._end = self._id("[IMG_BREAK]"), self._id("[IMG_END]")

    def _rounded(self, side: float) -> int:
        raise NotImplementedError

    def span(self, width: int, height: int, param: str) -> Runs:
        shrink = max(1, max(width, height) / self._longest)
        across, down = (cells_over(self._rounded(side / shrink), self._cell) for side in (width, height))
        if not across or not down:
            raise InputError(f"{param} is too thin to be scaled down", param)
        row = self.filler, across
        return [row, (self._row_end, 1)] * (down - 1) + [row, (self._end, 1)]


class Mistral3(_Rows):
    """With a config.json and a chat template."""

    overridable = ("size",)

    def _configure(self) -> None:
        super()._configure()
        self._refuse("do_resize", False)
        merge = positive(self._model.info.vision, "spatial_merge_size", 2)
        self._cell = positive(self._vision_config, "patch_size", 16) * merge
        self._longest = positive(self._settings.get("size") or {"longest_edge": 1024}, "longest_edge")

    def _rounded(self, side: float) -> int:
        return math.floor(side)


class Tekken(_Rows):
    """In Mistral's own format, whose tokenizer file has the sizes."""

    needs_processor = False
    # The format ignores EXIF data, and the model's processor does not.
    is_turned_surely = False

    def _configure(self) -> None:
        if not (facts := self._model.info.mistral) or not facts.image:
            raise UnsupportedError(
                "Pictures in Mistral's format need a tokenizer file that has their sizes, "
                "compiled by this version of tokmap"
            )
        super()._configure()
        self._cell = positive(facts.image, "image_patch_size") * positive(
            facts.image, "spatial_merge_size", 1
        )
        self._longest = positive(facts.image, "max_image_size")

    def _rounded(self, side: float) -> int:
        return max(round(side), 1)
