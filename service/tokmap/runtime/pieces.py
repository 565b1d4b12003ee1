"""Tokens' bytes as llama.cpp writes them: each as in the middle of a text, so a first space stays."""

from collections.abc import Sequence

from tokmap.runtime.model import CompiledModel


class Pieces:
    """Decodes after a plain letter, and cuts that off."""

    def __init__(self, model: CompiledModel) -> None:
        self._decode = model.kernels.decode
        letter = model.token_to_id("a")
        self._lead = [] if letter is None else [letter]
        self._lead_size = len(self._decode(self._lead, False, True))

    def joined(self, ids: Sequence[int]) -> bytes:
        text: bytes = self._decode([*self._lead, *ids], False, True)
        return text[self._lead_size :]
