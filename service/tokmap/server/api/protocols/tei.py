"""The /tokenize and /info of Hugging Face's text-embeddings-inference."""

from typing import Any

import msgspec
import numpy as np

from tokmap.engines.requests.errors import Failure, Malformed
from tokmap.errors import InputError
from tokmap.runtime import encode
from tokmap.runtime.costs import rates
from tokmap.runtime.encoding import Encoding
from tokmap.server.api import parts
from tokmap.server.api.call import Call, Reply, json_reply
from tokmap.server.api.limits import check_details
from tokmap.server.api.native import about
from tokmap.server.api.protocols.vllm.tokenize import NO_MAXIMUM
from tokmap.server.models.catalog import Model

# TEI's own limits. They matter here too, as a reply is some twenty times the size of its request.
_MAX_BODY_BYTES = 2_000_000
_MAX_CHARACTERS_PER_TOKEN = 250
# A token's keys, and the character that it may share with others.
_TOKEN_JSON_BYTES = 64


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


def info(call: Call) -> Reply:
    """The model and the limits, as TEI gives them"""
    model, settings = call.model(call.headers.model_in_query()), call.settings
    described = TeiInfo(
        model_id=model.compiled.info.hub_id or model.name,
        served_model_name=model.name,
        max_concurrent_requests=settings.max_queue_requests,
        max_input_length=model.max_length or NO_MAXIMUM,
        max_batch_tokens=settings.max_detailed_tokens,
        max_client_batch_size=settings.max_batch_size,
        tokenization_workers=settings.workers,
        version=about.build().version,
    )
    return json_reply(described)


def tokenize(call: Call) -> Reply:
    try:
        return _tokenize(call)
    except _Empty as failure:
        return _error(failure.status, failure.message, "Empty")
    except Failure as failure:
        return _error(
            422 if isinstance(failure, Malformed) else failure.status, failure.message, "Validation"
        )
    except InputError as error:
        return _error(422, str(error), "Tokenizer")


class _Empty(Failure):
    pass


def _error(status: int, message: str, kind: str) -> Reply:
    return Reply(msgspec.json.encode(TeiError(message, kind)), status=status)


def _tokenize(call: Call) -> Reply:
    call.as_engine = False
    if len(call.body) > _MAX_BODY_BYTES:
        raise Failure(413, f"A body with `inputs` is limited to {_MAX_BODY_BYTES} bytes")
    request = call.parse(TeiTokenize)
    model = call.model(request.model)
    texts = [request.inputs] if isinstance(request.inputs, str) else request.inputs
    if not texts or not all(texts):
        raise _Empty(400, "`inputs` cannot be empty")
    if request.prompt_name is not None:
        raise Failure(422, "`prompt_name` is not supported: put the prompt's text in front of each input")
    if len(texts) > call.settings.max_batch_size:
        raise Failure(
            422, f"batch size {len(texts)} > maximum allowed batch size {call.settings.max_batch_size}"
        )
    longest = max(map(len, texts))
    if model.max_length and longest > (limit := model.max_length * _MAX_CHARACTERS_PER_TOKEN):
        raise Failure(422, f"`inputs` must have less than {limit} characters. Given: {longest}")

    call.expect_each(2 * len(texts), rates.ENCODING)
    call.expect_encoding(model.for_file, len(call.body), offsets=True)
    encodings = [encode.full(model.for_file, text, request.add_special_tokens) for text in texts]
    count = sum(map(len, encodings))
    check_details(call, count, "inputs")
    call.expect_parts(count * _TOKEN_JSON_BYTES)

    # Each encoding is dropped once it is written.
    encodings.reverse()
    results = (parts.of_list(_tokens(model, text, encodings.pop())) for text in texts)
    return parts.reply(call, parts.of_array(results), count)


def _tokens(model: Model, text: str, encoding: Encoding) -> list[TeiToken]:
    # TEI counts bytes. A character starts at each byte that is not a UTF-8 continuation, as does the NUL.
    character_starts = np.flatnonzero(np.frombuffer(text.encode() + b"\0", np.uint8) & 0xC0 != 0x80)
    columns = (
        encoding.ids,
        encoding.special_tokens_mask,
        *encoding.offsets.T,
        *character_starts[encoding.offsets].T,
    )
    return [
        TeiToken(token_id, model.for_file.id_to_token(token_id) or "", True, None, None)
        if special
        else TeiToken(token_id, text[first:last], False, start, stop)
        for token_id, special, first, last, start, stop in zip(
            *(column.tolist() for column in columns), strict=True
        )
    ]
