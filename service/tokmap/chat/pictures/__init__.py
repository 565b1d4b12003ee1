"""The tokens that a chat's pictures take. Pillow is imported when the first picture comes."""

import bisect
import itertools
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from tokmap.chat.pictures.families import family_of
from tokmap.chat.pictures.families.family import Runs
from tokmap.chat.renderer import ChatModel, OverLimit, PictureSource
from tokmap.errors import InputError, UnsupportedError
from tokmap.spec import Ids

# More than any model's context.
MOST_TOKENS = 1 << 21
# Of the pictures of one chat that have to be decoded: 250 screenshots.
MOST_DECODED_PIXELS = 1 << 29


class UnsupportedPart(UnsupportedError):
    reason = "unsupported_part"


class Placeholder(msgspec.Struct):
    offset: int
    length: Annotated[int, msgspec.Meta(gt=0)]
    # Which tokens of the span the picture's embeddings replace; null for all.
    is_embed: list[bool] | None


def refusal(kind: str, param: str) -> UnsupportedPart:
    """For a part that is not text, when it is not a picture or the model is of no known family."""
    return UnsupportedPart(
        f"{param} is a media part ({kind}). tokmap counts only pictures, and only for the families that it "
        "knows by the model_type in their config.json: Qwen2-VL and later, Gemma 3 and 4, GLM-V and GLM-5, "
        "Kimi K2.5, Mistral, Llama 4, DeepSeek V4.1 and MiniMax M3"
    )


def is_picture(part: dict[str, Any]) -> bool:
    kind = part.get("type")
    return kind == "image_url" or kind == "input_image" or (kind is None and "image_url" in part)


class Pictures:
    """One chat's pictures, and once `expand` has run, their places in its prompt."""

    def __init__(
        self, model: ChatModel, found: Sequence[PictureSource], spend: Callable[[int], None] | None = None
    ) -> None:
        """`spend` is told a picture's number of pixels before they are decoded, and may raise."""
        from tokmap.chat.pictures import files

        self._family = family = family_of(found[0].family, model, found[0].overrides)
        self._spend, self._decoded_pixels = spend, 0
        self.sources = found
        self.files = [files.read(source.url, source.param, self.before_decoding) for source in found]
        self._spans = [
            (family.turned_span if file.turned else family.span)(file.width, file.height, source.param)
            for file, source in zip(self.files, found, strict=True)
        ]
        self._lengths = [sum(count for _, count in span) for span in self._spans]
        self._offsets: list[int] = []
        self.tokens = sum(self._lengths)
        if self.tokens > MOST_TOKENS:
            raise OverLimit(f"The pictures take {self.tokens} tokens; the limit is {MOST_TOKENS}", "messages")

    def before_decoding(self, pixels: int) -> None:
        self._decoded_pixels += pixels
        if self._decoded_pixels > MOST_DECODED_PIXELS:
            raise UnsupportedPart(f"tokmap decodes at most {MOST_DECODED_PIXELS:,} pixels for one chat")
        if self._spend:
            self._spend(pixels)

    def expand(self, ids: Ids) -> Ids:
        """The first markers are the pictures', even if a message typed them."""
        return self.expand_with_places(ids, [])[0]

    def expand_with_places(self, ids: Ids, places: list[int]) -> tuple[Ids, list[int]]:
        """As `expand`, with where the tokens at these indices then start."""
        markers = np.flatnonzero(ids == self._family.marker)[: len(self._spans)].tolist()
        if len(markers) < len(self._spans):
            raise InputError(
                f"The prompt has places for {len(markers)} of the {len(self._spans)} pictures: "
                "the chat template left some out, or truncation did",
                "messages",
            )
        pieces: list[Ids] = []
        read = 0
        for marker, span in zip(markers, self._spans, strict=True):
            pieces += ids[read:marker], _ids_of(span)
            read = marker + 1
        added = [0, *itertools.accumulate(length - 1 for length in self._lengths)]
        places = [place + added[bisect.bisect_left(markers, place)] for place in markers + places]
        expanded, moved = self._family.joined(np.concatenate([*pieces, ids[read:]]), places)
        self._offsets = moved[: len(markers)]
        return expanded, moved[len(markers) :]

    def truncate(self, ids: Ids, kept: slice) -> Ids:
        """Cuts the expanded prompt, which must leave every picture whole."""
        start, stop, _ = kept.indices(len(ids))
        if self._offsets[0] < start or self._offsets[-1] + self._lengths[-1] > stop:
            raise InputError("Truncating the prompt would cut or drop a picture", "truncate_prompt_tokens")
        self._offsets = [offset - start for offset in self._offsets]
        return ids[kept]

    def places(self) -> list[Placeholder]:
        has_mask, filler = self._family.has_mask, self._family.filler
        return [
            Placeholder(offset, length, (_ids_of(span) == filler).tolist() if has_mask else None)
            for offset, length, span in zip(self._offsets, self._lengths, self._spans, strict=True)
        ]


def _ids_of(span: Runs) -> Ids:
    ids, counts = zip(*span, strict=True)
    return np.repeat(np.array(ids, np.uint32), counts)
