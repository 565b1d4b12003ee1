"""A text in pieces of a bounded number of tokens. ext/chunk chooses the cuts."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokmap import _kernels
from tokmap.errors import InputError
from tokmap.runtime.arguments import integer
from tokmap.runtime.model import CompiledModel

_MOST_ROOM = 2**32 - 1


class Chunk(NamedTuple):
    """`text` is the source's `[start:end]`, and `count` its number of ids when it is encoded alone."""

    text: str
    start: int
    end: int
    count: int  # type: ignore[assignment]


class Chunking:
    """One checked set of options, for any number of texts."""

    def __init__(
        self,
        model: CompiledModel,
        max_tokens: int | None,
        overlap: int = 0,
        add_special_tokens: bool = True,
        parse_special_tokens: bool = True,
    ) -> None:
        limit = model.info.max_length if max_tokens is None else integer(max_tokens, "max_tokens")
        if limit is None:
            raise InputError("this tokenizer states no maximum length; give max_tokens", "max_tokens")
        places = [part.text for part in model.layout(False, bool(add_special_tokens))]
        # A template may hold the text more than once, or not at all.
        self._added, self._copies = places.count(None), places.count(0)
        room, copies = limit - self._added, self._copies or 1
        if room < copies:
            reason = f": the model adds {self._added} special tokens" if self._added else ""
            raise InputError(f"max_tokens of {limit} leaves no room for text{reason}", "max_tokens")
        if not 0 <= (overlap := integer(overlap, "overlap")) < room:
            message = f"overlap must be from 0 to {room - 1}, to leave each chunk room for new text"
            raise InputError(message, "overlap")
        self._room = min(room // copies, _MOST_ROOM) if self._copies else _MOST_ROOM
        self._overlap = min(overlap // copies, self._room - 1)
        self._engine, self._parse = model.kernels, parse_special_tokens

    def cuts(self, text: str) -> Iterator[tuple[int, int, int]]:
        """Each chunk's start, end and count."""
        added, copies = self._added, self._copies
        clusters = _marks() if text.isascii() else _clusters()
        found = _kernels.Chunker(
            self._engine, text, self._room, self._overlap, self._parse, _marks(), clusters
        )
        return ((start, end, added + copies * count) for start, end, count in found)

    def chunks(self, text: str) -> Iterator[Chunk]:
        return (Chunk(text[start:end], start, end, count) for start, end, count in self.cuts(text))


def _clusters() -> NDArray[np.uint8]:
    """Never read for ASCII, which so is spared the parsing of Unicode's tables."""
    from tokmap import unicode

    return unicode.grapheme_classes()


@functools.cache
def _marks() -> NDArray[np.uint8]:
    line = _kernels.MARK_SPACE | _kernels.MARK_NEW_LINE
    characters = {
        _kernels.MARK_SPACE: "\t \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B))),
        line: "\n\v\r\x85\u2028",
        line | _kernels.MARK_NEW_PAGE: "\f\u2029",
        _kernels.MARK_STOP: ".!?…‼⁇⁈⁉\u037e։؟۔܀।॥᙮᠃",
        _kernels.MARK_STOP | _kernels.MARK_TIGHT: "。！？｡።፧။។៕།",
        _kernels.MARK_PAUSE | _kernels.MARK_TIGHT: "，、；：､፡၊་\u200b",
        _kernels.MARK_CLOSER: "\"')]*_’”»›」』）】》〉",
    }
    marks = np.zeros(0x110000, np.uint8)
    for mark, members in characters.items():
        marks[[*map(ord, members)]] = mark
    return marks
