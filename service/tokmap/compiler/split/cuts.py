"""Where a BPE model that gets whole texts can have them cut, so that the parts can be cached.

If no token has two bytes side by side, no merge crosses between them, and each side merges as it would alone.
"""

import numpy as np

from tokmap.compiler import byte_alphabet
from tokmap.compiler.model import bpe
from tokmap.spec import Spec


def prove(spec: Spec, marker: str, takes_bytes: bool) -> bytes | None:
    """A bit for each pair of bytes, set if a cut between them changes no id."""
    if spec.model["type"] != "BPE" or spec.model["ignore_merges"] or not bpe.merges_only_text(spec):
        return None
    tokens = [token for token in spec.vocab if token is not None]
    merged = bpe.merged_tokens(spec)
    if takes_bytes:
        spellings = [byte_alphabet.to_bytes(token) or b"" for token in merged]
        known = {key[0] for token in tokens if len(token) == 1 and (key := byte_alphabet.to_bytes(token))}
    else:
        # The text may have the marker itself, spaces that stand for it, or one beside the other.
        merged += [f"{marker} {marker}"] if marker and any(2 * marker in token for token in merged) else []
        spellings = [text.encode() for token in merged for text in {token, token.replace(marker or " ", " ")}]
        known = {ord(token) for token in tokens if len(token) == 1 and token.isascii() and token != " "}
        known |= {ord(" ")} if (marker or " ") in tokens else set()
        if spec.model["byte_fallback"] and set(bpe.BYTE_TOKENS) <= set(tokens):
            known = set(range(256))

    # Unknown characters fuse, or vanish and let their neighbours meet, so both sides must be known.
    safe = np.zeros((257, 257), np.bool_)
    safe[np.ix_(sorted(known), sorted(known))] = True
    text = np.frombuffer(b"".join(spellings), np.uint8).astype(np.uint16)
    text = np.insert(text, np.cumsum([len(spelling) for spelling in spellings], dtype=np.intp), 256)
    safe[text[:-1], text[1:]] = False
    return np.packbits(safe[:256, :256], bitorder="little").tobytes()
