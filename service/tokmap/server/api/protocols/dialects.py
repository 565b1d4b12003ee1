"""Lists the routes of other servers. Where several share a path, the body tells which one is meant."""

import itertools
from typing import Any

import msgspec

from tokmap.server.api import parts
from tokmap.server.api.call import Call, Reply, Route
from tokmap.server.api.protocols import llama_cpp, sglang, tei
from tokmap.server.api.protocols.vllm import lax, render, simple, tokenize
from tokmap.server.failure import Malformed


class Detokenized(msgspec.Struct):
    """The text under vLLM's, llama.cpp's and SGLang's names, each as that server gives it."""

    prompt: str
    content: str
    text: str


def _tokenize(call: Call) -> Reply:
    """Four dialects share this path, and only the body tells them apart."""
    given = lax.given_fields(call, ("messages", "prompt", "inputs", "content"))
    if "messages" in given:
        return tokenize.tokenize_chat(call)
    if "inputs" in given and "prompt" not in given:
        return tei.tokenize(call)
    if given == {"content"}:
        return llama_cpp.tokenize(call)
    try:
        return tokenize.tokenize_prompt(call)
    except Malformed:
        if not sglang.has_prompts(call):
            raise
    return sglang.tokenize(call)


def _detokenize(call: Call) -> Reply:
    """Three dialects send the same body, and only SGLang has batches."""
    if call.body.count(b"[") > 1 and sglang.has_batch(call):
        return sglang.detokenize(call)
    request, compiled, ids = tokenize.ids_to_decode(call)
    kept = compiled.kernels.without_skipped(ids, request.skip_special_tokens is not False)
    fields = itertools.chain(
        [b'{"prompt":'],
        tokenize.decoded_parts(call, compiled, ids),
        [b',"content":'],
        llama_cpp.content_parts(call, compiled, ids),
        [b',"text":'],
        tokenize.decoded_parts(call, compiled, kept),
        [b"}"],
    )
    return Reply(parts.send(call, fields), len(request.tokens))


ROUTES = [
    Route(
        "POST",
        "/tokenize",
        _tokenize,
        "Encode a prompt or a chat as vLLM does, inputs as TEI does, or content as llama.cpp does",
        request=(tokenize.TokenizePrompt, tokenize.TokenizeChat, tei.TeiTokenize, llama_cpp.LlamaCppTokenize),
        reply=(
            tokenize.TokenizeReply,
            list[list[tei.TeiToken]],
            llama_cpp.LlamaCppTokens,
            sglang.SglangTokens,
        ),
        error_schema=(tei.TeiError, llama_cpp.LlamaCppError),
        error=tokenize.error,
    ),
    Route(
        "POST",
        "/detokenize",
        _detokenize,
        "Decode ids as vLLM, llama.cpp and SGLang do",
        request=(tokenize.Detokenize, sglang.SglangDetokenizeBatch),
        reply=(Detokenized, sglang.SglangText),
        error=tokenize.error,
    ),
    *llama_cpp.ROUTES,
    *sglang.ROUTES,
    Route("GET", "/info", tei.info, "The model and the limits, as TEI gives them", reply=tei.TeiInfo),
    Route(
        "GET",
        "/tokenizer_info",
        tokenize.tokenizer_info,
        "The tokenizer's configuration, as vLLM gives it",
        reply=dict[str, Any],
    ),
    Route(
        "GET",
        "/v1/models",
        tokenize.models,
        "The served names, as vLLM lists them",
        reply=tokenize.ModelCards,
    ),
    Route(
        "GET",
        "/v1/models/{id}",
        tokenize.one_model,
        "One served name",
        reply=tokenize.OneModelCard,
    ),
    Route(
        "POST",
        "/v1/completions/render",
        render.completion,
        "The ids that a vLLM engine would run for a completion request",
        request=render.RenderCompletion,
        reply=list[render.Rendered],
        error=tokenize.error,
    ),
    Route(
        "POST",
        "/v1/chat/completions/render",
        simple.chat,
        "The ids that a vLLM engine would run for a chat request",
        request=render.RenderChat,
        reply=render.Rendered,
        error=tokenize.error,
    ),
]
