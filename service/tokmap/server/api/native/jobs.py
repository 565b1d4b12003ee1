"""tokmap's own operations that count and fit."""

import itertools

import msgspec

from tokmap.engines.requests.chat import Chat
from tokmap.runtime import encode
from tokmap.runtime.jobs import fitting
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.chats import chat_count, check_unparsed
from tokmap.server.api.native import limits, schemas
from tokmap.server.api.native.encoding import chat_of, text_of
from tokmap.server.failure import Failure, Malformed

_ITEM_SECONDS, _ITEM_BYTES = 10e-6, 128


def count(call: Call) -> Reply:
    if call.headers.plain_text:
        request = schemas.CountRequest(model=call.headers.model_in_query())
    else:
        check_unparsed(call)
        request = call.parse(schemas.CountRequest)
    model, parses = call.model(request.model), request.parse_special_tokens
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
    call.expect(len(texts) * _ITEM_SECONDS, len(texts) * _ITEM_BYTES, len(texts) * 12)
    call.expect_encoding(compiled, len(call.body))
    adds, parses = request.add_special_tokens is not False, request.parse_special_tokens
    counts = [
        encode.count(compiled, text, adds, pair=pair, parse_special_tokens=parses)
        for text, pair in itertools.zip_longest(texts, request.pairs or ())
    ]
    return Reply(msgspec.json.encode(schemas.CountBatchReply(counts)), sum(counts))


def fit(call: Call) -> Reply:
    check_unparsed(call)
    request = call.parse(schemas.FitRequest)
    model = call.model(request.model)
    if request.messages is None:
        raise Malformed("Give `messages`", "messages")
    limit = model.max_length if request.limit is None else request.limit
    if limit is None:
        raise Failure(400, "This model states no maximum length; give `limit`", "limit")
    call.expect(len(request.messages) * _ITEM_SECONDS, len(call.body) * 8, len(request.messages) * 8)
    untrusted, adds = not request.parse_special_tokens, request.add_special_tokens is True
    before = most = call.memory

    def count_alone(chat: Chat) -> int:
        """Each try has given its memory back before the next."""
        nonlocal most
        call.memory = before
        tokens = chat_count(call, model, chat, untrusted, adds)
        call.memory = most = max(most, call.memory)
        return tokens

    kept, tokens = fitting.fit(chat_of(request), limit, count_alone)
    return Reply(msgspec.json.encode(schemas.FitReply(kept, tokens)), tokens)
