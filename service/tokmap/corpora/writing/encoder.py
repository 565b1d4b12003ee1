"""Turns a block's texts or chats into ids, as the options of `tokmap encode` ask."""

import contextlib
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tokmap._kernels import Documents, size_word_cache
from tokmap.corpora.blocks import CHAT_OPTIONS, Block, Record
from tokmap.errors import InputError, UnsupportedError
from tokmap.runtime import encode
from tokmap.runtime.jobs.documents import Joined, encode_documents
from tokmap.runtime.model import CompiledModel
from tokmap.spec import Ids

if TYPE_CHECKING:
    from tokmap.runtime.chats.from_python import Chats

# For the words of all threads together, and the least for one.
_CACHE_BYTES, _LEAST_CACHE_BYTES = 1 << 27, 1 << 23


@contextlib.contextmanager
def large_caches(threads: int) -> Iterator[None]:
    """A corpus has far more distinct words than a thread's usual cache holds. It is for the whole process."""
    size_word_cache(max(_CACHE_BYTES // threads, _LEAST_CACHE_BYTES))
    try:
        yield
    finally:
        size_word_cache()


class Encoder:
    def __init__(
        self,
        model: CompiledModel,
        *,
        add_special_tokens: bool = True,
        parse_special_tokens: bool = True,
        truncate: int | None = None,
        end_token: str | None = None,
    ) -> None:
        self._model, self._adds, self._parses = model, add_special_tokens, parse_special_tokens
        self._truncate = truncate
        self._end_id = None if end_token is None else model.token_to_id(end_token)
        if end_token is not None and self._end_id is None:
            raise InputError(f"the end token {end_token!r} is not in the vocabulary")
        self._ending = np.array([] if self._end_id is None else [self._end_id], np.uint32)
        self._chats: Chats | None = None
        # A post-processor may add an id that the vocabulary lacks.
        around = encode.ids(model, "", add_special_tokens, truncate=truncate)
        self.highest_id: int = max([model.vocab_size - 1, *around.tolist()])

    def ids(self, block: Block) -> Joined:
        if not block.holds_chats:
            return self.texts(block.documents())
        chats = (self.chat(block, number, record, with_mask=False) for number, record in block.records())
        return Joined.of([chat[0] for chat in chats if chat is not None])

    def texts(self, documents: Documents) -> Joined:
        return encode_documents(
            self._model,
            documents,
            self._adds,
            parse_special_tokens=self._parses,
            truncate=self._truncate,
            end_id=self._end_id,
        )

    def chat(
        self, block: Block, number: int, record: Record, *, with_mask: bool
    ) -> tuple[Ids, NDArray[np.int8]] | None:
        """A finished chat's ids and its assistant's mask. None if it is bad, which the block is then told."""
        if self._chats is None:
            from tokmap.runtime.chats.from_python import Chats

            self._chats = Chats(self._model)
        messages = record[block.field]
        try:
            options = {name: _parsed(name, record.get(name)) for name in CHAT_OPTIONS}
            options |= {"add_generation_prompt": False, "parse_special_tokens": self._parses}
            if with_mask:
                ids, _, mask = self._chats.full(messages, **options)
            else:
                ids, mask = self._chats.ids(messages, **options), np.empty(0, np.bool_)
        except (InputError, UnsupportedError) as error:
            block.reject(number, f"has a chat that cannot be rendered: {error}")
            return None
        kept_mask = np.append(mask[: self._truncate], np.zeros_like(self._ending)).astype(np.int8)
        return np.append(ids[: self._truncate], self._ending), kept_mask


def _parsed(name: str, value: Any) -> Any:
    """Many datasets keep their tools, or each of them, as a string of JSON."""
    if isinstance(value, list):
        return [_parsed(name, item) if isinstance(item, str) else item for item in value]
    if not isinstance(value, str) or name == "reasoning_effort":
        return value
    try:
        return json.loads(value or "null")
    except (ValueError, RecursionError):
        raise InputError(f"its {name} is not valid JSON", name) from None
