"""tokmap's own operations that decode."""

from collections.abc import Iterable, Iterator

import orjson

from tokmap.engines.requests.errors import Failure
from tokmap.errors import InputError
from tokmap.runtime.costs import rates
from tokmap.runtime.decoding.parts import decode_in_parts
from tokmap.runtime.decoding.stream import DecodeStream
from tokmap.runtime.model import CompiledModel
from tokmap.server.api import limits, parsing, parts
from tokmap.server.api.call import Call, Reply, json_reply
from tokmap.server.api.native import schemas
from tokmap.spec import Ids

# The most text that is decoded in one piece.
_WHOLE_BYTES = 1 << 18


def decode(call: Call) -> Reply:
    """Decode ids"""
    request = parsing.with_ids(call, schemas.DecodeRequest, "ids")
    compiled = call.model(request.model).for_file
    ids = compiled.kernels.without_skipped(request.ids, request.skip_special_tokens)
    size = compiled.kernels.decoded_size(ids)
    expect_decoding(call, len(request.ids), size)
    return parts.reply(call, _result(compiled, ids, size), len(request.ids))


def decode_batch(call: Call) -> Reply:
    """Decode many lists of ids"""
    limits.check_unparsed_batch(call, "ids", b"[")
    request = parsing.with_ids(call, schemas.DecodeBatchRequest, "ids", nested=True)
    results = parts.of_array(decode_items(call, request, request.ids))
    return parts.reply(call, parts.of_object(results=results), sum(map(len, request.ids)))


def decode_items(
    call: Call, options: schemas.DecodeOptions, batch: list[list[int]]
) -> Iterator[Iterable[bytes]]:
    limits.check_batch(call.settings, len(batch), "ids")
    call.expect_each(len(batch), rates.ITEM, 16)
    compiled = call.model(options.model).for_file
    kept: list[Ids] = []
    try:
        kept.extend(compiled.kernels.without_skipped(ids, options.skip_special_tokens) for ids in batch)
    except InputError as error:
        raise Failure(400, f"`ids[{len(kept)}]`: {error}", "ids") from None
    sizes = [*map(compiled.kernels.decoded_size, kept)]
    expect_decoding(call, sum(map(len, batch)), sum(sizes))
    return (_result(compiled, ids, size) for ids, size in zip(kept, sizes, strict=True))


def decode_stream(call: Call) -> Reply:
    """Decode ids as they are generated, in whole characters"""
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


def _result(compiled: CompiledModel, ids: Ids, size: int) -> Iterable[bytes]:
    if size <= _WHOLE_BYTES:
        # A copy, since orjson's own result takes kilobytes however short it is.
        return (b'{"text":%b}' % orjson.dumps(compiled.decode(ids, skip_special_tokens=False)),)
    return parts.of_object(text=parts.of_string(decode_in_parts(compiled, ids, skip_special_tokens=False)))
