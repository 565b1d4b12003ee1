"""tokmap's own operations that count."""

import itertools

import msgspec
import numpy as np

from tokmap.runtime import encode
from tokmap.server.api import rates
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.chats import chat_count, check_unparsed
from tokmap.server.api.native import labels, limits, schemas
from tokmap.server.api.native.encoding import chat_of, text_of
from tokmap.server.api.native.schemas import CountReply, CountRequest
from tokmap.server.failure import Malformed
from tokmap.server.models.catalog import Model


def count(call: Call) -> Reply:
    if call.headers.plain_text:
        request = CountRequest(model=call.headers.model_in_query())
    else:
        check_unparsed(call)
        request = call.parse(CountRequest)
    model, parses = call.model(request.model), request.parse_special_tokens
    if request.by_message:
        return _by_message(call, model, request)
    if request.messages is None:
        text, adds = text_of(call, request), request.add_special_tokens is not False
        call.expect_encoding(model.for_file, len(call.body))
        tokens = encode.count(model.for_file, text, adds, pair=request.pair, parse_special_tokens=parses)
    else:
        adds = request.add_special_tokens is True
        tokens = chat_count(call, model, chat_of(request), not parses, adds, request.pair)
    return Reply(b'{"count":%d}' % tokens, tokens)


def count_batch(call: Call) -> Reply:
    limits.check_unparsed_batch(call, "texts", b",")
    request = call.parse(schemas.CountBatchRequest)
    compiled, texts = call.model(request.model).for_file, request.texts
    limits.check_batch(call.settings, len(texts), "texts", request.pairs)
    call.expect_each(len(texts), rates.ITEM, 12)
    call.expect_encoding(compiled, len(call.body))
    adds, parses = request.add_special_tokens is not False, request.parse_special_tokens
    counts = [
        encode.count(compiled, text, adds, pair=pair, parse_special_tokens=parses)
        for text, pair in itertools.zip_longest(texts, request.pairs or ())
    ]
    return Reply(msgspec.json.encode(schemas.CountBatchReply(counts)), sum(counts))


def _by_message(call: Call, model: Model, request: CountRequest) -> Reply:
    if request.messages is None or request.pair is not None:
        raise Malformed("`by_message` needs `messages`, and takes no `pair`", "by_message")
    ids, found = labels.of_chat(
        call, model, chat_of(request), not request.parse_special_tokens, ["message_indices"]
    )
    other, *counts = np.bincount(found["message_indices"] + 1, minlength=len(request.messages) + 1).tolist()
    adds = request.add_special_tokens and model.engine.makes_text
    added = len(model.for_engine.encode([], True)) if adds else 0
    call.expect_each(len(counts), rates.ID, rates.ID_JSON)
    return Reply(msgspec.json.encode(CountReply(len(ids) + added, counts, other + added)), len(ids) + added)
