"""SGLang's /v1/tokenize and /v1/detokenize."""

import re
from typing import Any

from tokmap.engines.requests.errors import Malformed
from tokmap.engines.requests.reading import bodies
from tokmap.engines.sglang.schemas import SglangDetokenize, SglangDetokenizeBatch, SglangTokenize
from tokmap.runtime import prompts
from tokmap.runtime.costs import rates
from tokmap.server.api import limits, parsing, parts
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.protocols.vllm.tokenize import NO_MAXIMUM, decoded_parts


def tokenize(call: Call) -> Reply:
    """Encode prompts or a chat as SGLang does"""
    request = parsing.as_engine(call, SglangTokenize)
    if (request.prompt is None) == (request.messages is None):
        raise Malformed("Exactly one of `prompt` and `messages` must be given")
    model = call.model(request.model).for_protocol("sglang")
    if request.prompt is None:
        # A GGUF source's engine, llama.cpp, has no third state of this flag.
        if model.engine.name != "sglang":
            request.add_generation_prompt = request.add_generation_prompt is not False
        batch = [call.steps(model).ids("tokenize", request)]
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
    tokens = parts.of_array(map(parts.of_list, batch)) if is_batch else parts.of_list(batch[0])
    count = parts.of_value(counts if is_batch else counts[0])
    return parts.reply(
        call, parts.of_object(tokens=tokens, count=count, max_model_len=parts.of_value(length)), sum(counts)
    )


def detokenize(call: Call) -> Reply:
    """Decode ids as SGLang does"""
    if is_batch := has_batch(call):
        limits.check_unparsed_batch(call, "tokens", b"[")
    request = parsing.with_ids(
        call, SglangDetokenizeBatch if is_batch else SglangDetokenize, "tokens", nested=is_batch
    )
    batch: list[Any] = request.tokens if is_batch else [request.tokens]
    _expect_items(call, len(batch), "tokens")
    compiled = call.model(request.model).for_protocol("sglang").for_engine
    kept = (compiled.kernels.without_skipped(ids, request.skip_special_tokens) for ids in batch)
    texts = [decoded_parts(call, compiled, ids) for ids in kept]
    text = parts.of_array(texts) if is_batch else texts[0]
    return parts.reply(call, parts.of_object(text=text), sum(map(len, batch)))


def has_prompts(call: Call) -> bool:
    return _starts(call, "prompt", rb'\[\s*"')


def has_batch(call: Call) -> bool:
    return _starts(call, "tokens", rb"\[\s*\[")


def _starts(call: Call, name: str, pattern: bytes) -> bool:
    try:
        return bool(re.match(pattern, memoryview(bodies.spellings(call.body, (name,))[name])))
    except (Malformed, KeyError):
        return False


def _expect_items(call: Call, count: int, param: str) -> None:
    limits.check_batch(call.settings, count, param)
    call.expect_each(2 * count, rates.ITEM, 32)
