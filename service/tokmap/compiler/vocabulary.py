"""A Spec's tokens and merges as arrays, which the stages that need them share."""

import numpy as np
from numpy.typing import NDArray

from tokmap import _kernels
from tokmap._kernels import NO_ID
from tokmap.compiler.strings import Strings
from tokmap.errors import SourceError
from tokmap.lazy import cached_property
from tokmap.spec import NEVER_CHOSEN, Spec

BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]


def can_take_bytes(spec: Spec) -> bool:
    """ByteLevel spells each byte as a printable character. Tables keyed by the bytes skip that step."""
    model = spec.model
    if model["type"] != "BPE" or model["continuing_subword_prefix"] or model["end_of_word_suffix"]:
        return False
    # Byte fallback would spell out the stand-in of a missing byte.
    return not model["byte_fallback"] or set(_kernels.byte_alphabet()) <= set(spec.vocab)


class Vocabulary:
    """A token's name is its spelling in the Spec, and its word is the text that the model gets for it."""

    def __init__(self, spec: Spec, takes_bytes: bool) -> None:
        self.spec, self.takes_bytes = spec, takes_bytes
        # A token that is listed twice has its last id.
        self.ids: dict[str | None, int] = dict(zip(spec.vocab, range(len(spec.vocab)), strict=True))
        self.ids.pop(None, None)
        self.names = self.words = Strings.of(spec.vocab)
        # In order, the ids that a name leads to, and those that a word does.
        self.name_ids = self.word_ids = np.sort(np.fromiter(self.ids.values(), np.uint32, len(self.ids)))
        if takes_bytes:
            # A token that no text can be keeps its name, which makes these strings the decoder's too.
            offsets, padded, spelled = _kernels.unspell_strings(*self.names)
            self.words, self.word_ids = Strings(offsets, padded), self.name_ids[spelled[self.name_ids]]

    def ids_by_word(self, longest: int | None = None) -> dict[bytes, int]:
        ids = self.word_ids if longest is None else self.word_ids[self.words.sizes[self.word_ids] <= longest]
        return dict(zip(self.words.pick(ids), ids.tolist(), strict=True))

    @cached_property
    def unigram_pieces(self) -> dict[bytes, int]:
        """The ids of the words that a Unigram model may choose."""
        pieces, scores = self.ids_by_word(), self.spec.scores
        if "unk_score" not in self.spec.model:
            return pieces
        return {word: id for word, id in pieces.items() if scores[id] != NEVER_CHOSEN}

    @cached_property
    def merged(self) -> NDArray[np.uint32]:
        """The token that each of the Spec's merges gives."""
        merges = np.ascontiguousarray(self.spec.merges, np.uint32)
        skipped = len((self.spec.model["continuing_subword_prefix"] or "").encode())
        if merges.size and merges.max() >= len(self.spec.vocab):
            raise SourceError(f"a merge has the id {merges.max()}, which is not in the vocabulary")
        slots = _kernels.build_word_slots(*self.names, self.name_ids, 2 * len(self.name_ids) + 1)
        results = _kernels.find_merged(*self.names, slots, merges.ravel(), skipped)
        if (results == NO_ID).any():
            left, right = self.names.pick(merges[np.argmax(results == NO_ID)])
            token = (left + right[skipped:]).decode(errors="replace")
            raise SourceError(f"a merge gives {token!r}, which is not in the vocabulary")
        return results

    @cached_property
    def merges_only_text(self) -> bool:
        """Whether every merged token stands for exactly its own spelling, wherever it is in a word."""
        model = self.spec.model
        if model["continuing_subword_prefix"] or model["end_of_word_suffix"]:
            return False
        stand_ins = {model["unk_token"], *(BYTE_TOKENS if model["byte_fallback"] else ())} - {None}
        ids = [id for id, token in enumerate(self.spec.vocab) if token in stand_ins]
        return not np.isin(self.spec.merges, ids).any()
