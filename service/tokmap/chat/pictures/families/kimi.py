"""Kimi K2.5 and K2.6."""

import math

from tokmap.chat.pictures.families.family import Family, Runs, cells_over, positive


class Kimi(Family):
    """The picture is shrunk to a number of patches in all and along each side, and padded to whole cells."""

    def _configure(self) -> None:
        self.marker = self.filler = self._id("<|media_pad|>")
        given = self._settings.get("media_proc_cfg")
        settings = dict(given) if isinstance(given, dict) else {}
        if isinstance(merge := settings.get("merge_kernel_size"), list) and merge:
            settings["merge_kernel_size"] = merge[0]
        self._patch = positive(settings, "patch_size")
        self._cell = self._patch * positive(settings, "merge_kernel_size")
        self._most_patches = positive(settings, "in_patch_limit")
        self._longest = self._patch * positive(settings, "patch_limit_on_one_side")
        self._fixed = settings.get("fixed_output_tokens") and positive(settings, "fixed_output_tokens")

    def span(self, width: int, height: int, param: str) -> Runs:
        sides = width, height
        patches = math.prod(max(1, side // self._patch) for side in sides)
        scale = min(1, math.sqrt(self._most_patches / patches), self._longest / max(sides))
        scaled = (min(max(1, int(side * scale)), self._longest) for side in sides)
        return [(self.filler, self._fixed or math.prod(cells_over(side, self._cell) for side in scaled))]
