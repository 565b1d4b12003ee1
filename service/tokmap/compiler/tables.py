"""Collects the derived sections, and builds the lookup structures that ext/core/tables.pxd reads."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmap import _kernels, unicode
from tokmap.compiler.strings import Strings
from tokmap.errors import UnsupportedError
from tokmap.format import container

Plan = dict[str, Any]
Classes = NDArray[np.uint8]

_BLOCK = 64


def classes_of(**members: int) -> Classes:
    """A class for every code point: the sum of the values of the named Unicode sets that it is in."""
    classes = np.zeros(unicode.CODE_POINTS, np.uint8)
    for name, value in members.items():
        classes |= unicode.members(name) * np.uint8(value)
    return classes


def characters(text: str) -> NDArray[np.bool_]:
    members = np.zeros(unicode.CODE_POINTS, np.bool_)
    members[[*map(ord, text)]] = True
    return members


def of_spelled_bytes(values: NDArray[Any]) -> NDArray[Any]:
    """A table that gives each byte the value of the character that ByteLevel spells it as."""
    table = np.zeros_like(values)
    table[:256] = values[[*map(ord, _kernels.byte_alphabet())]]
    return table


class Tables:
    """Each method adds sections and returns their names, for a plan to refer to."""

    def __init__(self) -> None:
        self._names: dict[bytes, str] = {}

    def add(self, label: str, data: bytes | NDArray[Any]) -> str:
        content = data if isinstance(data, bytes) else data.tobytes()
        return self._names.setdefault(content, f"{label}.{len(self._names)}")

    def used_by(self, plan: object) -> dict[str, bytes]:
        """The sections that a plan refers to; those built only on the way are left out."""
        used = set(_strings_in(plan))
        return {name: content for content, name in self._names.items() if name in used}

    def image(self, plan: object) -> tuple[bytes, container.Sections]:
        """A file in memory on which the kernels can run part of a plan."""
        return container.pack({}, self.used_by(plan))

    def chars(self, label: str, values: NDArray[np.uint8] | NDArray[np.uint32]) -> list[str]:
        """A value for every code point. The first 256 stay in order, so that a byte can index them."""
        rows = values.reshape(-1, _BLOCK)
        starts = np.ones(len(rows), np.bool_)
        starts[4:] = (rows[4:] != rows[3:-1]).any(axis=1)
        blocks = [row.tobytes() for row in rows[:4]]
        places: dict[bytes, int] = {}
        indices = [0, 1, 2, 3]
        for row in rows[starts][4:]:
            indices.append(places.setdefault(row.tobytes(), 4 + len(places)))
        index = np.array(indices, np.uint16)[np.cumsum(starts) - 1]
        return [self.add(f"{label}.index", index), self.add(label, b"".join([*blocks, *places]))]

    def filter(self, label: str, classes: Classes, ascii: Mapping[int, int] | None = None) -> Plan:
        """Picks out the characters with a class. `ascii` maps some of the others on the way."""
        table = bytes(0xFF if classes[byte] else (ascii or {}).get(byte, byte) for byte in range(128))
        # The first byte of a longer character depends only on its block.
        blocks = np.flatnonzero(classes[128:].reshape(-1, _BLOCK).any(axis=1)) + 2
        leads = {chr(block * _BLOCK).encode(errors="surrogatepass")[0] for block in blocks.tolist()}
        return {
            "classes": self.chars(label, classes),
            "ascii": self.add(f"{label}.ascii", table),
            "leads": self.byte_set(f"{label}.leads", leads | {0xFF}),
        }

    def byte_set(self, label: str, members: set[int]) -> str:
        """Sixteen bit sets by low nibble, then sixteen by high. Past eight highs it holds extra bytes."""
        table = bytearray(32)
        highs = sorted({byte >> 4 for byte in members})
        for byte in members:
            bit = 1 << highs.index(byte >> 4) % 8
            table[byte & 15] |= bit
            table[16 + (byte >> 4)] |= bit
        return self.add(label, bytes(table))

    def strings(self, label: str, strings: Strings) -> list[str]:
        return [self.add(f"{label}.offsets", strings.offsets), self.add(label, strings.data)]

    def trie(self, label: str, values: Mapping[bytes, int]) -> str:
        keys = sorted(values)
        try:
            nodes = _kernels.build_trie(*Strings.of(keys), np.array([values[key] for key in keys], np.uint32))
        except OverflowError as error:
            raise UnsupportedError(f"the tokens are too many or too long: {error}") from None
        return self.add(label, nodes)

    def content(self, name: str) -> bytes:
        return next(content for content, known in self._names.items() if known == name)

    def replacements(self, label: str, rules: Mapping[str, str]) -> Plan:
        places = {text: index for index, text in enumerate(dict.fromkeys(rules.values()))}
        return {
            "replaced": self.trie(
                f"{label}.keys", {key.encode(): places[text] for key, text in rules.items()}
            ),
            "replacements": self.strings(f"{label}.text", Strings.of(places)),
        }

    def words(self, label: str, words: Strings, entries: NDArray[np.uint32], load: float) -> Plan:
        """A hash table of the words whose ids, with their flags, are in `entries`."""
        slots = _kernels.build_word_slots(*words, entries, int(len(entries) / load) + 1)
        return {"slots": self.add(f"{label}.slots", slots), "words": self.strings(label, words)}


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item)
