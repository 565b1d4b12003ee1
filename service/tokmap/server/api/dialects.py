"""Other servers' protocols, so that their clients can call tokmap unchanged."""

from typing import Any

from tokmap.server.api import tei
from tokmap.server.api.call import Call, Reply, Route
from tokmap.server.api.vllm import lax, plain, render, tokenize


def _tokenize(call: Call) -> Reply:
    """Two dialects share this path, and only the body tells them apart."""
    given = lax.given_fields(call, ("messages", "prompt", "inputs"))
    if "messages" in given:
        return tokenize.tokenize_chat(call)
    if given == {"inputs"}:
        return tei.tokenize(call)
    return tokenize.tokenize_prompt(call)


ROUTES = [
    Route(
        "POST",
        "/tokenize",
        _tokenize,
        "Encode a prompt or a chat as vLLM does, or inputs as text-embeddings-inference does",
        request=(tokenize.TokenizePrompt, tokenize.TokenizeChat, tei.TeiTokenize),
        reply=(tokenize.TokenizeReply, list[list[tei.TeiToken]]),
        error_schema=tei.TeiError,
        error=tokenize.error,
        inline=True,
    ),
    Route(
        "POST",
        "/detokenize",
        tokenize.detokenize,
        "Decode ids as vLLM does, keeping special tokens",
        request=tokenize.Detokenize,
        reply=tokenize.DetokenizeReply,
        error=tokenize.error,
        inline=True,
    ),
    Route(
        "GET",
        "/tokenizer_info",
        tokenize.tokenizer_info,
        "The tokenizer's configuration, as vLLM gives it",
        reply=dict[str, Any],
        inline=True,
    ),
    Route(
        "GET",
        "/v1/models",
        tokenize.models,
        "The served names, as vLLM lists them",
        reply=tokenize.ModelCards,
        inline=True,
    ),
    Route(
        "POST",
        "/v1/completions/render",
        render.completion,
        "The ids that a vLLM engine would run for a completion request",
        request=render.RenderCompletion,
        reply=list[render.Rendered],
        error=tokenize.error,
        inline=True,
    ),
    Route(
        "POST",
        "/v1/chat/completions/render",
        plain.chat,
        "The ids that a vLLM engine would run for a chat request",
        request=render.RenderChat,
        reply=render.Rendered,
        error=tokenize.error,
        inline=True,
    ),
]
