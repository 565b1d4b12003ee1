"""Gemma 3 and Gemma 4."""

import math

import numpy as np

from tokmap.chat.pictures.families.family import Family, Runs, positive
from tokmap.errors import UnsupportedError
from tokmap.spec import Ids

_GEMMA4_BUDGETS = (70, 140, 280, 560, 1120)


class Gemma3(Family):
    """The same number of tokens for every picture, between blank lines."""

    has_mask = True
    overridable = ("do_pan_and_scan",)

    def _configure(self) -> None:
        self._refuse("do_pan_and_scan", True)
        self.marker = self._role("boi", "<start_of_image>")
        self.filler = self._role("image", "<image_soft_token>")
        one, two, three, four = (self._id("\n" * count) for count in (1, 2, 3, 4))
        cells = positive(self._model.info.processor, "image_seq_length", 256)
        end = self._role("eoi", "<end_of_image>")
        self._span = [(two, 1), (self.marker, 1), (self.filler, cells), (end, 1), (two, 1)]
        self._merges = ((one, two, three), (two, one, three), (two, two, four))

    def span(self, width: int, height: int, param: str) -> Runs:
        return self._span

    def joined(self, ids: Ids, places: list[int]) -> tuple[Ids, list[int]]:
        """The blank lines merge with their neighbours, and each span keeps its length."""
        for left, right, both in self._merges:
            seconds: list[int] = []
            for at in np.flatnonzero((ids[:-1] == left) & (ids[1:] == right)).tolist():
                if not seconds or seconds[-1] != at:
                    ids[at] = both
                    seconds.append(at + 1)
            if seconds:
                ids = np.delete(ids, seconds)
                places = (places - np.searchsorted(seconds, places, "right")).tolist()
        return ids, places


class Gemma4(Family):
    """The picture is scaled to fill a budget of cells, and keeps the whole ones."""

    has_mask = True
    overridable = ("max_soft_tokens",)

    def _configure(self) -> None:
        self._refuse("do_resize", False)
        config, vision = self._model.info.vision, self._vision_config
        self.marker = self.filler = self._role("image", "<|image|>")
        self._start = positive(config, "boi_token_id", 255_999)
        self._end = positive(config, "eoi_token_id", 258_882)
        self._cell = positive(vision, "patch_size", 16) * positive(vision, "pooling_kernel_size", 3)
        unified = self._model.info.model_type == "gemma4_unified"
        self._budget = positive(vision, "num_soft_tokens" if unified else "default_output_length")
        if self._overrides:
            self._budget = positive(self._settings, "max_soft_tokens")
            if self._budget not in _GEMMA4_BUDGETS:
                raise UnsupportedError(f"Pictures need max_soft_tokens to be one of {_GEMMA4_BUDGETS}")

    def span(self, width: int, height: int, param: str) -> Runs:
        scale = math.sqrt(self._budget * self._cell**2 / (width * height))
        count = math.prod(math.floor(scale * side / self._cell) for side in (width, height))
        # A strip too thin for one cell gets one row.
        count = count or min(max(width, height) // min(width, height), self._budget)
        return [(self._start, 1), (self.filler, count), (self._end, 1)]
