"""OpenAI's Responses API: the ids that a vLLM engine would run for a request, and OpenAI's counts."""

import os
from typing import Literal

import msgspec

from tokmap.engines.requests.errors import Failure
from tokmap.engines.requests.render import RenderChat, RenderResponses
from tokmap.engines.requests.responses import Object
from tokmap.runtime.chats import cutting
from tokmap.server.api.call import Call, Reply, json_reply
from tokmap.server.api.protocols.vllm import lax, render

_ERROR_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


class CountResponses(RenderResponses, kw_only=True):
    """OpenAI's call for counting needs no field, and takes null for any."""

    input: str | list[Object] | None = None  # type: ignore[assignment]
    tool_choice: Literal["auto", "none", "required"] | Object | None = None  # type: ignore[assignment]


class InputTokens(msgspec.Struct):
    object: Literal["response.input_tokens"]
    input_tokens: int


class OpenAiError(msgspec.Struct):
    message: str
    type: str
    param: str | None
    code: str | None


class OpenAiErrorReply(msgspec.Struct):
    error: OpenAiError


def render_responses(call: Call) -> Reply:
    """The ids that a vLLM engine would run for an OpenAI Responses request"""
    request = lax.parse(call, RenderResponses)
    request_id = request.request_id or f"resp_{os.urandom(8).hex()}"
    return render.render_chat(
        call, call.model(request.model), "responses", request, request.options(), request_id
    )


def count(call: Call) -> Reply:
    """Count the tokens of an OpenAI Responses request"""
    request = lax.parse(call, CountResponses)
    request.tool_choice = request.tool_choice or "auto"
    if request.input is None:
        # The least that an engine would run.
        request.input = [] if request.instructions else ""
    steps = call.steps(call.model(request.model))
    return count_reply(cutting.count(steps, "responses", request, request.options()))


def count_chat(call: Call) -> Reply:
    """Count the tokens of an OpenAI chat request"""
    request = lax.parse(call, RenderChat)
    return count_reply(cutting.count(call.steps(call.model(request.model)), "chat", request, request))


def count_reply(count: int) -> Reply:
    return json_reply(InputTokens("response.input_tokens", count), count)


def error(failure: Failure) -> OpenAiErrorReply:
    kind = "server_error" if failure.status >= 500 else "invalid_request_error"
    return OpenAiErrorReply(
        OpenAiError(failure.message, kind, failure.param, _ERROR_CODES.get(failure.status))
    )
