"""When byte-level BPE may start from a character's token instead of its two or three bytes.

Until a character is complete, one of its own merges is waiting, so every merge made meanwhile ranks no worse
than those. Starting from its token is then exact if no such merge uses the whole character, and none joins
a neighbour to a part at its edge. The second depends on the neighbouring bytes: those that could are rivals.
"""

import numpy as np
from numpy.typing import NDArray

from tokmap import unicode
from tokmap._kernels import ID_BITS, NO_ID, NO_RANK
from tokmap.compiler.strings import Strings
from tokmap.compiler.tables import Plan, Tables

_MAX_RIVAL_SETS = 1 << 32 - ID_BITS
_CONTINUATIONS = slice(0x80, 0xC0)
_LEFT, _RIGHT, _RESULT = range(3)


def lower(merges: NDArray[np.uint32], words: Strings, tables: Tables) -> Plan:
    """`merges` has one row for each token that can be made, best first."""
    made_at = np.full(len(words.sizes), -1)
    made_at[merges[:, _RESULT]] = np.arange(len(merges))
    short = merges[words.sizes[merges[:, _RESULT]] <= 3, _RESULT]
    chars = {
        token: char
        for token, word in zip(short.tolist(), words.pick(short), strict=True)
        if len(char := word.decode(errors="ignore")) == 1 and char.encode() == word
    }
    tokens = np.array(list(chars), np.intp)
    parts = merges[made_at[tokens]]
    worst = made_at[parts].max(axis=1)

    used_whole = np.zeros(len(tokens), np.bool_)
    rivals = []
    for side, other in (_LEFT, _RIGHT), (_RIGHT, _LEFT):
        # The merges that join a neighbour to this side of a token have that token on their other side.
        joined, neighbours = merges[:, other], words.byte_at(merges[:, side], -1 if side == _LEFT else 0)
        used_whole |= _first_ranks(tokens, joined, 0 * neighbours, 1)[:, 0] <= worst
        edges = parts[:, side]
        found = _first_ranks(edges, joined, neighbours, 256) <= worst[:, None]
        # An edge of two bytes has an edge of its own, which is exposed until the two are merged.
        ranks = made_at[edges]
        found |= _first_ranks(merges[ranks, side], joined, neighbours, 256) <= ranks[:, None]
        rivals.append(found)
    rivals[_RIGHT][:, _CONTINUATIONS] = False
    packed = np.packbits(np.hstack(rivals), axis=1, bitorder="little")

    entries = np.full(unicode.CODE_POINTS, NO_ID, np.uint32)
    sets = {bytes(64): 0}
    for (token, char), both, is_used in zip(chars.items(), map(bytes, packed), used_whole, strict=True):
        if not is_used and (both in sets or len(sets) < _MAX_RIVAL_SETS):
            entries[ord(char)] = token | sets.setdefault(both, len(sets)) << ID_BITS
    return {
        "whole_chars": tables.chars("whole_chars", entries),
        "rivals": tables.add("rivals", b"".join(sets)),
    }


def _first_ranks(
    tokens: NDArray[np.integer], joined: NDArray[np.uint32], neighbours: NDArray[np.uint8], width: int
) -> NDArray[np.int32]:
    """For each token and neighbouring byte, the rank of the first merge of the two."""
    distinct, rows = np.unique(tokens, return_inverse=True)
    ranks = np.flatnonzero(np.isin(joined, distinct)).astype(np.int32)
    first = np.full((len(distinct), width), NO_RANK, np.int32)
    np.minimum.at(first, (np.searchsorted(distinct, joined[ranks]), neighbours[ranks]), ranks)
    return first[rows]
