"""tokmap's own operations that encode."""

import codecs
import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from tokmap._kernels import ids_to_json
from tokmap.engines.requests.chat import Chat
from tokmap.errors import InputError
from tokmap.runtime import encode, prompts
from tokmap.runtime.encoding import Encoding, first_text, kinds, overflow_size, windows_after
from tokmap.server.api import bodies, parts, rates
from tokmap.server.api.call import BINARY, Call, Reply
from tokmap.server.api.chats import chat_ids, chat_prompt, check_pair, check_unparsed
from tokmap.server.api.native import labels, limits, schemas
from tokmap.server.api.pictures import read_pictures
from tokmap.server.failure import Failure, Malformed
from tokmap.server.models.catalog import Model
from tokmap.spec import Ids

RESULTS_START = b'{"results":['
RESULTS_END = b"]}"
_CHAT_OPTIONS = sorted({*schemas.ChatFields.__struct_fields__} & {*Chat.__struct_fields__} - {"messages"})
_chat_options = operator.attrgetter(*_CHAT_OPTIONS)
_NO_CHAT_OPTIONS = _chat_options(schemas.ChatFields())


def encode_one(call: Call) -> Reply:
    if call.headers.plain_text:
        request = schemas.EncodeRequest(model=call.headers.model_in_query())
    else:
        check_unparsed(call)
        request = call.parse(schemas.EncodeRequest)
    model = call.model(request.model)
    if request.details and call.headers.wants_binary:
        raise Failure(400, "A binary reply holds only the ids: drop `return`, or accept JSON", "return")
    if request.pair is not None and isinstance(request.pair, list) != (request.words is not None):
        raise Malformed("`pair` is a list of words with `words`, and otherwise a string", "pair")
    if request.details and not labels.FIELDS.keys().isdisjoint(request.details):
        return _encode_labelled(call, model, request)
    if request.words is not None:
        result = _encode_words(call, model, request, request.words)
    elif request.messages is not None:
        result = _encode_chat(call, model, request)
    else:
        result = _encode_text(call, model, request)
    if isinstance(result, Encoding):
        _expect_details(call, _listed_tokens(call, result, 0, request.details), request.details)
        return Reply(parts.send(call, _detailed(result, request.details)), len(result))
    if call.headers.wants_binary:
        return Reply(result.astype("<u4", copy=False).tobytes(), len(result), content_type=BINARY)
    if len(result) > parts.ITEMS_PER_PART * 4:
        return Reply(parts.send(call, _plain(result)), len(result))
    return Reply(b'{"ids":%b,"count":%d}' % (ids_to_json(result), len(result)), len(result))


def encode_batch(call: Call) -> Reply:
    limits.check_unparsed_batch(call, "texts", b",")
    request = call.parse(schemas.EncodeBatchRequest)
    reply, results = encode_items(call, request, request.texts, request.pairs)
    reply.body = parts.send(call, itertools.chain([RESULTS_START], results, [RESULTS_END]))
    return reply


def encode_items(
    call: Call, options: schemas.BatchOptions, texts: list[str], pairs: list[str] | None
) -> tuple[Reply, Iterator[bytes]]:
    """A reply without its body, and the results, without the object around them."""
    limits.check_batch(call.settings, len(texts), "texts", pairs)
    if not options.details and not options.pad:
        batch = encode_ids(call, options, texts, pairs)
        return Reply(b"", sum(map(len, batch)), items=len(texts)), parts.separated(map(_plain, batch))

    limits.check_padding(call.settings, len(texts), options.pad or 0)
    model = call.model(options.model)
    call.expect_each(len(texts), rates.ENCODING, 256)
    call.expect_encoding(model.for_file, len(call.body), offsets=_locates(options.details))
    add_special_tokens = options.add_special_tokens is not False
    encodings = encode.batch_full(
        model.for_file,
        texts,
        add_special_tokens,
        pairs=pairs,
        threads=1,
        locates=_locates_at_once(call, options.details),
        **_options(options, model),
    )
    lengths = [*map(len, encodings)]
    width = max(lengths, default=0) if options.pad is True else options.pad or 0
    width += -width % (options.pad_to_multiple_of or 1)
    limits.check_padding(call.settings, len(texts), width)
    padded = sum(_listed_tokens(call, encoding, width, options.details) for encoding in encodings)
    pad = functools.partial(Encoding.padded, pad_side=options.pad_side, pad_id=options.pad_id)
    _expect_details(call, padded, options.details, longest=max([width, *lengths]))
    if options.pad and encodings:
        # A missing pad token must be found before any part is sent.
        pad(encodings[0], 0)

    def results() -> Iterator[Iterator[bytes]]:
        encodings.reverse()
        while encodings:
            encoding = encodings.pop()
            yield _detailed(pad(encoding, width) if options.pad else encoding, options.details)

    reply = Reply(b"", sum(lengths), items=len(texts), detailed=padded * _locates(options.details))
    return reply, parts.separated(results())


