"""tokmap's own operations that encode."""

import codecs
import encodings
import functools
import operator
from collections.abc import Iterable, Iterator
from encodings.aliases import aliases
from typing import Any, TypeVar

import numpy as np

from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.errors import Failure, Malformed
from tokmap.errors import InputError
from tokmap.runtime import encode
from tokmap.runtime.costs import rates
from tokmap.runtime.encoding import Encoding
from tokmap.runtime.jobs.authors import LABELS, placed
from tokmap.server.api import limits, parts
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.native import details, schemas
from tokmap.server.models.catalog import Model
from tokmap.spec import Ids

_CHAT_OPTIONS = sorted({*schemas.ChatFields.__struct_fields__} & {*Chat.__struct_fields__} - {"messages"})
_chat_options = operator.attrgetter(*_CHAT_OPTIONS)
_Request = TypeVar("_Request", bound=schemas.TextOrChat)
_NO_CHAT_OPTIONS = _chat_options(schemas.ChatFields())


def encode_one(call: Call) -> Reply:
    request = text_or_chat(call, schemas.EncodeRequest)
    model = call.model(request.model)
    if request.details and call.headers.wants_binary:
        raise Failure(400, "A binary reply holds only the ids: drop `return`, or accept JSON", "return")
    if request.pair is not None and isinstance(request.pair, list) != (request.words is not None):
        raise Malformed("`pair` is a list of words with `words`, and otherwise a string", "pair")
    if request.details and not LABELS.keys().isdisjoint(request.details):
        return _encode_labelled(call, model, request)
    is_chat = request.messages is not None and request.words is None
    result = (_encode_chat if is_chat else _encode_text)(call, model, request)
    if not isinstance(result, Encoding):
        return parts.ids_reply(call, result)
    details.expect(call, details.listed_tokens(call, result, 0, request.details), request.details)
    return parts.reply(call, details.result(result, request.details), len(result))


def encode_batch(call: Call) -> Reply:
    """Encode many texts"""
    limits.check_unparsed_batch(call, "texts", b",")
    request = call.parse(schemas.EncodeBatchRequest)
    results, tokens, _ = encode_items(call, request, request.texts, request.pairs)
    return parts.reply(call, parts.of_object(results=parts.of_array(results)), tokens)


def encode_items(
    call: Call, options: schemas.BatchOptions, texts: list[str], pairs: list[str] | None
) -> tuple[Iterator[Iterable[bytes]], int, int]:
    """The results, their tokens, and those that count towards --max-detailed-tokens."""
    limits.check_batch(call.settings, len(texts), "texts", pairs)
    if not options.details and not options.pad:
        batch = encode_ids(call, options, texts, pairs)
        return map(parts.of_result, batch), sum(map(len, batch)), 0

    limits.check_padding(call.settings, len(texts), options.pad or 0)
    model = call.model(options.model)
    call.expect_each(len(texts), rates.ENCODING, 256)
    call.expect_encoding(model.for_file, len(call.body), offsets=details.locates(options.details))
    add_special_tokens = options.add_special_tokens is not False
    cutting = _options(options, model)
    cutting["locates"] = details.locates_at_once(call, options.details)
    encodings = encode.batch_full(
        model.for_file, texts, add_special_tokens, pairs=pairs, threads=1, **cutting
    )
    lengths = [*map(len, encodings)]
    width = max(lengths, default=0) if options.pad is True else options.pad or 0
    width += -width % (options.pad_to_multiple_of or 1)
    limits.check_padding(call.settings, len(texts), width)
    padded = sum(details.listed_tokens(call, encoding, width, options.details) for encoding in encodings)
    pad = functools.partial(Encoding.padded, pad_side=options.pad_side, pad_id=options.pad_id)
    details.expect(call, padded, options.details, longest=max([width, *lengths]))
    if options.pad and encodings:
        # A missing pad token must be found before any part is sent.
        pad(encodings[0], 0)

    def results() -> Iterator[Iterable[bytes]]:
        encodings.reverse()
        while encodings:
            encoding = encodings.pop()
            yield details.result(pad(encoding, width) if options.pad else encoding, options.details)

    return results(), sum(lengths), padded * details.locates(options.details)


def encode_ids(
    call: Call, options: schemas.BatchOptions, texts: list[str], pairs: list[str] | None
) -> list[Ids]:
    model = call.model(options.model)
    cutting = _options(options, model)
    is_cut = pairs is not None or options.truncate is not None or "stride" in cutting
    call.expect_each(len(texts), rates.ENCODING if is_cut else rates.ITEM, 128)
    call.expect_encoding(model.for_file, len(call.body))
    add_special_tokens = options.add_special_tokens is not False
    return encode.batch_ids(model.for_file, texts, add_special_tokens, pairs=pairs, threads=1, **cutting)


def text_or_chat(call: Call, schema: type[_Request]) -> _Request:
    if call.headers.plain_text:
        return schema(model=call.headers.model_in_query())
    limits.check_unparsed_chat(call)
    return call.parse(schema)


