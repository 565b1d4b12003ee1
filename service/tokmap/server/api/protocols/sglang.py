"""SGLang's /v1/tokenize and /v1/detokenize."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from tokmap.engines.sglang.chats import TokenizeChat
from tokmap.runtime import prompts
from tokmap.server.api import bodies, parts, rates
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.chats import chat_ids
from tokmap.server.api.id_lists import parse_with_ids
from tokmap.server.api.native import limits
from tokmap.server.api.native.schemas import TokenId
from tokmap.server.api.protocols.vllm import lax
from tokmap.server.api.protocols.vllm.tokenize import NO_MAXIMUM, decoded_parts
from tokmap.server.failure import Failure, Malformed
from tokmap.server.models.catalog import Model
from tokmap.spec import Ids


class SglangTokenize(TokenizeChat, kw_only=True):
    model: str | None = None
    prompt: str | list[str] | None = None
    messages: list[dict[str, Any]] | None = None  # type: ignore[assignment]


class SglangTokens(msgspec.Struct):
    tokens: list[int | list[int]]
    count: int | list[int]
    max_model_len: int


class SglangDetokenize(msgspec.Struct, kw_only=True):
    tokens: list[TokenId]
    skip_special_tokens: bool = True
    model: str | None = None


class SglangDetokenizeBatch(SglangDetokenize, kw_only=True):
    tokens: list[list[TokenId]]  # type: ignore[assignment]


class SglangText(msgspec.Struct):
    text: str | list[str]


class _Prompt(msgspec.Struct):
    value: msgspec.Raw = msgspec.field(name="prompt")


class _Tokens(msgspec.Struct):
    value: msgspec.Raw = msgspec.field(name="tokens")


class SglangError(msgspec.Struct, kw_only=True):
    object: str = "error"
    message: str
    type: str
    param: str | None
    code: int


def error(failure: Failure) -> SglangError:
    kind = "Bad Request" if isinstance(failure, Malformed) else failure.type
    return SglangError(message=failure.message, type=kind, param=failure.param, code=failure.status)


def tokenize(call: Call) -> Reply:
    request = lax.parse(call, SglangTokenize)
    if (request.prompt is None) == (request.messages is None):
        raise Malformed("Exactly one of `prompt` and `messages` must be given")
    model = call.model(request.model).for_protocol("sglang")
    if request.prompt is None:
        batch = [_chat_ids(call, model, request)]
    else:
        texts = [request.prompt] if isinstance(request.prompt, str) else request.prompt
        _expect_items(call, len(texts), "prompt")
        call.expect_encoding(model.for_engine, sum(prompts.size([text]) for text in texts))
        adds = request.add_special_tokens is not False
        batch = [model.for_engine.encode(model.engine.completion_prompt(text), adds) for text in texts]
    counts, is_batch = [*map(len, batch)], isinstance(request.prompt, list)
    # The tokenizer's own limit comes first, even where the model's is lower.
    stated = model.for_engine.info.tokenizer_config.get("model_max_length")
    length = stated if type(stated) is int else model.max_length or NO_MAXIMUM
    rest = msgspec.json.encode({"count": counts if is_batch else counts[0], "max_model_len": length})
    listed = _listed(map(parts.of_ids, batch), is_batch)
    return Reply(parts.send(call, itertools.chain([b'{"tokens":'], listed, [b",", rest[1:]])), sum(counts))


def detokenize(call: Call) -> Reply:
    if is_batch := has_batch(call):
        limits.check_unparsed_batch(call, "tokens", b"[")
    request = parse_with_ids(
        call, SglangDetokenizeBatch if is_batch else SglangDetokenize, "tokens", nested=is_batch
    )
    batch: list[Any] = request.tokens if is_batch else [request.tokens]
    _expect_items(call, len(batch), "tokens")
    compiled = call.model(request.model).for_protocol("sglang").for_engine
    kept = (compiled.kernels.without_skipped(ids, request.skip_special_tokens) for ids in batch)
    texts = _listed(iter([decoded_parts(call, compiled, ids) for ids in kept]), is_batch)
    return Reply(parts.send(call, itertools.chain([b'{"text":'], texts, [b"}"])), sum(map(len, batch)))


def has_prompts(call: Call) -> bool:
    return _starts(call, _Prompt, rb'\[\s*"')


def has_batch(call: Call) -> bool:
    return _starts(call, _Tokens, rb"\[\s*\[")


def _starts(call: Call, field: type[_Prompt | _Tokens], pattern: bytes) -> bool:
    try:
        return bool(re.match(pattern, memoryview(bodies.parse(call.body, field).value)))
    except Malformed:
        return False


def _expect_items(call: Call, count: int, param: str) -> None:
    limits.check_batch(call.settings, count, param)
    call.expect_each(2 * count, rates.ITEM, 32)


def _listed(items: Iterator[Iterator[bytes]], is_batch: bool) -> Iterator[bytes]:
    return itertools.chain([b"["], parts.separated(items), [b"]"]) if is_batch else next(items)


def _chat_ids(call: Call, model: Model, request: SglangTokenize) -> Ids:
    # A GGUF source's engine, llama.cpp, has no third state of this flag.
    if model.engine.name != "sglang":
        request.add_generation_prompt = request.add_generation_prompt is not False
    return chat_ids(call, model, request, api="tokenize")
