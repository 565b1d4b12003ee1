"""The tables of a Unigram model: a trie of its pieces, their scores, and each character's step into it."""

import numpy as np

from tokmap import unicode
from tokmap._kernels import LONGEST_IN_PARTS, NO_ID
from tokmap.compiler.tables import Plan, Tables
from tokmap.compiler.vocabulary import Vocabulary
from tokmap.errors import UnsupportedError
from tokmap.spec import Spec

_UNKNOWN_PENALTY = 10.0
# Sums of these stay finite in a text of any length.
_LARGEST_SCORE = 1e290
# FirstStep in ext/models/model.pxd.
_FIRST_STEP = np.dtype([("score", "<f8"), ("link", "<u4"), ("id", "<u4")])


def lower(vocabulary: Vocabulary, tables: Tables) -> Plan:
    spec, pieces = vocabulary.spec, vocabulary.unigram_pieces
    if not (np.abs(spec.scores) < _LARGEST_SCORE).all():
        raise UnsupportedError(f"a Unigram score is not a number within {_LARGEST_SCORE} of zero")
    trie = tables.trie("pieces", pieces)
    return {
        "pieces": trie,
        "scores": tables.add("scores", spec.scores),
        "unknown_score": _unknown_score(spec).hex(),
        "sums_floats": spec.model.get("float32", False),
        **_first_steps(spec, pieces, tables.content(trie), tables),
    }


def tie_margin(vocabulary: Vocabulary) -> float:
    """More than rounding can change the difference of two paths' scores, in any word that is cut into parts.

    A path has at most one piece for each byte and one for the marker. Each addition is off by at most
    2**-53 of its sum, and four sums count: those of two paths, from the word's start and from the part's.
    """
    scores = vocabulary.spec.scores[[*vocabulary.unigram_pieces.values()]]
    largest = max(float(np.abs(scores).max(initial=0)), abs(_unknown_score(vocabulary.spec)))
    return 4 * (LONGEST_IN_PARTS + 1) ** 2 * 2.0**-53 * largest


def _unknown_score(spec: Spec) -> float:
    return float(spec.model.get("unk_score", min(spec.scores.tolist(), default=0.0) - _UNKNOWN_PENALTY))


def _first_steps(spec: Spec, pieces: dict[bytes, int], trie: bytes, tables: Tables) -> Plan:
    """Step 0 is for the characters that start no piece."""
    links = np.frombuffer(trie, np.uint32)[::2]
    unknown_score, unknown = (
        _unknown_score(spec),
        NO_ID if spec.model["unk_id"] is None else spec.model["unk_id"],
    )
    steps, indices = [(unknown_score, 0, unknown)], np.zeros(unicode.CODE_POINTS, np.uint32)
    for char in sorted(
        {start.decode(errors="ignore")[:1] for start in {piece[:4] for piece in pieces}} - {""}
    ):
        link = int(links[0])
        for byte in char.encode():
            link = int(links[link >> 8 ^ byte])
        id, indices[ord(char)] = pieces.get(char.encode()), len(steps)
        link *= link > 255
        steps.append((unknown_score, link, unknown) if id is None else (spec.scores[id], link, id))
    return {
        "step_of_char": tables.chars("step_of_char", indices),
        "first_steps": tables.add("first_steps", np.array(steps, _FIRST_STEP)),
    }
