"""The tokens that a chat's pictures take. Pillow is imported when the first picture comes."""

import bisect
import itertools
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from tokmap.chat.pictures.families import BY_MODEL_TYPE
from tokmap.chat.renderer import ChatModel, OverLimit, PictureSource
from tokmap.errors import InputError, UnsupportedError
from tokmap.spec import Ids, ModelInfo

# More than any model's context.
MOST_TOKENS = 1 << 21


class UnsupportedPart(UnsupportedError):
    reason = "unsupported_part"


class Placeholder(msgspec.Struct):
    offset: int
    length: Annotated[int, msgspec.Meta(gt=0)]
    # Which tokens of the span the picture's embeddings replace; null for all.
    is_embed: list[bool] | None


def placeholder(info: ModelInfo) -> str | None:
    """What stands for a picture in content that is one string. None if the model's pictures are unknown."""
    family = BY_MODEL_TYPE.get(info.model_type)
    return family.placeholder if family else None


def refusal(kind: str, param: str) -> UnsupportedPart:
    """For a part that is not text, when it is not a picture or the model is of no known family."""
    return UnsupportedPart(
        f"{param} is a media part ({kind}). tokmap counts only pictures, and only for Qwen2-VL and later, "
        "Gemma 3 and Gemma 4, which it knows by the model_type in their config.json"
    )


def is_picture(part: dict[str, Any]) -> bool:
    kind = part.get("type")
    return kind == "image_url" or kind == "input_image" or (kind is None and "image_url" in part)


class Pictures:
    """One chat's pictures, and once `expand` has run, their places in its prompt."""

    def __init__(self, model: ChatModel, found: Sequence[PictureSource]) -> None:
        from tokmap.chat.pictures import files

        self._family = family = BY_MODEL_TYPE[model.info.model_type](model)
        self.sources = found
        self.files = [files.read(source.url, source.param) for source in found]
        self._cells = [
            family.cells(picture.width, picture.height, source.param)
            for picture, source in zip(self.files, found, strict=True)
        ]
        self._lengths = [len(family.before) + cells + len(family.after) for cells in self._cells]
        self._offsets: list[int] = []
        self.tokens = sum(self._lengths)
        if self.tokens > MOST_TOKENS:
            raise OverLimit(f"The pictures take {self.tokens} tokens; the limit is {MOST_TOKENS}", "messages")

    def expand(self, ids: Ids) -> Ids:
        """The first markers are the pictures', even if a message typed them."""
        return self.expand_with_places(ids, [])[0]

    def expand_with_places(self, ids: Ids, places: list[int]) -> tuple[Ids, list[int]]:
        """As `expand`, with where the tokens at these indices then start."""
        family = self._family
        markers = np.flatnonzero(ids == family.marker)[: len(self._cells)].tolist()
        if len(markers) < len(self._cells):
            raise InputError(
                f"The prompt has places for {len(markers)} of the {len(self._cells)} pictures: "
                "the chat template left some out, or truncation did",
                "messages",
            )
        expanded = np.full(len(ids) - len(markers) + self.tokens, family.filler, np.uint32)
        offsets, read, written = [], 0, 0
        for marker, length in zip(markers, self._lengths, strict=True):
            offset = written + marker - read
            expanded[written:offset] = ids[read:marker]
            read, written = marker + 1, offset + length
            expanded[offset : offset + len(family.before)] = family.before
            expanded[written - len(family.after) : written] = family.after
            offsets.append(offset)
        expanded[written:] = ids[read:]
        added = [0, *itertools.accumulate(length - 1 for length in self._lengths)]
        places = [place + added[bisect.bisect_left(markers, place)] for place in places]
        expanded, moved = family.joined(expanded, offsets + places)
        self._offsets = moved[: len(offsets)]
        return expanded, moved[len(offsets) :]

    def truncate(self, ids: Ids, kept: slice) -> Ids:
        """Cuts the expanded prompt, which must leave every picture whole."""
        start, stop, _ = kept.indices(len(ids))
        if self._offsets[0] < start or self._offsets[-1] + self._lengths[-1] > stop:
            raise InputError("Truncating the prompt would cut or drop a picture", "truncate_prompt_tokens")
        self._offsets = [offset - start for offset in self._offsets]
        return ids[kept]

    def places(self) -> list[Placeholder]:
        before, after = [False] * len(self._family.before), [False] * len(self._family.after)
        return [
            Placeholder(offset, length, before + [True] * cells + after if before else None)
            for offset, length, cells in zip(self._offsets, self._lengths, self._cells, strict=True)
        ]
