"""A text in pieces of a bounded number of tokens. ext/chunk chooses the cuts."""

import functools
from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from tokmap import _kernels
from tokmap.errors import InputError, UnsupportedError
from tokmap.runtime.arguments import integer
from tokmap.runtime.model import CompiledModel

TextFormat = Literal["text", "markdown"]

_MOST_ROOM = 2**32 - 1
# Unicode has no punctuation after its first two planes.
_PUNCTUATION_END = 0x20000


class Chunk(NamedTuple):
    """`text` is the source's `[start:end]`, and `count` its number of ids when it is encoded alone.

    `headings` are those of the Markdown sections that the chunk starts in, outermost first.
    """

    text: str
    start: int
    end: int
    count: int  # type: ignore[assignment]
    headings: list[str]


class Chunking:
    """One checked set of options, for any number of texts."""

    def __init__(
        self,
        model: CompiledModel,
        max_tokens: int | None,
        overlap: int = 0,
        add_special_tokens: bool = True,
        parse_special_tokens: bool = True,
        format: TextFormat = "text",
    ) -> None:
        if format not in get_args(TextFormat):
            raise InputError(f"format must be 'text' or 'markdown', not {format!r}", "format")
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
        self._kernels, self._parse, self._format = model.kernels, parse_special_tokens, format
        self._fill = model.info.roles["fill"] if model.kernels.rewrite and parse_special_tokens else None

    def chunks(self, text: str) -> Iterator[Chunk]:
        if self._fill and self._fill in text:
            raise UnsupportedError(f"a text with {self._fill} cannot be chunked with the engine's ids")
        added, copies, outline = self._added, self._copies, None
        if self._format == "markdown":
            from tokmap.runtime.jobs.markdown import Outline

            outline = Outline(text)
        tables = _marks(), _marks() if text.isascii() else _clusters(), outline.levels if outline else None
        cuts = _kernels.Chunker(self._kernels, text, self._room, self._overlap, self._parse, *tables)
        for start, end, count in cuts:
            headings = outline.headings_at(start) if outline else []
            yield Chunk(text[start:end], start, end, added + copies * count, headings)

    def expected_repeats(self, text: str) -> int:
        """About how many characters the chunks will repeat, found without cutting the text."""
        tokens = self._kernels.count(text, self._parse) if self._overlap else 0
        if tokens <= self._room:
            return 0
        return (tokens - self._overlap) // (self._room - self._overlap) * self._overlap * len(text) // tokens


def _clusters() -> NDArray[np.uint8]:
    """The kernels never read it for ASCII, so such a text is spared the parsing of Unicode's tables."""
    from tokmap import unicode

    return unicode.grapheme_classes()


@functools.cache
def _marks() -> NDArray[np.uint8]:
    """The kind of each character, by the properties with which Unicode finds sentences."""
    import regex

    patterns = [
        (_kernels.MARK_SPACE, r"\p{White_Space}"),
        (_kernels.MARK_NEW_LINE, r"[\n-\r\p{Sentence_Break=Sep}]"),
        (_kernels.MARK_NEW_PAGE, r"[\f\N{PARAGRAPH SEPARATOR}]"),
        (_kernels.MARK_STOP, r"\p{Sentence_Terminal}"),
        (_kernels.MARK_DOT, r"\p{Sentence_Break=ATerm}"),
        (_kernels.MARK_PAUSE, r"[\p{Terminal_Punctuation}--\p{Sentence_Terminal}--\p{ASCII}]"),
        (_kernels.MARK_CLOSER, r"[\p{Sentence_Break=Close}--\p{Open_Punctuation}]"),
        (_kernels.MARK_OPENER, r"\p{Initial_Punctuation}"),
        # What Unicode leaves to each language or format: possible ends of sentences and words, and emphasis.
        (_kernels.MARK_STOP | _kernels.MARK_PAUSE, r"[…\N{GREEK QUESTION MARK}\N{TIBETAN MARK SHAD}]"),
        (_kernels.MARK_PAUSE, r"[\N{ZERO WIDTH SPACE}\N{TIBETAN MARK INTERSYLLABIC TSHEG}]"),
        (_kernels.MARK_CLOSER, r"[*_]"),
    ]
    characters = np.arange(_PUNCTUATION_END, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    marks = np.zeros(0x110000, np.uint8)
    for mark, pattern in patterns:
        marks[[found.start() for found in regex.finditer(pattern, characters, regex.VERSION1)]] |= mark
    return marks
