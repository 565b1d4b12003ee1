"""tokmap's own operations."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from tokmap._kernels import ids_to_json
from tokmap.chat.renderer import Chat
from tokmap.errors import InputError
from tokmap.runtime import encode, prompts
from tokmap.runtime.encoding import Encoding
from tokmap.server.api.bodies import has_more_items, parse
from tokmap.server.api.call import BINARY, Call, Reply, json_reply
from tokmap.server.api.chats import chat_prompt
from tokmap.server.api.native import schemas
from tokmap.server.catalog import Model
from tokmap.server.failure import Failure, Malformed
from tokmap.server.settings import Settings

RESULTS_START = b'{"results":['
RESULTS_END = b"]}"
# Each item has a cost of its own, however short.
_INLINE_ITEMS = 64
# Spelling out and locating a token costs many times what finding its id does.
_INLINE_DETAILS = 256
# How many times as long a text takes with its details.
_DETAILS_COST = 16
_ITEMS_WORTH_COUNTING = 500_000


def encode_one(call: Call) -> Reply:
    if call.headers.plain_text:
        request = schemas.EncodeRequest(model=call.headers.model_in_query())
    else:
        request = parse(call.body, schemas.EncodeRequest)
    model = call.model(request.model)
    text, add_special_tokens = _prompt(call, request, model)
    options = _encode_options(request, model)
    if request.details:
        _leave_front_for_details(call)
        if call.headers.wants_binary:
            raise Failure(400, "A binary reply holds only the ids: drop `return`, or accept JSON", "return")
        encoding = encode.full(model.compiled, text, add_special_tokens, pair=request.pair, **options)
        return Reply(_detailed_result(call, encoding, request.details), len(encoding))
    ids = encode.ids(model.compiled, text, add_special_tokens, pair=request.pair, **options)
    if call.headers.wants_binary:
        return Reply(ids.astype("<u4", copy=False).tobytes(), len(ids), content_type=BINARY)
    return Reply(_result(ids), len(ids))


def count(call: Call) -> Reply:
    if call.headers.plain_text:
        request = schemas.CountRequest(model=call.headers.model_in_query())
    else:
        request = parse(call.body, schemas.CountRequest)
    model = call.model(request.model)
    tokens = len(encode.ids(model.compiled, *_prompt(call, request, model)))
    return Reply(b'{"count":%d}' % tokens, tokens)


def encode_batch(call: Call) -> Reply:
    request = parse(call.body, schemas.EncodeBatchRequest)
    return _whole_batch(encode_items(call, request, request.texts, request.pairs))


def encode_items(
    call: Call, options: schemas.BatchOptions, texts: list[str], pairs: list[str] | None
) -> Reply:
    """The results, without the object around them."""
    check_batch(call.settings, len(texts), "texts", pairs)
    if len(texts) > _INLINE_ITEMS:
        call.require_worker()
    if not options.details and not options.pad:
        batch = encode_ids(call, options, texts, pairs)
        return Reply(b",".join(map(_result, batch)), sum(map(len, batch)), items=len(texts))

    _leave_front_for_details(call)
    model = call.model(options.model)
    encodings = encode.batch_full(
        model.compiled,
        texts,
        options.add_special_tokens is not False,
        pairs=pairs,
        threads=1,
        **_encode_options(options, model),
    )
    tokens = sum(map(len, encodings))
    if options.pad:
        width = max(map(len, encodings), default=0) if options.pad is True else options.pad
        check_padding(call.settings, len(texts), width)
        if len(texts) * width > call.settings.inline_below:
            call.require_worker()
        encodings = [encoding.padded(width) for encoding in encodings]
    results = b",".join(_detailed_result(call, encoding, options.details) for encoding in encodings)
    return Reply(results, tokens, items=len(texts))


def encode_ids(
    call: Call, options: schemas.BatchOptions, texts: list[str], pairs: list[str] | None
) -> list[NDArray[np.uint32]]:
    model = call.model(options.model)
    return encode.batch_ids(
        model.compiled,
        texts,
        options.add_special_tokens is not False,
        pairs=pairs,
        threads=1,
        **_encode_options(options, model),
    )


def decode(call: Call) -> Reply:
    request = parse(call.body, schemas.DecodeRequest)
    text = call.model(request.model).compiled.decode(request.ids, request.skip_special_tokens)
    return json_reply({"text": text}, len(request.ids))


def decode_batch(call: Call) -> Reply:
    check_unparsed_batch(call, "ids", b"[")
    request = parse(call.body, schemas.DecodeBatchRequest)
    return _whole_batch(decode_items(call, request, request.ids))


def decode_items(call: Call, options: schemas.DecodeOptions, batch: list[list[int]]) -> Reply:
    """The results, without the object around them."""
    check_batch(call.settings, len(batch), "ids")
    if len(batch) > _INLINE_ITEMS:
        call.require_worker()
    compiled = call.model(options.model).compiled
    results = []
    for index, ids in enumerate(batch):
        try:
            results.append(orjson.dumps({"text": compiled.decode(ids, options.skip_special_tokens)}))
        except InputError as error:
            raise Failure(400, f"`ids[{index}]`: {error}", "ids") from None
    return Reply(b",".join(results), sum(map(len, batch)), items=len(batch))


def decode_stream(call: Call) -> Reply:
    request = parse(call.body, schemas.DecodeStreamRequest)
    stream = call.model(request.model).compiled.decode_stream(request.skip_special_tokens, request.state)
    text = stream.step(request.ids)
    if request.final:
        text += stream.finish()
    return json_reply({"text": text, "state": stream.state}, len(request.ids))


def list_models(call: Call) -> Reply:
    served = [
        schemas.ServedModel(
            name=model.name,
            aliases=[alias for alias, name in call.models.aliases.items() if name == model.name],
            vocab_size=model.compiled.vocab_size,
            max_length=model.max_length,
            special_tokens={
                role: schemas.SpecialToken(token, model.compiled.role_to_id.get(role))
                for role, token in model.compiled.info.roles.items()
            },
            has_chat_template=bool(call.settings.chat_template or model.compiled.info.chat_templates),
            load_path=model.load_path,
        )
        for model in call.models
    ]
    return Reply(msgspec.json.encode(schemas.ModelsReply(served)))


def check_batch(settings: Settings, size: int, param: str, pairs: Sequence[object] | None = None) -> None:
    if size > settings.max_batch_size:
        limit = settings.max_batch_size
        raise Failure(413, f"`{param}` has more than {limit} items (--max-batch-size)", param)
    if pairs is not None and len(pairs) != size:
        raise Failure(400, f"`pairs` has {len(pairs)} items, but `texts` has {size}", "pairs")


def check_unparsed_batch(call: Call, param: str, item_mark: bytes) -> None:
    """Millions of tiny items would take hundreds of megabytes to parse. Each needs an `item_mark`."""
    limit = call.settings.max_batch_size
    if call.body.count(item_mark) > _ITEMS_WORTH_COUNTING and has_more_items(call.body, limit):
        check_batch(call.settings, limit + 1, param)


def check_padding(settings: Settings, size: int, width: int) -> None:
    if size * width > settings.max_padded_tokens:
        limit = settings.max_padded_tokens
        raise Failure(413, f"`pad` makes {size} x {width} tokens, over {limit} (--max-padded-tokens)", "pad")


def check_details(call: Call, tokens: int, param: str) -> None:
    """A token's spelling and offsets take hundreds of bytes while the reply is built; its id takes a few."""
    if tokens > _INLINE_DETAILS:
        call.require_worker()
    if tokens > call.settings.max_detailed_tokens:
        limit = call.settings.max_detailed_tokens
        raise Failure(413, f"`{param}` covers {tokens} tokens, over {limit} (--max-detailed-tokens)", param)


