"""Where a model's words can be cut, so that the parts can be cached.

If no token has two bytes side by side, none lies across them, and each side is encoded as it would be alone.
"""

import numpy as np
from numpy.typing import NDArray

from tokmap.compiler.strings import Strings
from tokmap.compiler.vocabulary import BYTE_TOKENS, Vocabulary


def prove(vocabulary: Vocabulary, marker: str) -> bytes | None:
    """A bit for each pair of bytes, set if a cut between them changes no id."""
    model, ids = vocabulary.spec.model, vocabulary.ids
    if model["type"] != "BPE" or model["ignore_merges"] or not vocabulary.merges_only_text:
        return None
    merged = vocabulary.words.pick(np.intersect1d(vocabulary.merged, vocabulary.word_ids))
    known = {word[0] for word in vocabulary.ids_by_word(longest=1) if word}
    if not vocabulary.takes_bytes:
        # The text may have the marker itself, spaces that stand for it, or one beside the other.
        mark = (marker or " ").encode()
        merged += [b"%b %b" % (mark, mark)] if marker and any(2 * mark in word for word in merged) else []
        merged += [word.replace(mark, b" ") for word in merged if mark in word]
        known = known - {ord(" ")} | ({ord(" ")} if (marker or " ") in ids else set())
        if model["byte_fallback"] and ids.keys() >= set(BYTE_TOKENS):
            known = set(range(256))

    # Unknown characters fuse, or vanish and let their neighbours meet, so both sides must be known.
    safe = np.zeros((257, 257), np.bool_)
    safe[np.ix_(sorted(known), sorted(known))] = True
    return _without_pairs_in(Strings.of(merged), safe)


def prove_for_unigram(vocabulary: Vocabulary) -> bytes:
    """As `prove`, but for the ties that rounding decides, which the kernels look out for."""
    spec = vocabulary.spec
    unknown = (spec.vocab[spec.model["unk_id"]] or "").encode()
    # Unknowns fuse, so one side must be a character that is a piece, and no end of the unknown token.
    known = sorted(
        {word[0] for word in vocabulary.unigram_pieces if len(word) == 1} - {*unknown[:1], *unknown[-1:]}
    )
    safe = np.zeros((257, 257), np.bool_)
    safe[known] = safe[:, known] = True
    # A space stands for the marker, and is in no token as itself.
    safe[ord(" ")] = safe[:, ord(" ")] = False
    return _without_pairs_in(vocabulary.words, safe)


def _without_pairs_in(spellings: Strings, safe: NDArray[np.bool_]) -> bytes:
    """`safe` has a row and a column more, for what lies between two tokens."""
    text = np.frombuffer(spellings.data, np.uint8).astype(np.uint16)
    text = np.insert(text, spellings.offsets[1:].astype(np.intp), 256)
    safe[text[:-1], text[1:]] = False
    return np.packbits(safe[:256, :256], bitorder="little").tobytes()
