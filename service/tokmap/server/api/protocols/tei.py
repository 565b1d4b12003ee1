"""The /tokenize and /info of Hugging Face's text-embeddings-inference."""

import msgspec

from tokmap.engines import tei
from tokmap.engines.requests.errors import Failure
from tokmap.errors import InputError
from tokmap.runtime import encode
from tokmap.runtime.costs import rates
from tokmap.server.api import parts
from tokmap.server.api.call import Call, Reply, json_reply
from tokmap.server.api.limits import check_details
from tokmap.server.api.native import about
from tokmap.server.api.protocols.vllm.tokenize import NO_MAXIMUM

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
    results = (parts.of_list(tei.tokens(model.for_file, text, encodings.pop())) for text in texts)
    return parts.reply(call, parts.of_array(results), count)
