"""Where a BPE model that gets whole texts can have them cut, so that the parts can be cached.

If no token has two bytes side by side, no merge crosses between them, and each side merges as it would alone.
"""

import numpy as np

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
    spellings = Strings.of(merged)
    text = np.frombuffer(spellings.data, np.uint8).astype(np.uint16)
    text = np.insert(text, spellings.offsets[1:].astype(np.intp), 256)
    safe[text[:-1], text[1:]] = False
    return np.packbits(safe[:256, :256], bitorder="little").tobytes()
