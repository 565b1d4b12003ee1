"""How each family of models spends tokens on a picture of a given size."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from tokmap.chat.renderer import ChatModel
from tokmap.errors import InputError, UnsupportedError
from tokmap.spec import Ids


class Family:
    """A picture is one `marker` in the template's output, which gives way to a run of `filler`."""

    # What stands for a picture when the template takes content as one string.
    placeholder: ClassVar[str]
    marker: int
    filler: int
    # The ids around the run, which belong to the picture's span.
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    def __init__(self, model: ChatModel) -> None:
        self._model = model
        self._settings: Mapping[str, Any] = model.info.processor.get("image_processor") or {}
        if not self._settings or not isinstance(self._settings, dict):
            raise UnsupportedError(
                "Pictures need the model's preprocessor_config.json or processor_config.json; "
                "compile the tokenizer from a folder that has it"
            )

    def cells(self, width: int, height: int, param: str) -> int:
        """The length of the run."""
        raise NotImplementedError

    def joined(self, ids: Ids, offsets: list[int]) -> tuple[Ids, list[int]]:
        """The prompt once its pictures are in it, and where their spans begin."""
        return ids, offsets

    def _id(self, token: str) -> int:
        found = self._model.token_to_id(token)
        if found is None:
            raise UnsupportedError(f"Pictures need the token {token!r}, which this tokenizer lacks")
        return found

    def _role(self, role: str, usual: str) -> int:
        return self._id(self._model.info.roles.get(role, usual))

    def _refuse(self, setting: str, value: bool) -> None:
        if self._settings.get(setting) is value:
            raise UnsupportedError(f"Pictures are not supported with {setting} set to {str(value).lower()}")


def _positive(settings: object, name: str, default: int | None) -> int:
    value = settings.get(name) if isinstance(settings, dict) else None
    value = default if value is None else value
    if type(value) is not int or not 0 < value < 2**40:
        raise UnsupportedError(f"Pictures need a positive integer for {name} in the model's config")
    return value


class Qwen(Family):
    """One token for each cell of the picture, which is scaled only to keep its area within bounds."""

    placeholder = "<|vision_start|><|image_pad|><|vision_end|>"
    _MOST_ASPECT = 200

    def __init__(self, model: ChatModel) -> None:
        super().__init__(model)
        self._refuse("do_resize", False)
        settings = self._settings
        self.marker = self.filler = self._role("image", "<|image_pad|>")
        self._cell = _positive(settings, "patch_size", 14) * _positive(settings, "merge_size", 2)
        size = settings.get("size") or {"shortest_edge": 56 * 56, "longest_edge": 28 * 28 * 1280}
        self._least, self._most = (
            _positive(size, edge, None) if settings.get(name) is None else _positive(settings, name, None)
            for name, edge in (("min_pixels", "shortest_edge"), ("max_pixels", "longest_edge"))
        )

    def cells(self, width: int, height: int, param: str) -> int:
        if max(width, height) > self._MOST_ASPECT * min(width, height):
            raise InputError(f"{param} has one side over {self._MOST_ASPECT} times the other", param)
        cell, sides = self._cell, (width, height)
        count = math.prod(round(side / cell) for side in sides)
        # The order of the operations decides how they round.
        if count * cell**2 > self._most:
            shrink = math.sqrt(width * height / self._most)
            return math.prod(max(1, math.floor(side / shrink / cell)) for side in sides)
        if count * cell**2 < self._least:
            growth = math.sqrt(self._least / (width * height))
            return math.prod(math.ceil(side * growth / cell) for side in sides)
        return count


class Gemma3(Family):
    """The same number of tokens for every picture, between blank lines."""

    placeholder = "<start_of_image>"

    def __init__(self, model: ChatModel) -> None:
        super().__init__(model)
        self._refuse("do_pan_and_scan", True)
        self._cells = _positive(model.info.processor, "image_seq_length", 256)
        self.marker = self._role("boi", "<start_of_image>")
        self.filler = self._role("image", "<image_soft_token>")
        one, two, three, four = (self._id("\n" * count) for count in (1, 2, 3, 4))
        self.before, self.after = (two, self.marker), (self._role("eoi", "<end_of_image>"), two)
        self._merges = ((one, two, three), (two, one, three), (two, two, four))

    def cells(self, width: int, height: int, param: str) -> int:
        return self._cells

    def joined(self, ids: Ids, offsets: list[int]) -> tuple[Ids, list[int]]:
        """The blank lines merge with their neighbours, and each span keeps its length."""
        for left, right, both in self._merges:
            seconds: list[int] = []
            for at in np.flatnonzero((ids[:-1] == left) & (ids[1:] == right)).tolist():
                if not seconds or seconds[-1] != at:
                    ids[at] = both
                    seconds.append(at + 1)
            if seconds:
                ids = np.delete(ids, seconds)
                offsets = (offsets - np.searchsorted(seconds, offsets, "right")).tolist()
        return ids, offsets


class Gemma4(Family):
    """The picture is scaled to fill a budget of cells, and keeps the whole ones."""

    placeholder = "<|image|>"

    def __init__(self, model: ChatModel) -> None:
        super().__init__(model)
        self._refuse("do_resize", False)
        config = model.info.vision
        vision = config.get("vision_config")
        self.marker = self.filler = self._role("image", "<|image|>")
        self.before = (_positive(config, "boi_token_id", 255_999),)
        self.after = (_positive(config, "eoi_token_id", 258_882),)
        self._cell = _positive(vision, "patch_size", 16) * _positive(vision, "pooling_kernel_size", 3)
        unified = model.info.model_type == "gemma4_unified"
        self._budget = _positive(vision, "num_soft_tokens" if unified else "default_output_length", None)

    def cells(self, width: int, height: int, param: str) -> int:
        scale = math.sqrt(self._budget * self._cell**2 / (width * height))
        count = math.prod(math.floor(scale * side / self._cell) for side in (width, height))
        # A strip too thin for one cell gets one row.
        return count or min(max(width, height) // min(width, height), self._budget)


_QWEN = "qwen2_vl qwen2_5_vl qwen3_vl qwen3_vl_moe qwen3_5 qwen3_5_moe qwen4_exp"
BY_MODEL_TYPE: dict[str | None, type[Family]] = {
    **dict.fromkeys(_QWEN.split(), Qwen),
    "gemma3": Gemma3,
    "gemma4": Gemma4,
    "gemma4_unified": Gemma4,
}
