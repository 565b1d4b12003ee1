"""Tokens as llama.cpp writes them: each as in the middle of a text, so a first space stays."""

from collections.abc import Iterator, Sequence

import numpy as np

from tokmap.runtime.decoding.parts import decode_in_parts
from tokmap.runtime.model import CompiledModel
from tokmap.spec import Ids


class Pieces:
    """Decodes after a plain letter, and cuts that off."""

    def __init__(self, model: CompiledModel) -> None:
        self._model = model
        letter = model.kernels.find_token(b"a")
        self._lead = [] if letter is None else [letter]
        self._lead_size = len(model.decode(self._lead, False))

    def as_bytes(self, ids: Sequence[int]) -> bytes:
        text: bytes = self._model.kernels.decode([*self._lead, *ids], False, True)
        return text[self._lead_size :]

    def of_one(self, id: int) -> str | list[int]:
        """Its bytes, if they are not UTF-8."""
        data = self.as_bytes([id])
        try:
            return data.decode()
        except UnicodeDecodeError:
            return list(data)

    def in_parts(self, ids: Ids) -> Iterator[str]:
        parts = decode_in_parts(self._model, np.concatenate([np.array(self._lead, np.uint32), ids]), False)
        yield next(parts, "")[self._lead_size :]
        yield from parts
