"""Other servers' protocols, so that their clients can call tokmap unchanged."""

from typing import Any

from tokmap.server.dialects import tei, vllm, vllm_render
from tokmap.server.operation import Call, Reply, Route
from tokmap.server.parsing import parse


def _tokenize(call: Call) -> Reply:
    """Two dialects share this path, and only the body tells them apart."""
    body = parse(call.body, dict[str, Any])
    is_tei = "inputs" in body and "prompt" not in body and "messages" not in body
    return tei.tokenize(call, body) if is_tei else vllm.tokenize(call, body)


ROUTES = [
    Route(
        "POST",
        "/tokenize",
        _tokenize,
        "Encode a prompt or a chat as vLLM does, or inputs as text-embeddings-inference does",
        request=(vllm.TokenizePrompt, vllm.TokenizeChat, tei.TeiTokenize),
        reply=(vllm.TokenizeReply, list[list[tei.TeiToken]]),
        error_schema=tei.TeiError,
        error=vllm.error,
    ),
    Route(
        "POST",
        "/detokenize",
        vllm.detokenize,
        "Decode ids as vLLM does, keeping special tokens",
        request=vllm.Detokenize,
        reply=vllm.DetokenizeReply,
        error=vllm.error,
    ),
    Route(
        "GET",
        "/tokenizer_info",
        vllm.tokenizer_info,
        "The tokenizer's configuration, as vLLM gives it",
        reply=dict[str, Any],
    ),
    Route("GET", "/v1/models", vllm.models, "The served names, as vLLM lists them", reply=vllm.ModelCards),
    Route(
        "POST",
        "/v1/completions/render",
        vllm_render.completion,
        "The ids that a vLLM engine would run for a completion request",
        request=vllm_render.RenderCompletion,
        reply=list[vllm_render.Rendered],
        error=vllm.error,
    ),
    Route(
        "POST",
        "/v1/chat/completions/render",
        vllm_render.chat,
        "The ids that a vLLM engine would run for a chat request",
        request=vllm_render.RenderChat,
        reply=vllm_render.Rendered,
        error=vllm.error,
        inline=False,
    ),
]
