"""tokmap's own operations that count."""

import itertools

import numpy as np

from tokmap.engines.requests.errors import Malformed
from tokmap.runtime import encode
from tokmap.runtime.costs import rates
from tokmap.server.api import limits
from tokmap.server.api.call import Call, Reply, json_reply
from tokmap.server.api.native import schemas
from tokmap.server.api.native.encoding import chat_of, text_of, text_or_chat
from tokmap.server.api.native.schemas import CountReply, CountRequest
from tokmap.server.models.catalog import Model


def count(call: Call) -> Reply:
    """Count the tokens of a text or a chat"""
    request = text_or_chat(call, CountRequest)
    model, parses = call.model(request.model), request.parse_special_tokens
    if request.by_message:
        return _by_message(call, model, request)
    if request.messages is None:
        text, adds = text_of(call, request), request.add_special_tokens is not False
        call.expect_encoding(model.for_file, len(call.body))
        tokens = encode.count(model.for_file, text, adds, pair=request.pair, parse_special_tokens=parses)
    else:
        adds = request.add_special_tokens is True
        tokens = call.steps(model, not parses).count(chat_of(request), adds, request.pair)
    return Reply(b'{"count":%d}' % tokens, tokens)


def count_batch(call: Call) -> Reply:
    """Count the tokens of many texts"""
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
    return json_reply(schemas.CountBatchReply(counts), sum(counts))


def _by_message(call: Call, model: Model, request: CountRequest) -> Reply:
    if request.messages is None or request.pair is not None:
        raise Malformed("`by_message` needs `messages`, and takes no `pair`", "by_message")
    ids, indices, _ = call.steps(model, not request.parse_special_tokens).labelled(chat_of(request), False)
    call.expect_each(len(ids), rates.ID)
    other, *counts = np.bincount(indices + 1, minlength=len(request.messages) + 1).tolist()
    adds = request.add_special_tokens and model.engine.makes_text
    added = len(model.for_engine.encode([], True)) if adds else 0
    call.expect_each(len(counts), rates.ID, rates.ID_JSON)
    return json_reply(CountReply(len(ids) + added, counts, other + added), len(ids) + added)