def encode_ids(
    call: Call, options: schemas.BatchOptions, texts: list[str], pairs: list[str] | None
) -> list[Ids]:
    model = call.model(options.model)
    cutting = _options(options, model)
    is_cut = (
        pairs is not None
        or options.truncate is not None
        or options.stride
        or options.truncate_strategy != "longest_first"
    )
    call.expect_each(len(texts), rates.ENCODING if is_cut else rates.ITEM, 128)
    call.expect_encoding(model.for_file, len(call.body))
    add_special_tokens = options.add_special_tokens is not False
    return encode.batch_ids(model.for_file, texts, add_special_tokens, pairs=pairs, threads=1, **cutting)


def text_of(call: Call, request: schemas.TextOrChat) -> str | bytes:
    if call.headers.plain_text:
        if call.headers.charset not in ("", "utf-8"):
            call.expect_each(len(call.body), rates.TEXT_BYTE)
            call.body = bodies.transcoded(call.body, call.headers.charset)
        return call.body.removeprefix(codecs.BOM_UTF8)
    if request.text is None:
        raise Malformed("Give `text` or `messages`", "text")
    _refuse_chat_options(request)
    return request.text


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


def _encode_words(
    call: Call, model: Model, request: schemas.EncodeRequest, words: list[str]
) -> Ids | Encoding:
    if request.text is not None or request.messages is not None:
        raise Malformed("Give only one of `text`, `words` and `messages`", "words")
    if "prompt" in request.details:
        raise Failure(400, "`words` has no `prompt`: a token's offsets count through its own word", "return")
    _refuse_chat_options(request)
    count = len(words) + len(request.pair or ())
    call.expect_each(count, rates.VALUE)
    call.expect_encoding(model.for_file, len(call.body), offsets=_locates(request.details))
    options = _options(request, model)
    options.update(
        pair=request.pair, is_split_into_words=True, locates=_locates_at_once(call, request.details)
    )
    try:
        encoding = encode.full(model.for_file, words, request.add_special_tokens is not False, **options)
    except InputError as error:
        raise InputError(str(error), "words" if error.param == "text" else error.param) from None
    return encoding if request.details else encoding.ids


def _encode_text(call: Call, model: Model, request: schemas.EncodeRequest) -> Ids | Encoding:
    text, compiled = text_of(call, request), model.for_file
    add_special_tokens = request.add_special_tokens is not False
    if (
        request.details
        or request.pair is not None
        or request.truncate is not None
        or request.stride
        or type(text) is not str
    ):
        call.expect_encoding(compiled, len(call.body), offsets=_locates(request.details))
        options = _options(request, model)
        if not request.details:
            return encode.ids(compiled, text, add_special_tokens, pair=request.pair, **options)
        locates = _locates_at_once(call, request.details)
        return encode.full(compiled, text, add_special_tokens, pair=request.pair, locates=locates, **options)
    call.expect_encoding(compiled, len(call.body))
    return compiled.encode(text, add_special_tokens, request.parse_special_tokens)


def _encode_chat(call: Call, model: Model, request: schemas.EncodeRequest) -> Ids | Encoding:
    chat, untrusted, compiled = chat_of(request), not request.parse_special_tokens, model.for_engine
    add_special_tokens = request.add_special_tokens is True
    if not request.details and request.truncate is None and request.pair is None and not request.stride:
        return chat_ids(call, model, chat, untrusted, add_special_tokens)
    conversation, prompt = chat_prompt(call, model, model.engine, "chat", chat, untrusted)
    if read_pictures(call, model, conversation):
        message = "A chat with pictures takes no `return`, `truncate` or `pair`"
        raise Failure(400, message, "messages", "unsupported_part")
    call.expect_encoding(compiled, prompts.size(prompt) + len(call.body), offsets=_locates(request.details))
    options = _options(request, model)
    if request.pair is not None:
        check_pair(model, untrusted)
        encoding = encode.full(
            compiled,
            prompts.text(compiled, prompt),
            add_special_tokens,
            pair=request.pair,
            locates=False,
            **options,
        )
    else:
        del options["parse_special_tokens"]
        encoding = encode.full_spans(
            compiled, prompt, add_special_tokens and model.engine.makes_text, **options
        )
    return encoding if request.details else encoding.ids


