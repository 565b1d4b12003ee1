"""When byte-level BPE may start from a character's token instead of its two or three bytes.

Until a character is complete, one of its own merges is waiting, so every merge made meanwhile ranks no worse
than those. Starting from its token is then exact if no such merge uses the whole character, and none joins
a neighbour to a part at its edge. The second depends on the neighbouring bytes: those that could are rivals.
"""

import bisect
import itertools
import operator
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from tokmap import unicode
from tokmap.compiler.tables import ID_BITS, NO_ID, Plan, Tables

_MAX_RIVAL_SETS = 1 << 32 - ID_BITS
_CONTINUATIONS = (1 << 0xC0) - (1 << 0x80)


class _Partners:
    """For one side of each token, the neighbouring bytes that it merges with, by rank."""

    def __init__(self) -> None:
        self.ranks: dict[int, list[int]] = defaultdict(list)
        self._bytes: dict[int, list[int]] = defaultdict(list)
        self._so_far: dict[int, list[int]] = {}

    def add(self, token: int, rank: int, byte: int) -> None:
        self.ranks[token].append(rank)
        self._bytes[token].append(byte)

    def up_to(self, token: int, rank: int) -> int:
        """As a set of bits."""
        if token not in self._so_far:
            bits = (1 << byte for byte in self._bytes[token])
            self._so_far[token] = list(itertools.accumulate(bits, operator.or_, initial=0))
        return self._so_far[token][bisect.bisect(self.ranks[token], rank)]


def lower(merges: NDArray[np.uint32], words: dict[int, bytes], tables: Tables) -> Plan:
    """`merges` has one row for each token that can be made, best first."""
    before, after = _Partners(), _Partners()
    made: dict[int, tuple[int, int, int]] = {}
    for rank, (left, right, result) in enumerate(merges.tolist()):
        made[result] = rank, left, right
        if len(words[right]) <= 3:
            before.add(right, rank, words[left][-1])
        if len(words[left]) <= 3:
            after.add(left, rank, words[right][0])

    def worst_rank(token: int) -> int:
        return max(made[token][0], *map(worst_rank, made[token][1:])) if token in made else -1

    def rivals(token: int, partners: _Partners, side: int) -> int:
        if token not in made:
            return 0
        edge = made[token][side]
        return partners.up_to(edge, worst_rank(token)) | rivals(edge, partners, side)

    entries = np.full(unicode.CODE_POINTS, NO_ID, np.uint32)
    sets = {0: 0}
    for token in made:
        char = words[token].decode(errors="ignore") if len(words[token]) <= 3 else ""
        if len(char) != 1 or char.encode() != words[token]:
            continue
        if before.up_to(token, worst_rank(token)) or after.up_to(token, worst_rank(token)):
            continue
        both = rivals(token, before, 1) | (rivals(token, after, 2) & ~_CONTINUATIONS) << 256
        if both in sets or len(sets) < _MAX_RIVAL_SETS:
            entries[ord(char)] = token | sets.setdefault(both, len(sets)) << ID_BITS
    return {
        "whole_chars": tables.chars("whole_chars", entries),
        "rivals": tables.add("rivals", b"".join(both.to_bytes(64, "little") for both in sets)),
    }
