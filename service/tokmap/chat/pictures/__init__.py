"""The tokens that a chat's pictures take. Pillow is imported when the first picture comes."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from tokmap.chat.checks import required
from tokmap.chat.pictures.families import BY_MODEL_TYPE
from tokmap.chat.renderer import Chat, ChatModel
from tokmap.errors import InputError, UnsupportedError
from tokmap.spec import Ids, ModelInfo

# vLLM's limit.
MOST_PICTURES = 999
# More than any model's context.
MOST_TOKENS = 1 << 21


class UnsupportedPart(UnsupportedError):
    reason = "unsupported_part"


class Source(NamedTuple):
    url: str
    # The client's own name for the picture, which takes the place of its hash.
    uuid: object
    param: str


class Placeholder(msgspec.Struct):
    offset: int
    length: Annotated[int, msgspec.Meta(gt=0)]
    # Which tokens of the span the picture's embeddings replace; null for all.
    is_embed: list[bool] | None


class Features(msgspec.Struct):
    """vLLM's `features` as it gives them for `mm_payload: "none"`, without tensors."""

    mm_hashes: dict[str, list[str]]
    mm_placeholders: dict[str, list[Placeholder]]
    kwargs_data: None = None
    kwargs_refs: None = None
    mm_metadata: None = None


def placeholder(info: ModelInfo) -> str | None:
    """What stands for a picture in content that is one string. None if the model's pictures are unknown."""
    family = BY_MODEL_TYPE.get(info.model_type)
    return family.placeholder if family else None


def in_text(text: str, placeholder: str, count: int, param: str) -> str:
    """vLLM puts the pictures that a message's text does not place itself before that text."""
    missing = count - text.count(placeholder)
    if missing < 0:
        raise InputError(f"{param} has {placeholder} more often than it has pictures", param)
    return "\n".join([placeholder] * missing + ([text] if text else []))


def refusal(kind: str, param: str) -> UnsupportedPart:
    """For a part that is not text, when it is not a picture or the model is of no known family."""
    return UnsupportedPart(
        f"{param} is a media part ({kind}). tokmap counts only pictures, and only for Qwen2-VL and later, "
        "Gemma 3 and Gemma 4, which it knows by the model_type in their config.json"
    )


def is_picture(part: dict[str, Any]) -> bool:
    kind = part.get("type")
    return kind == "image_url" or kind == "input_image" or (kind is None and "image_url" in part)


def find(model: ChatModel, chat: Chat) -> list[Source]:
    """The pictures of a chat that has been rendered, which refuses them for a model of any other family."""
    if model.info.model_type not in BY_MODEL_TYPE:
        return []
    found = [
        _source(part, f"messages[{index}].content[{place}]")
        for index, message in enumerate(chat.messages)
        if isinstance(content := message.get("content"), (list, tuple))
        for place, part in enumerate(content)
        if isinstance(part, dict) and is_picture(part)
    ]
    if len(found) > MOST_PICTURES:
        raise InputError(f"The chat has {len(found)} pictures; the limit is {MOST_PICTURES}", "messages")
    if found and (chat.mm_processor_kwargs or chat.media_io_kwargs):
        raise UnsupportedPart("Pictures are not supported with mm_processor_kwargs or media_io_kwargs")
    return found


def _source(part: dict[str, Any], param: str) -> Source:
    given = part.get("image_url")
    url = given.get("url") if isinstance(given, dict) else given
    if url is None:
        raise UnsupportedPart(f"{param} must hold its picture as a data: URL: tokmap keeps no files")
    if required(url, str, f"{param}.image_url")[:5].lower() != "data:":
        raise UnsupportedPart(f"{param} must hold its picture as a data: URL: tokmap never fetches a URL")
    return Source(url, part.get("uuid"), param)


class Pictures:
    """One chat's pictures, and once `expand` has run, their places in its prompt."""

    def __init__(self, model: ChatModel, found: Sequence[Source]) -> None:
        from tokmap.chat.pictures import files

        self._family = family = BY_MODEL_TYPE[model.info.model_type](model)
        self._sources = found
        self._pictures = [files.read(source.url, source.param) for source in found]
        self._cells = [
            family.cells(picture.width, picture.height, source.param)
            for picture, source in zip(self._pictures, found, strict=True)
        ]
        self._lengths = [len(family.before) + cells + len(family.after) for cells in self._cells]
        self._offsets: list[int] = []
        self.tokens = sum(self._lengths)
        if self.tokens > MOST_TOKENS:
            raise InputError(
                f"The pictures take {self.tokens} tokens; the limit is {MOST_TOKENS}", "messages"
            )

    def expand(self, ids: Ids) -> Ids:
        """As in vLLM, the first markers are the pictures', even if a message typed them."""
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
        expanded, self._offsets = family.joined(expanded, offsets)
        return expanded

    def truncate(self, ids: Ids, kept: slice) -> Ids:
        """Cuts the expanded prompt, which must leave every picture whole."""
        start, stop, _ = kept.indices(len(ids))
        if self._offsets[0] < start or self._offsets[-1] + self._lengths[-1] > stop:
            raise InputError("Truncating the prompt would cut or drop a picture", "truncate_prompt_tokens")
        self._offsets = [offset - start for offset in self._offsets]
        return ids[kept]

    def features(self, engine_model: str) -> Features:
        from tokmap.chat.pictures import files

        hashes = [
            files.content_hash(picture, engine_model) if source.uuid is None else f"uuid:{source.uuid}"
            for picture, source in zip(self._pictures, self._sources, strict=True)
        ]
        before, after = [False] * len(self._family.before), [False] * len(self._family.after)
        places = [
            Placeholder(offset, length, before + [True] * cells + after if before else None)
            for offset, length, cells in zip(self._offsets, self._lengths, self._cells, strict=True)
        ]
        return Features({"image": hashes}, {"image": places})
