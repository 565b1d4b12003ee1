"""Sets of characters, each an integer with one bit per code point."""

import functools
import string
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tokmap import unicode
from tokmap.errors import UnsupportedError
from tokmap.unicode import llama_cpp

EVERYTHING = (1 << unicode.CODE_POINTS) - 1

_MAX_CLASSES = 1024
_LONG_NAMES = {
    "Letter": "L",
    "Mark": "M",
    "Number": "N",
    "Punctuation": "P",
    "Punct": "P",
    "Symbol": "S",
    "Separator": "Z",
    "Other": "C",
    "Uppercase_Letter": "Lu",
    "Lowercase_Letter": "Ll",
    "Decimal_Number": "Nd",
    "Digit": "Nd",
    "Control": "Cc",
    "Cntrl": "Cc",
    "Alpha": "Alphabetic",
    "Lower": "Lowercase",
    "Upper": "Uppercase",
    "Space": "white",
    "White_Space": "white",
}
_TABLES = {name: name for name in [*"LMNPSZC", *unicode.CATEGORIES, *unicode.SCRIPTS, *unicode.PROPERTIES]}
_TABLES |= {llama_cpp.PREFIX + name: llama_cpp.PREFIX + name for name in llama_cpp.CATEGORIES}


def of(characters: Iterable[str]) -> int:
    return sum({1 << ord(character) for character in characters})


def between(first: int, last: int) -> int:
    return (2 << last) - (1 << first)


def mask(members: int) -> NDArray[np.bool_]:
    """One flag per code point, up to the set's last."""
    packed = np.frombuffer(members.to_bytes(-(-members.bit_length() // 8), "little"), np.uint8)
    return np.unpackbits(packed, bitorder="little").view(np.bool_)


class Alphabet:
    """The fewest numbered classes of characters such that each of some sets is a union of classes."""

    def __init__(self, sets: Iterable[int]) -> None:
        groups = [EVERYTHING]
        distinct = dict.fromkeys(sets)
        for members in distinct:
            for index in range(len(groups)):
                inside = groups[index] & members
                if inside and inside != groups[index]:
                    groups[index] ^= inside
                    groups.append(inside)
            if len(groups) > _MAX_CLASSES:
                raise UnsupportedError(f"a regex may tell at most {_MAX_CLASSES} kinds of character apart")
        self._groups = groups
        self._within = {
            members: tuple(number for number, group in enumerate(groups) if group & members)
            for members in distinct
        }

    def __len__(self) -> int:
        return len(self._groups)

    def within(self, members: int) -> tuple[int, ...]:
        return self._within[members]

    def classes(self) -> NDArray[np.uint16]:
        """The class of every code point."""
        classes = np.zeros(unicode.CODE_POINTS, np.uint16)
        for number, group in enumerate(self._groups):
            flags = mask(group)
            classes[: len(flags)][flags] = number
        return classes


@functools.cache
def table(name: str) -> int:
    plain = name.removeprefix(llama_cpp.PREFIX)
    members = unicode.members(name) if plain == name else llama_cpp.members(plain)
    return int.from_bytes(np.packbits(members, bitorder="little").tobytes(), "little")


def _loose(name: str) -> str:
    return name.lower().replace(" ", "").replace("_", "").replace("-", "")


def is_script(name: str) -> bool:
    return _loose(name) in map(_loose, unicode.SCRIPTS)


def named(name: str) -> int | None:
    """The set of \\p{name}, for the names on which both dialects agree."""
    match _loose(name) if name.isascii() else "":
        case "any":
            return EVERYTHING
        case "ascii":
            return between(0, 0x7F)
        case "alnum":
            return table("Alphabetic") | table("Nd")
        case "blank":
            return table("Zs") | of("\t")
        case wanted:
            known = (_TABLES | _LONG_NAMES).items()
            return next((table(section) for alias, section in known if _loose(alias) == wanted), None)


def shorthand(letter: str, oniguruma: bool, in_brackets: bool) -> int:
    """The set of \\s, \\d, \\h or \\w."""
    if letter != "w":
        return {"s": table("white"), "d": table("Nd"), "h": of(string.hexdigits)}[letter]
    if not oniguruma:
        return table("word")
    # Outside brackets, Oniguruma looks the first 256 characters up in an older table.
    return table("word") & ~of("\u200c\u200d") | of("" if in_brackets else "²³¹¼½¾")


def posix(name: str, oniguruma: bool) -> int | None:
    """The set of [:name:], which only Oniguruma extends beyond ASCII."""
    members = None
    if name in ("alnum", "alpha", "ascii", "blank", "cntrl", "digit", "lower", "space", "upper"):
        members = named(name)
    elif name == "punct":
        members = table("P") | table("S")
    elif name in ("word", "xdigit"):
        members = shorthand("w" if name == "word" else "h", oniguruma, in_brackets=True)
    return members if oniguruma or members is None else members & between(0, 0x7F)


def with_case_variants(members: int) -> int:
    variants = unicode.mapping("case_variants")
    cased = np.flatnonzero(mask(members & _cased())).tolist()
    return members | of("".join(variants[point] for point in cased))


@functools.cache
def _cased() -> int:
    return of(map(chr, unicode.mapping("case_variants")))


@functools.cache
def long_foldings() -> dict[str, str]:
    """The characters that Oniguruma, ignoring case, also matches with several: U+00DF with "ss".

    Python's table serves here: this list has been the same since Unicode 5.1, and only decides refusals.
    """
    cased = map(chr, np.flatnonzero(mask(table("Lowercase") | table("Uppercase") | table("Lt"))).tolist())
    return {character: folded for character in cased if len(folded := character.casefold()) > 1}