def _encode_labelled(call: Call, model: Model, request: schemas.EncodeRequest) -> Reply:
    names = [name for name in labels.FIELDS if name in request.details]
    others = [name for name in request.details if name not in labels.FIELDS]
    if (
        request.messages is None
        or request.words is not None
        or request.pair is not None
        or "overflowing" in others
    ):
        raise Malformed(f"`{names[0]}` needs `messages`, and goes with no `pair` or `overflowing`", "return")
    ids, found = labels.of_chat(call, model, chat_of(request), not request.parse_special_tokens, names)
    rest = _plain(ids)
    if others or request.truncate is not None or request.add_special_tokens:
        encoding = _encode_chat(call, model, request)
        assert isinstance(encoding, Encoding)
        _expect_details(call, _listed_tokens(call, encoding, 0, others), others)
        found = labels.placed(found, encoding, request.truncate_side == "left")
        ids, rest = encoding.ids, _detailed(encoding, others)
    first = (part for name in names for part in (b'"%b":' % name.encode(), *parts.of_list(found[name]), b","))
    # The rest is an object too, whose opening brace is left out.
    return Reply(parts.send(call, itertools.chain([b"{"], first, [next(rest)[1:]], rest)), len(ids))


def _options(options: schemas.EncodeRequest | schemas.BatchOptions, model: Model) -> dict[str, Any]:
    usual = {
        "parse_special_tokens": options.parse_special_tokens,
        "truncate": (model.max_length or True) if options.truncate is True else options.truncate,
        "truncate_side": options.truncate_side,
    }
    if options.stride or options.truncate_strategy != "longest_first":
        return usual | {"stride": options.stride, "truncate_strategy": options.truncate_strategy}
    return usual


def _listed_tokens(call: Call, encoding: Encoding, width: int, details: Sequence[str]) -> int:
    """At most, in its result: padded, and with its overflowing windows if those are asked for."""
    if "prompt" in details:
        size = prompts.size([first_text(encoding)])
        call.expect_each(size, rates.TEXT_BYTE)
        call.expect_parts(size * rates.TEXT_JSON)
    windows, longest = overflow_size(encoding) if "overflowing" in details else (0, 0)
    if windows:
        limits.check_windows(call.settings, windows, max(longest, width))
        call.expect_each(windows, rates.ENCODING)
        call.expect_each(longest, rates.ID)
        call.expect_parts(windows * 256)
    return max(len(encoding), width) + windows * max(longest, width)


def _locates(details: Sequence[str]) -> bool:
    return "tokens" in details or "offsets" in details or "word_ids" in details


def _locates_at_once(call: Call, details: Sequence[str]) -> bool:
    """A long text waits until its tokens have been counted against --max-detailed-tokens."""
    return "offsets" in details and len(call.body) <= call.settings.max_detailed_tokens


def _expect_details(call: Call, tokens: int, details: Sequence[str], longest: int | None = None) -> None:
    """`longest` is the most tokens that one of several results has."""
    if _locates(details):
        limits.check_details(call, tokens, "return")
    call.expect(tokens * rates.ID.seconds, 2 * (tokens if longest is None else longest) * rates.ID.memory)
    call.expect_parts(tokens * 34)


def _plain(ids: Ids) -> Iterator[bytes]:
    if len(ids) <= parts.ITEMS_PER_PART:
        yield b'{"ids":%b,"count":%d}' % (ids_to_json(ids), len(ids))
    else:
        yield b'{"ids":'
        yield from parts.of_ids(ids)
        yield b',"count":%d}' % len(ids)


def _detailed(encoding: Encoding, details: Sequence[str]) -> Iterator[bytes]:
    listed = [name for name in details if name not in ("overflowing", "prompt")]
    fields = {name: kinds(encoding) if name == "kinds" else getattr(encoding, name) for name in listed}
    yield b'{"ids":'
    yield from parts.of_ids(encoding.ids)
    yield b',"count":%d' % len(encoding)
    for name, values in fields.items():
        yield b',"%b":' % name.encode()
        yield from parts.of_list(values)
    if "prompt" in details:
        yield b',"prompt":' + orjson.dumps(first_text(encoding))
    if "overflowing" in details:
        yield b',"overflowing":['
        yield from parts.separated(_detailed(window, listed) for window in windows_after(encoding))
        yield b"]"
    yield b"}"
