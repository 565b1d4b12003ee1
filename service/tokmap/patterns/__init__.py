"""Runs the Split and Replace patterns that no kernel covers, with the reference's results.

No Python engine has the reference's syntax or its Unicode tables. So a pattern is parsed here, and the
characters that it cannot tell apart are given one symbol. The `regex` package then matches a pattern over
those few symbols against the text rewritten in them, and never consults a Unicode table of its own.
"""

import functools
import itertools
from array import array
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import regex

from tokmap import unicode
from tokmap.errors import FileError, UnsupportedError
from tokmap.patterns import charsets
from tokmap.patterns.parser import Parser

_MAX_SYMBOLS = 1024


@functools.lru_cache(maxsize=64)
def compile(pattern: str, dialect: str) -> Callable[[bytes], bytes]:
    """A function from UTF-8 text to its successive matches, as native uint32 (start, end) byte offsets.

    `dialect` is "oniguruma" or "tiktoken". Empty matches count, unless one directly follows a match.
    """
    if dialect not in ("oniguruma", "tiktoken"):
        raise UnsupportedError(f"the regex dialect {dialect!r} is not supported")
    parsed = Parser(pattern, oniguruma=dialect == "oniguruma").parse()
    sets = dict.fromkeys(part for part in parsed.parts if isinstance(part, int))
    alphabet = _alphabet(sets)
    spelled = {members: _spell(members, alphabet) for members in sets}
    engine = regex.compile("".join(spelled[p] if isinstance(p, int) else p for p in parsed.parts), regex.V0)
    symbols = _symbol_table(alphabet)

    def find_all(text: bytes) -> bytes:
        try:
            rewritten = text.decode().translate(symbols)
        except UnicodeDecodeError:
            raise FileError("the .tok file is damaged: its tables give text that is not UTF-8") from None
        if parsed.may_be_empty:
            spans = _spans_with_empty(engine, rewritten)
        else:
            spans = map(regex.Match.span, engine.finditer(rewritten))
        offsets = array("I", itertools.chain.from_iterable(spans))
        if len(rewritten) == len(text) or not offsets:
            return offsets.tobytes()
        character_starts = np.flatnonzero(np.frombuffer(text + b"\0", np.int8) >= -0x40)
        return character_starts[offsets].astype(np.uint32).tobytes()

    return find_all


def may_match_empty(pattern: str, dialect: str) -> bool:
    return Parser(pattern, oniguruma=dialect == "oniguruma").parse().may_be_empty


def _alphabet(sets: Iterable[int]) -> list[int]:
    """The fewest groups of characters such that each set is a union of groups."""
    groups = [charsets.EVERYTHING]
    for members in sets:
        for index in range(len(groups)):
            inside = groups[index] & members
            if inside and inside != groups[index]:
                groups[index] ^= inside
                groups.append(inside)
        if len(groups) > _MAX_SYMBOLS:
            raise UnsupportedError(f"a regex may tell at most {_MAX_SYMBOLS} kinds of character apart")
    return groups


def _spell(members: int, alphabet: list[int]) -> str:
    listed = "".join(f"\\u{symbol:04x}" for symbol, group in enumerate(alphabet) if group & members)
    return f"[{listed}]" if listed else r"\uffff"


def _symbol_table(alphabet: list[int]) -> str:
    symbols = np.zeros(unicode.CODE_POINTS, "<u2")
    for symbol, group in enumerate(alphabet):
        mask = charsets.mask(group)
        symbols[: len(mask)][mask] = symbol
    return symbols.tobytes().decode("utf-16-le")


def _spans_with_empty(engine: regex.Pattern[str], text: str) -> Iterator[tuple[int, int]]:
    """Unlike finditer, never looks for a longer match where it found an empty one."""
    position, last_end = 0, -1
    while position <= len(text) and (found := engine.search(text, position)):
        if found.start() == found.end() == last_end:
            position += 1
        else:
            position = last_end = found.end()
            yield found.span()
