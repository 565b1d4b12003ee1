"""Runs one piece of a large batch in a worker. `dispatch.fan_out` cuts the batch and joins the results.

A piece is the JSON array `[request, [item, ...], pairs, width]`, whose request holds only the options.
"""

import itertools

import msgspec
from msgspec.structs import replace

from tokmap.server.api import limits, parts
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.native import decoding, encoding, schemas

# No valid JSON holds this byte.
PIECE_END = b"\0"
_PIECES_PER_WORKER = 4
_SMALLEST, _LARGEST = 32 << 10, 256 << 10


class _UnparsedBatch(schemas.BatchOptions, kw_only=True):
    texts: list[msgspec.Raw]
    pairs: list[msgspec.Raw] | None = None


def piece_size(body_size: int, workers: int) -> int:
    """Small enough to balance the workers and to stay in their caches, large enough to repay the trip."""
    return max(_SMALLEST, min(_LARGEST, body_size // (workers * _PIECES_PER_WORKER)))


def plan_encode(call: Call) -> Reply:
    """Cuts a batch that the front cannot cut unread. Each piece lacks its width, and ends with PIECE_END."""
    limits.check_unparsed_batch(call, "texts", b",")
    request = call.parse(_UnparsedBatch)
    model = call.model(request.model)
    texts, pairs = request.texts, request.pairs
    limits.check_batch(call.settings, len(texts), "texts", pairs)
    limits.check_padding(call.settings, len(texts), request.pad or 0)

    options = replace(request, texts=[], pairs=None, model=model.name)
    sizes = (len(text) + (len(pairs[index]) if pairs else 0) for index, text in enumerate(texts))
    size = piece_size(len(call.body), call.settings.workers)
    plan = bytearray()
    start = 0
    for _, group in itertools.groupby(itertools.accumulate(sizes), lambda end: end // size):
        stop = start + len(list(group))
        plan += (
            msgspec.json.encode([options, texts[start:stop], pairs and pairs[start:stop]])[:-1] + PIECE_END
        )
        start = stop
    return Reply(bytes(plan))


def encode_piece(call: Call) -> Reply:
    options, texts, pairs, width = call.parse(
        tuple[schemas.EncodeBatchRequest, list[str], list[str] | None, int | None]
    )
    if width is not None:
        options.pad = width
    elif options.pad is True:
        longest = max(map(len, encoding.encode_ids(call, options, texts, pairs)))
        return Reply(b"", items=len(texts), longest=longest)
    results, tokens, detailed = encoding.encode_items(call, options, texts, pairs)
    return replace(parts.reply(call, parts.separated(results), tokens), items=len(texts), detailed=detailed)


def count_piece(call: Call) -> Reply:
    request, texts, _, _ = call.parse(tuple[schemas.CountBatchRequest, list[str], None, None])
    limits.check_batch(call.settings, len(texts), "texts")
    options = msgspec.convert(request, schemas.BatchOptions, from_attributes=True)
    counts = [*map(len, encoding.encode_ids(call, options, texts, None))]
    return Reply(msgspec.json.encode(counts)[1:-1], sum(counts), items=len(texts))


def decode_piece(call: Call) -> Reply:
    options, batch, _, _ = call.parse(tuple[schemas.DecodeBatchRequest, list[list[int]], None, None])
    results = parts.separated(decoding.decode_items(call, options, batch))
    return replace(parts.reply(call, results, sum(map(len, batch))), items=len(batch))
