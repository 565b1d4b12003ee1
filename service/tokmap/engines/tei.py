"""Hugging Face's text-embeddings-inference. It takes no chats, so it has bodies but no `Engine`."""

from typing import Any, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from tokmap.chat.renderer import ChatModel
from tokmap.engines.requests.errors import Failure, Malformed
from tokmap.errors import InputError
from tokmap.spec import Ids

# TEI's own limits. They matter here too, as a reply is some twenty times the size of its request.
MAX_BODY_BYTES = 2_000_000
_MAX_CHARACTERS_PER_TOKEN = 250


class TeiTokenize(msgspec.Struct):
    inputs: str | list[str]
    add_special_tokens: bool = True
    prompt_name: str | None = None
    model: str | None = None

    def texts(self, most: int, max_length: int | None) -> list[str]:
        texts = [self.inputs] if isinstance(self.inputs, str) else self.inputs
        if not texts or not all(texts):
            raise _Empty(400, "`inputs` cannot be empty")
        if self.prompt_name is not None:
            raise Failure(422, "`prompt_name` is not supported: put the prompt's text in front of each input")
        if len(texts) > most:
            raise Failure(422, f"batch size {len(texts)} > maximum allowed batch size {most}")
        longest = max(map(len, texts))
        if max_length and longest > (limit := max_length * _MAX_CHARACTERS_PER_TOKEN):
            raise Failure(422, f"`inputs` must have less than {limit} characters. Given: {longest}")
        return texts


class TeiToken(msgspec.Struct, gc=False):
    id: int
    text: str
    special: bool
    start: int | None
    stop: int | None


class TeiInfo(msgspec.Struct, kw_only=True):
    model_id: str
    model_sha: str | None = None
    # tokmap runs no model, and clients refuse a reply without these two.
    model_dtype: str = "float32"
    model_type: dict[str, Any] = msgspec.field(default_factory=lambda: {"embedding": {"pooling": "cls"}})
    served_model_name: str
    max_concurrent_requests: int
    max_input_length: int
    max_batch_tokens: int
    max_batch_requests: int | None = None
    max_client_batch_size: int
    auto_truncate: bool = False
    tokenization_workers: int
    version: str
    sha: str | None = None
    docker_label: str | None = None


class TeiError(msgspec.Struct):
    error: str
    error_type: str


class _Empty(Failure):
    pass


class _Located(Protocol):
    @property
    def ids(self) -> Ids: ...
    @property
    def special_tokens_mask(self) -> NDArray[Any]: ...
    @property
    def offsets(self) -> NDArray[Any]: ...


def tokens(model: ChatModel, text: str, encoding: _Located) -> list[TeiToken]:
    # TEI counts bytes. A character starts at each byte that is not a UTF-8 continuation, as does the NUL.
    starts = np.flatnonzero(np.frombuffer(text.encode() + b"\0", np.uint8) & 0xC0 != 0x80)
    columns = encoding.ids, encoding.special_tokens_mask, *encoding.offsets.T, *starts[encoding.offsets].T
    return [
        TeiToken(id, model.id_to_token(id) or "", True, None, None)
        if special
        else TeiToken(id, text[first:last], False, start, stop)
        for id, special, first, last, start, stop in zip(*(each.tolist() for each in columns), strict=True)
    ]


def error(fault: Failure | InputError) -> tuple[int, TeiError]:
    """With its status."""
    if isinstance(fault, InputError):
        return 422, TeiError(str(fault), "Tokenizer")
    kind = "Empty" if isinstance(fault, _Empty) else "Validation"
    return 422 if isinstance(fault, Malformed) else fault.status, TeiError(fault.message, kind)
