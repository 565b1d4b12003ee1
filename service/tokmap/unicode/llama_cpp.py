"""Unicode as llama.cpp sees it, read from the table that scripts/llama_cpp/probe_unicode.py writes."""

import functools
from collections.abc import Iterator
from importlib import resources

import numpy as np
from numpy.typing import NDArray

from tokmap import unicode

# In a pattern, \p{GGUF_L} is llama.cpp's \p{L}.
PREFIX = "GGUF_"
CATEGORIES = "LMNPS"
# What its WordPiece takes for Chinese, with the gap at 2B820 that it copies from `tokenizers`.
_WORDPIECE_HAN = (
    (0x3400, 0x4DBF),
    (0x4E00, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x20000, 0x2A6DF),
    (0x2A700, 0x2B81F),
    (0x2B920, 0x2CEAF),
    (0x2F800, 0x2FA1F),
)


def _rows(name: str) -> Iterator[list[int]]:
    text = resources.files(__package__).joinpath("llama_cpp.txt").read_text("ascii")
    for row in text.partition(f"\n@{name}\n")[2].partition("@")[0].splitlines():
        yield [int(field, 16) for field in row.split()]


@functools.cache
def members(name: str) -> NDArray[np.bool_]:
    """A general category, without the characters that are newer than llama.cpp's tables."""
    known = unicode.members(name).copy()
    for first, last in _rows("newer"):
        known[first : last + 1] = False
    if name == "S":
        known[ord("~")] = False  # Its regex engine's list of ASCII symbols lacks this one.
    return known


def wordpiece_map() -> tuple[dict[int, str], NDArray[np.bool_], NDArray[np.bool_]]:
    """What its WordPiece writes for a character; the ones that it drops; and Han that it only sets apart.

    Of a character's decomposition it keeps the first part, so it drops accents only where they are composed.
    """
    folded = np.arange(unicode.CODE_POINTS)
    for first, last, result in _rows("folded"):
        folded[first : last + 1] = result
    alone = members("P") | (unicode.members("S") & (np.arange(unicode.CODE_POINTS) < 0x7F))
    han = np.zeros(unicode.CODE_POINTS, np.bool_)
    for first, last in _WORDPIECE_HAN:
        alone[first : last + 1] = han[first : last + 1] = True
    white = unicode.members("white")
    dropped = (members("Cc") | members("Cf") | members("Co")) & ~white
    dropped[0xFFFD] = True
    is_folded = folded != np.arange(unicode.CODE_POINTS)
    changed = np.flatnonzero(alone & ~han | is_folded)
    results = zip(changed.tolist(), folded[changed].tolist(), alone[folded[changed]].tolist(), strict=True)
    mapping = {char: f" {chr(result)} " if apart else chr(result) for char, result, apart in results}
    return mapping | dict.fromkeys(np.flatnonzero(white).tolist(), " "), dropped, han & ~is_folded
