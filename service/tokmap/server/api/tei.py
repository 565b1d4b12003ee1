"""The /tokenize of Hugging Face's text-embeddings-inference."""

from typing import Any

import msgspec
import numpy as np

from tokmap.errors import InputError
from tokmap.runtime import encode
from tokmap.server.api.bodies import convert
from tokmap.server.api.call import Call, Reply
from tokmap.server.catalog import Model
from tokmap.server.failure import Failure, Malformed

# TEI's own limits. They matter here too, as a reply is some twenty times the size of its request.
_MAX_BODY_BYTES = 2_000_000
_MAX_CHARACTERS_PER_TOKEN = 250


class TeiTokenize(msgspec.Struct):
    inputs: str | list[str]
    add_special_tokens: bool = True
    prompt_name: str | None = None
    model: str | None = None


class TeiToken(msgspec.Struct, gc=False):
    id: int
    text: str
    special: bool
    start: int | None
    stop: int | None


class TeiError(msgspec.Struct):
    error: str
    error_type: str


class _Empty(Failure):
    def __init__(self) -> None:
        super().__init__(400, "`inputs` cannot be empty")


def tokenize(call: Call, body: dict[str, Any]) -> Reply:
    try:
        return _tokenize(call, body)
    except _Empty as failure:
        return _error(failure.status, failure.message, "Empty")
    except Failure as failure:
        return _error(
            422 if isinstance(failure, Malformed) else failure.status, failure.message, "Validation"
        )
    except InputError as error:
        return _error(422, str(error), "Tokenizer")


def _error(status: int, message: str, kind: str) -> Reply:
    return Reply(msgspec.json.encode(TeiError(message, kind)), status=status)


def _tokenize(call: Call, body: dict[str, Any]) -> Reply:
    if len(call.body) > _MAX_BODY_BYTES:
        raise Failure(413, f"A body with `inputs` is limited to {_MAX_BODY_BYTES} bytes")
    request = convert(body, TeiTokenize)
    model = call.model(request.model)
    texts = [request.inputs] if isinstance(request.inputs, str) else request.inputs
    if not texts or not all(texts):
        raise _Empty
    if request.prompt_name is not None:
        raise Failure(422, "`prompt_name` is not supported: put the prompt's text in front of each input")
    if len(texts) > call.settings.max_batch_size:
        raise Failure(
            422, f"batch size {len(texts)} > maximum allowed batch size {call.settings.max_batch_size}"
        )
    longest = max(map(len, texts))
    if model.max_length and longest > (limit := model.max_length * _MAX_CHARACTERS_PER_TOKEN):
        raise Failure(422, f"`inputs` must have less than {limit} characters. Given: {longest}")

    results = []
    count = 0
    for text in texts:
        tokens = _tokens(model, text, request.add_special_tokens)
        results.append(msgspec.Raw(msgspec.json.encode(tokens)))
        count += len(tokens)
    return Reply(msgspec.json.encode(results), count)


def _tokens(model: Model, text: str, add_special_tokens: bool) -> list[TeiToken]:
    encoding = encode.full(model.compiled, text, add_special_tokens)
    # TEI counts bytes. A character starts at each byte that is not a UTF-8 continuation, as does the NUL.
    character_starts = np.flatnonzero(np.frombuffer(text.encode() + b"\0", np.uint8) & 0xC0 != 0x80)
    columns = (
        encoding.ids,
        encoding.special_tokens_mask,
        *encoding.offsets.T,
        *character_starts[encoding.offsets].T,
    )
    return [
        TeiToken(token_id, model.compiled.id_to_token(token_id) or "", True, None, None)
        if special
        else TeiToken(token_id, text[first:last], False, start, stop)
        for token_id, special, first, last, start, stop in zip(
            *(column.tolist() for column in columns), strict=True
        )
    ]
