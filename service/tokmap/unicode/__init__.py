"""Unicode as the reference sees it, read from the tables that scripts/probe_unicode.py writes.

Results are cached and shared: callers must not change them.
"""

import functools
from importlib import resources

import numpy as np
from numpy.typing import NDArray

CODE_POINTS = 0x110000

# The names that a regex may use in \p{...}. A category's first letter names its whole group.
CATEGORIES = "Cn Co Lo Lu Ll Lt Lm Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf".split()  # noqa: SIM905
SCRIPTS = """
    Han Hangul Common Inherited Latin Arabic Armenian Balinese Bengali Bopomofo Braille Buginese
    Canadian_Aboriginal Cherokee Coptic Cyrillic Devanagari Ethiopic Georgian Greek Gujarati Gurmukhi Hebrew
    Hiragana Javanese Kannada Katakana Khmer Lao Malayalam Meetei_Mayek Mongolian Myanmar New_Tai_Lue Nko
    Ol_Chiki Oriya Sinhala Sundanese Syriac Tagalog Tai_Le Tai_Tham Tai_Viet Tamil Telugu Thaana Thai Tibetan
    Tifinagh Yi
""".split()  # noqa: SIM905
PROPERTIES = """
    Alphabetic Lowercase Uppercase Ideographic Emoji Emoji_Component Emoji_Modifier Emoji_Presentation
    Extended_Pictographic
""".split()  # noqa: SIM905


@functools.cache
def _sections() -> dict[str, str]:
    _, *sections = resources.files(__name__).joinpath("tables.txt").read_text("ascii").split("\n@")
    return {name: rows for name, _, rows in (section.partition("\n") for section in sections)}


def _rows(name: str) -> list[list[int]]:
    return [[int(field, 16) for field in row.split()] for row in _sections()[name].splitlines()]


@functools.cache
def _per_code_point(name: str) -> NDArray[np.uint8]:
    values = np.zeros(CODE_POINTS, np.uint8)
    for section in [category for category in CATEGORIES if category[0] == name] or [name]:
        for first, last, value in _rows(section):
            values[first : last + 1] = value
    values.flags.writeable = False
    return values


def members(name: str) -> NDArray[np.bool_]:
    """Which code points are in a set: a regex class such as "Lu", or one that a component tests for."""
    return _per_code_point(name).view(np.bool_)


@functools.cache
def mapping(name: str) -> dict[int, str]:
    """The code points that "lowercase", "nfd" or "nfkd" changes, except the Hangul syllables.

    "case_variants" gives the other characters that one matches in a regex that ignores case.
    """
    return {point: "".join(map(chr, result)) for point, *result in _rows(name)}


def combining_classes() -> NDArray[np.uint8]:
    """The rank of each mark in canonical order; 0 for starters and for characters that decompose."""
    return _per_code_point("combining_classes")


@functools.cache
def compositions() -> dict[tuple[int, int], int]:
    """The primary composite of each pair that has one, except the Hangul syllables."""
    return {(first, second): composite for composite, first, second in _rows("compositions")}


def scripts() -> NDArray[np.uint8]:
    """The script number by which UnicodeScripts splits; 0 for a character that goes with any."""
    return _per_code_point("scripts")


def grapheme_classes() -> NDArray[np.uint8]:
    """The cluster-break class by which the Precompiled normalizer segments.

    Low four bits: 0 other, 1 CR, 2 LF, 3 Control, 4 Extend, 5 ZWJ, 6 SpacingMark, 7 Prepend, 8 L, 9 V,
    10 T, 11 LV, 12 LVT, 13 Extended_Pictographic, 14 Indic consonant. 0x10 marks an Indic linker, and
    0x20 what else may stand inside a conjunct. Regional indicators are "other".
    """
    return _per_code_point("grapheme_classes")
