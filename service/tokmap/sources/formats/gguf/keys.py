"""The values of a GGUF header. An absent key has a default; one of another type is an error."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmap.errors import UnsupportedError
from tokmap.sources.documents import show
from tokmap.sources.locate.gguf_header import NUMBERS, STRING, Entry, Header, damaged

_TOKENIZER = "tokenizer.ggml."


class Keys:
    """`text` and `number` take a whole key, and the others what follows "tokenizer.ggml."."""

    def __init__(self, data: bytes) -> None:
        self._header = Header(io.BytesIO(data).read)
        self.names = self._header.entries.keys()

    def text(self, key: str) -> str:
        entry = self._entry(key, "a string", "s", listed=False)
        return self._decoded(key, entry)[0] if entry else ""

    def number(self, key: str) -> int | None:
        entry = self._entry(key, "a whole number", "BbHhIiQq", listed=False)
        return int(self._array(entry)[0]) if entry else None

    def flag(self, name: str, default: bool) -> bool:
        entry = self._entry(_TOKENIZER + name, "true or false", "?", listed=False)
        return bool(self._array(entry)[0]) if entry else default

    def texts(self, name: str) -> list[str] | None:
        entry = self._entry(_TOKENIZER + name, "a list of strings", "s", listed=True)
        return self._decoded(_TOKENIZER + name, entry) if entry else None

    def numbers(self, name: str, layouts: str) -> NDArray[Any] | None:
        entry = self._entry(_TOKENIZER + name, "a list of numbers of the usual type", layouts, listed=True)
        return self._array(entry) if entry else None

    def _entry(self, key: str, meant: str, layouts: str, *, listed: bool) -> Entry | None:
        entry = self._header.entries.get(key)
        if entry:
            layout = "s" if entry.kind == STRING else NUMBERS[entry.kind]
            if layout not in layouts or listed != (entry.length is not None):
                raise damaged(f"{show(key)} is not {meant}")
        return entry

    def _array(self, entry: Entry) -> NDArray[Any]:
        count = 1 if entry.length is None else entry.length
        return np.frombuffer(self._header.data, "<" + NUMBERS[entry.kind], count, entry.start)

    def _decoded(self, key: str, entry: Entry) -> list[str]:
        try:
            # llama.cpp reads C strings.
            return [text.partition(b"\0")[0].decode() for text in self._header.strings(entry)]
        except UnicodeDecodeError as error:
            raise UnsupportedError(f"{show(key)} has {show(error.object)}, which is not UTF-8") from None
