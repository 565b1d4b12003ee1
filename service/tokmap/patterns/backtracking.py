"""Runs a pattern that is too large for an automaton.

The `regex` package matches it over the numbers of its classes, against the text rewritten in those, and so
never consults a Unicode table of its own.
"""

import functools
import itertools
from array import array
from collections.abc import Callable, Iterator

import numpy as np
import regex

from tokmap.errors import FileError
from tokmap.patterns import charsets, parser, tree


@functools.lru_cache(maxsize=64)
def compile(pattern: str, dialect: str) -> Callable[[bytes], bytes]:
    """A function from UTF-8 text to its successive matches, as native uint32 (start, end) byte offsets.

    Empty matches count, unless one directly follows a match.
    """
    parsed = parser.parse(pattern, dialect)
    alphabet = charsets.Alphabet(tree.sets_in(parsed.node))
    engine = regex.compile(_spell(parsed.node, alphabet), regex.V0)
    symbols = alphabet.classes().astype("<u2").tobytes().decode("utf-16-le")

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


def _spell(node: tree.Node, alphabet: charsets.Alphabet) -> str:
    match node:
        case tree.Chars(members):
            listed = "".join(f"\\u{symbol:04x}" for symbol in alphabet.within(members))
            return f"[{listed}]" if listed else r"\uffff"
        case tree.Series(items):
            return "".join(_spell(item, alphabet) for item in items)
        case tree.Choice(items):
            return f"(?:{'|'.join(_spell(item, alphabet) for item in items)})"
        case tree.Repeat(item, least, most, lazy):
            return f"(?:{_spell(item, alphabet)}){{{least},{'' if most is None else most}}}{'?' * lazy}"
        case tree.Atomic(item):
            return f"(?>{_spell(item, alphabet)})"
        case tree.Ahead(item, negated) | tree.Behind(item, negated):
            return f"(?{'<' * isinstance(node, tree.Behind)}{'=!'[negated]}{_spell(item, alphabet)})"
    return node.value


def _spans_with_empty(engine: regex.Pattern[str], text: str) -> Iterator[tuple[int, int]]:
    """Unlike finditer, never looks for a longer match where it found an empty one."""
    position, last_end = 0, -1
    while position <= len(text) and (found := engine.search(text, position)):
        if found.start() == found.end() == last_end:
            position += 1
        else:
            position = last_end = found.end()
            yield found.span()
