"""tokmap's own operations that decode."""

import itertools
from collections.abc import Iterator

import orjson

from tokmap.errors import InputError
from tokmap.runtime.decoding.stream import DecodeStream
from tokmap.runtime.model import CompiledModel
from tokmap.server.api import parts, rates
from tokmap.server.api.call import Call, Reply, json_reply
from tokmap.server.api.id_lists import parse_with_ids
from tokmap.server.api.native import limits, schemas
from tokmap.server.api.native.encoding import RESULTS_END, RESULTS_START
from tokmap.server.failure import Failure
from tokmap.spec import Ids

# The most text that is decoded in one piece.
_WHOLE_BYTES = 1 << 18


def decode(call: Call) -> Reply:
    request = parse_with_ids(call, schemas.DecodeRequest, "ids")
    compiled = call.model(request.model).for_file
    ids = compiled.kernels.without_skipped(request.ids, request.skip_special_tokens)
    size = compiled.kernels.decoded_size(ids)
    expect_decoding(call, len(request.ids), size)
    return Reply(parts.send(call, _result(compiled, ids, size)), len(request.ids))


def decode_batch(call: Call) -> Reply:
    limits.check_unparsed_batch(call, "ids", b"[")
    request = parse_with_ids(call, schemas.DecodeBatchRequest, "ids", nested=True)
    reply, results = decode_items(call, request, request.ids)
    reply.body = parts.send(call, itertools.chain([RESULTS_START], results, [RESULTS_END]))
    return reply


def decode_items(
    call: Call, options: schemas.DecodeOptions, batch: list[list[int]]
) -> tuple[Reply, Iterator[bytes]]:
    """A reply without its body, and the results, without the object around them."""
    limits.check_batch(call.settings, len(batch), "ids")
    call.expect_each(len(batch), rates.ITEM, 16)
    compiled = call.model(options.model).for_file
    kept: list[Ids] = []
    try:
        kept.extend(compiled.kernels.without_skipped(ids, options.skip_special_tokens) for ids in batch)
    except InputError as error:
        raise Failure(400, f"`ids[{len(kept)}]`: {error}", "ids") from None
    sizes = [*map(compiled.kernels.decoded_size, kept)]
    tokens = sum(map(len, batch))
    expect_decoding(call, tokens, sum(sizes))
    results = (_result(compiled, ids, size) for ids, size in zip(kept, sizes, strict=True))
    return Reply(b"", tokens, items=len(batch)), parts.separated(results)


def decode_stream(call: Call) -> Reply:
    request = call.parse(schemas.DecodeStreamRequest)
    compiled = call.model(request.model).for_file
    size = compiled.kernels.decoded_size(request.ids)
    expect_decoding(call, len(request.ids) + len(request.prompt or ()), size)
    call.expect_each(size, rates.TEXT_BYTE, rates.TEXT_JSON)
    stream = DecodeStream(compiled, request.skip_special_tokens, request.state, request.prompt)
    text = stream.step(request.ids)
    if request.final:
        text += stream.finish()
    return json_reply({"text": text, "state": stream.state}, len(request.ids))


def expect_decoding(call: Call, tokens: int, size: int) -> None:
    """For ids that spell `size` bytes to be sent as a JSON string, in parts."""
    # A long text is made in parts, and the ids stay an array.
    seconds = tokens * rates.ID.seconds + 2 * size * rates.TEXT_BYTE.seconds
    call.expect(seconds, 3 * 4 * tokens + min(size, 2 * _WHOLE_BYTES) * rates.TEXT_BYTE.memory)
    call.expect_parts(size * rates.TEXT_JSON)


def _result(compiled: CompiledModel, ids: Ids, size: int) -> Iterator[bytes]:
    if size <= _WHOLE_BYTES:
        # A copy, since orjson's own result takes kilobytes however short it is.
        yield b'{"text":%b}' % orjson.dumps(compiled.decode(ids, skip_special_tokens=False))
    else:
        yield b'{"text":'
        yield from parts.of_decoded(compiled, ids)
        yield b"}"
