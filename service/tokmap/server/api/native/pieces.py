"""Runs one piece of a large batch in a worker. `dispatch.fan_out` cuts the batch and joins the results.

A piece is the JSON array `[request, [item, ...], pairs, width]`, whose request holds only the options.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from tokmap.server.api import parts
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.native import decoding, encoding, limits, schemas

# No valid JSON holds this byte.
PIECE_END = b"\0"
_PIECES_PER_WORKER = 4
_SMALLEST, _LARGEST = 32 << 10, 256 << 10


class _EncodePiece(NamedTuple):
    request: schemas.EncodeBatchRequest
    texts: list[str]
    pairs: list[str] | None
    width: int | None


class _CountPiece(NamedTuple):
    request: schemas.CountBatchRequest
    texts: list[str]
    pairs: None
    width: None


class _DecodePiece(NamedTuple):
    request: schemas.DecodeBatchRequest
    batch: list[list[schemas.TokenId]]
    pairs: None
    width: None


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

    options = msgspec.structs.replace(request, texts=[], pairs=None, model=model.name)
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
    options, texts, pairs, width = call.parse(_EncodePiece)
    if width is not None:
        options.pad = width
    elif options.pad is True:
        longest = max(map(len, encoding.encode_ids(call, options, texts, pairs)))
        return Reply(b"", items=len(texts), longest=longest)
    return _with_body(call, *encoding.encode_items(call, options, texts, pairs))


def count_piece(call: Call) -> Reply:
    request, texts, _, _ = call.parse(_CountPiece)
    limits.check_batch(call.settings, len(texts), "texts")
    options = schemas.BatchOptions(
        model=request.model,
        add_special_tokens=request.add_special_tokens,
        parse_special_tokens=request.parse_special_tokens,
    )
    counts = [*map(len, encoding.encode_ids(call, options, texts, None))]
    return Reply(msgspec.json.encode(counts)[1:-1], sum(counts), items=len(texts))


def decode_piece(call: Call) -> Reply:
    options, batch, _, _ = call.parse(_DecodePiece)
    return _with_body(call, *decoding.decode_items(call, options, batch))


def _with_body(call: Call, reply: Reply, results: Iterator[bytes]) -> Reply:
    reply.body = parts.send(call, results)
    return reply