def text_of(call: Call, request: schemas.TextOrChat) -> str | bytes:
    if call.headers.plain_text:
        if call.headers.charset not in ("", "utf-8"):
            call.expect_each(len(call.body), rates.TEXT_BYTE)
            call.body = _transcoded(call.body, call.headers.charset)
        return call.body.removeprefix(codecs.BOM_UTF8)
    if request.text is None:
        raise Malformed("Give `text` or `messages`", "text")
    _refuse_chat_options(request)
    return request.text


def _transcoded(body: bytes, charset: str) -> bytes:
    """A text/plain body as UTF-8."""
    # Only names with an alias, which leaves out Python's own codecs, some of which take quadratic time.
    name = encodings.normalize_encoding(charset)
    if name in aliases or name in aliases.values():
        try:
            return body.decode(name).encode()
        except UnicodeError as error:
            raise Malformed(f"The body is not valid {charset}: {error}") from None
        except LookupError:
            pass
    raise Failure(415, f"The charset {charset} is unknown: send UTF-8")


def chat_of(request: schemas.ChatFields) -> Chat:
    if getattr(request, "text", None) is not None:
        raise Malformed("Give `text` or `messages`, not both", "messages")
    assert request.messages is not None
    return Chat(messages=request.messages, **dict(zip(_CHAT_OPTIONS, _chat_options(request), strict=True)))


def _refuse_chat_options(request: schemas.ChatFields) -> None:
    if _chat_options(request) != _NO_CHAT_OPTIONS:
        given = zip(_CHAT_OPTIONS, _chat_options(request), _NO_CHAT_OPTIONS, strict=True)
        name = next(name for name, value, usual in given if value != usual)
        raise Malformed(f"`{name}` needs `messages`", name)


def _words_of(call: Call, request: schemas.EncodeRequest, words: list[str]) -> list[str]:
    if request.text is not None or request.messages is not None:
        raise Malformed("Give only one of `text`, `words` and `messages`", "words")
    if "prompt" in request.details:
        raise Failure(400, "`words` has no `prompt`: a token's offsets count through its own word", "return")
    _refuse_chat_options(request)
    call.expect_each(len(words) + len(request.pair or ()), rates.VALUE)
    return words


def _encode_text(call: Call, model: Model, request: schemas.EncodeRequest) -> Ids | Encoding:
    words, options = request.words, _options(request, model)
    text = text_of(call, request) if words is None else _words_of(call, request, words)
    options |= {"pair": request.pair} | ({} if words is None else {"is_split_into_words": True})
    compiled, adds = model.for_file, request.add_special_tokens is not False
    call.expect_encoding(compiled, len(call.body), offsets=details.locates(request.details))
    try:
        if not request.details:
            return encode.ids(compiled, text, adds, **options)
        return encode.full(
            compiled, text, adds, locates=details.locates_at_once(call, request.details), **options
        )
    except InputError as error:
        error.param = "words" if words is not None and error.param == "text" else error.param
        raise


def _encode_chat(call: Call, model: Model, request: schemas.EncodeRequest) -> Ids | Encoding:
    chat, options = chat_of(request), _options(request, model)
    steps, adds = call.steps(model, not options.pop("parse_special_tokens")), bool(request.add_special_tokens)
    if not request.details and request.truncate is None and request.pair is None and not request.stride:
        return steps.ids("chat", chat, adds)
    encoding = steps.encoding(chat, adds, request.pair, details.locates(request.details), **options)
    return encoding if request.details else encoding.ids


def _encode_labelled(call: Call, model: Model, request: schemas.EncodeRequest) -> Reply:
    names = [name for name in LABELS if name in request.details]
    others = [name for name in request.details if name not in LABELS]
    if request.messages is None or (request.words, request.pair) != (None, None) or "overflowing" in others:
        raise Malformed(f"`{names[0]}` needs `messages`, and goes with no `pair` or `overflowing`", "return")
    steps = call.steps(model, not request.parse_special_tokens)
    found, fields = steps.labelled(chat_of(request), "assistant_mask" in names), {}
    call.expect_each(len(found.ids), rates.ID, len(names) * rates.ID_JSON)
    if others or request.truncate is not None or request.add_special_tokens:
        encoding = _encode_chat(call, model, request)
        assert isinstance(encoding, Encoding)
        details.expect(call, details.listed_tokens(call, encoding, 0, others), others)
        found = placed(found, encoding, request.truncate_side == "left")
        fields = details.fields(encoding, others)
    fields |= {name: parts.of_list(getattr(found, name).astype(np.int32, copy=False)) for name in names}
    return parts.reply(call, parts.of_result(found.ids, **fields), len(found.ids))


def _options(options: schemas.EncodeRequest | schemas.BatchOptions, model: Model) -> dict[str, Any]:
    usual = {
        "parse_special_tokens": options.parse_special_tokens,
        "truncate": (model.max_length or True) if options.truncate is True else options.truncate,
        "truncate_side": options.truncate_side,
    }
    if options.stride or options.truncate_strategy != "longest_first":
        return usual | {"stride": options.stride, "truncate_strategy": options.truncate_strategy}
    return usual
