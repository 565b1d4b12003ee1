"""The /tokenize and /info of Hugging Face's text-embeddings-inference."""

import msgspec
import numpy as np

from tokmap.engines import tei
from tokmap.engines.requests.errors import Failure
from tokmap.engines.tei import TeiToken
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

# A token's keys, and the character that it may share with others.
_TOKEN_JSON_BYTES = 64


def info(call: Call) -> Reply:
    """The model and the limits, as TEI gives them"""
    model, settings = call.model(call.headers.model_in_query()), call.settings
    described = tei.TeiInfo(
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
    except (Failure, InputError) as fault:
        status, body = tei.error(fault)
        return Reply(msgspec.json.encode(body), status=status)


def _tokenize(call: Call) -> Reply:
    call.as_engine = False
    if len(call.body) > tei.MAX_BODY_BYTES:
        raise Failure(413, f"A body with `inputs` is limited to {tei.MAX_BODY_BYTES} bytes")
    request = call.parse(tei.TeiTokenize)
    model = call.model(request.model)
    texts = request.texts(call.settings.max_batch_size, model.max_length)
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