def _leave_front_for_details(call: Call) -> None:
    if len(call.body) * _DETAILS_COST >= call.settings.inline_below:
        call.require_worker()


def _prompt(
    call: Call, request: schemas.EncodeRequest | schemas.CountRequest, model: Model
) -> tuple[str | bytes, bool]:
    """The text to encode, and whether to add special tokens to it."""
    if call.headers.plain_text:
        return call.body, True
    if request.messages is None:
        if request.text is None:
            raise Malformed("Give `text` or `messages`", "text")
        if request.tools is not None:
            raise Malformed("`tools` needs `messages`", "tools")
        return request.text, request.add_special_tokens is not False
    if request.text is not None:
        raise Malformed("Give `text` or `messages`, not both", "messages")
    prompt = chat_prompt(call, model, Chat(messages=request.messages, tools=request.tools))
    return prompts.text(model.compiled, prompt), request.add_special_tokens is True


def _encode_options(options: schemas.EncodeOptions, model: Model) -> dict[str, Any]:
    return {
        "parse_special_tokens": options.parse_special_tokens,
        "truncate": (model.max_length or True) if options.truncate is True else options.truncate,
        "truncate_side": options.truncate_side,
    }


def _result(ids: NDArray[np.uint32]) -> bytes:
    return b"".join((b'{"ids":', ids_to_json(ids), b',"count":%d}' % len(ids)))


def _detailed_result(call: Call, encoding: Encoding, details: Sequence[str]) -> bytes:
    if "tokens" in details or "offsets" in details:
        check_details(call, len(encoding), "return")
    result = {"ids": orjson.Fragment(ids_to_json(encoding.ids)), "count": len(encoding)}
    result.update((name, getattr(encoding, name)) for name in details)
    # NumPy arrays that are not contiguous reach `default`.
    return orjson.dumps(result, default=np.ascontiguousarray, option=orjson.OPT_SERIALIZE_NUMPY)


def _whole_batch(results: Reply) -> Reply:
    return Reply(b"".join((RESULTS_START, results.body, RESULTS_END)), results.tokens)
