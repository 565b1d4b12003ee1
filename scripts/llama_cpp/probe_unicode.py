"""Prints service/tokmap/unicode/llama_cpp.txt: python -m scripts.llama_cpp.probe_unicode LIBLLAMA"""

import ctypes
import itertools
import sys

from tokmap import unicode

_UNASSIGNED = 1


class _Table(ctypes.Structure):
    """A std::initializer_list of rows of 32-bit numbers."""

    _fields_ = (("numbers", ctypes.POINTER(ctypes.c_uint32)), ("rows", ctypes.c_size_t))


def main(library: ctypes.CDLL) -> None:
    flags, lower = library._Z26unicode_cpt_flags_from_cptj, library._Z15unicode_tolowerj
    table = _Table.in_dll(library, "unicode_ranges_nfd")
    rows = (table.numbers[3 * row : 3 * row + 3] for row in range(table.rows))
    bases = {char: base for first, last, base in rows for char in range(first, last + 1)}
    known = ~unicode.members("Cn")
    sections = {
        "newer": lambda char: () if known[char] and flags(char) & _UNASSIGNED else None,
        "folded": lambda char: (result,) if (result := lower(bases.get(char, char))) != char else None,
    }
    print("# Written by scripts/llama_cpp/probe_unicode.py from llama.cpp build 9222. All in hex.")
    print("# A row is FIRST LAST and, in `folded`, the lowercase of their decomposition's first character.")
    for name, value_of in sections.items():
        print(f"@{name}")
        for value, group in itertools.groupby(range(unicode.CODE_POINTS), value_of):
            chars = list(group)
            if value is not None:
                print(*(f"{number:X}" for number in (chars[0], chars[-1], *value)))


if __name__ == "__main__":
    main(ctypes.CDLL(sys.argv[1]))
