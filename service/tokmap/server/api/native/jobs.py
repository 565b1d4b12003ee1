"""tokmap's own operations that count, fit and chunk."""

import itertools
from array import array
from collections.abc import Iterator

import msgspec

from tokmap._kernels import ids_to_json
from tokmap.engines.requests.chat import Chat
from tokmap.runtime import encode
from tokmap.runtime.jobs import fitting
from tokmap.runtime.jobs.chunks import Chunking
from tokmap.server.api import parts
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.chats import chat_count, check_unparsed
from tokmap.server.api.native import limits, schemas
from tokmap.server.api.native.encoding import chat_of, text_of
from tokmap.server.failure import Failure, Malformed

_ITEM_SECONDS, _ITEM_BYTES = 10e-6, 128
# The table of characters that chunks are cut at, and Unicode's of graphemes.
_CHUNK_TABLES = 24 << 20
_CHUNK_BYTES, _CHUNK_JSON_BYTES, _ESCAPE_BYTES, _ID_JSON_BYTES = 32, 80, 6, 8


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


def chunk(call: Call) -> Reply:
    # With an overlap near max_tokens, the work has no bound in the text's length.
    call.require_worker()
    request = call.parse(schemas.ChunkRequest)
    model, text = call.model(request.model), request.text
    compiled, adds, parses = (
        model.for_file,
        request.add_special_tokens is not False,
        request.parse_special_tokens,
    )
    most = model.max_length if request.max_tokens is None else request.max_tokens
    chunking = Chunking(compiled, most, request.overlap, adds, parses)
    call.expect(memory=_CHUNK_TABLES)
    call.expect_encoding(compiled, len(call.body), offsets=True)
    # All cuts are found before a part is sent, since any may be refused.
    found = array("q", itertools.chain.from_iterable(chunking.cuts(text)))
    starts, ends, counts = found[::3], found[1::3], found[2::3]
    call.expect(memory=len(found) * _CHUNK_BYTES)
    id_bytes = _ID_JSON_BYTES * sum(counts) if request.details else 0
    call.expect_parts(len(counts) * _CHUNK_JSON_BYTES + _ESCAPE_BYTES * (sum(ends) - sum(starts)) + id_bytes)

    def listed() -> Iterator[bytes]:
        yield b'{"chunks":['
        for index, (start, end, count) in enumerate(zip(starts, ends, counts, strict=True)):
            piece = text[start:end]
            ids = b',"ids":' + ids_to_json(compiled.encode(piece, adds, parses)) if request.details else b""
            fields = b"," * bool(index), msgspec.json.encode(piece), start, end, count, ids
            yield b'%b{"text":%b,"start":%d,"end":%d,"count":%d%b}' % fields
        yield b"]}"

    return Reply(parts.send(call, listed()), sum(counts))
