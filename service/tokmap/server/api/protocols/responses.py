"""OpenAI's Responses API: the ids that a vLLM engine would run for a request, and OpenAI's counts."""

import os
from typing import Annotated, Literal

import msgspec

from tokmap.engines.requests.responses import Object, ResponsesRequest
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.protocols.vllm import lax, render
from tokmap.server.failure import Failure

_ERROR_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


class RenderResponses(ResponsesRequest, kw_only=True):
    model: str | None = None
    max_output_tokens: Annotated[int, msgspec.Meta(ge=1, le=2**63 - 1)] | None = None
    truncation: Literal["auto", "disabled"] | None = "disabled"
    # Only copied to the reply.
    request_id: Annotated[str, msgspec.Meta(max_length=1024)] | None = None
    cache_salt: Annotated[str, msgspec.Meta(min_length=1, max_length=1024)] | None = None
    ignore_eos: bool = False
    priority: int = 0
    stream: bool | None = False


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


def _options(request: RenderResponses) -> render.RenderOptions:
    return render.RenderOptions(
        model=request.model,
        max_tokens=request.max_output_tokens,
        truncate_prompt_tokens=None if request.truncation == "disabled" else -1,
        cache_salt=request.cache_salt,
        ignore_eos=request.ignore_eos,
        priority=request.priority,
        stream=request.stream,
    )


def render_responses(call: Call) -> Reply:
    request = lax.parse(call, RenderResponses)
    request_id = request.request_id or f"resp_{os.urandom(8).hex()}"
    return render.render_chat(
        call, call.model(request.model), "responses", request, _options(request), request_id
    )


def count(call: Call) -> Reply:
    request = lax.parse(call, CountResponses)
    request.tool_choice = request.tool_choice or "auto"
    if request.input is None:
        # The least that an engine would run.
        request.input = [] if request.instructions else ""
    model = call.model(request.model)
    return count_reply(render.count_chat(call, model, "responses", request, _options(request)))


def count_chat(call: Call) -> Reply:
    request = lax.parse(call, render.RenderChat)
    return count_reply(render.count_chat(call, call.model(request.model), "chat", request, request))


def count_reply(count: int) -> Reply:
    return Reply(msgspec.json.encode(InputTokens("response.input_tokens", count)), count)


def error(failure: Failure) -> OpenAiErrorReply:
    kind = "server_error" if failure.status >= 500 else "invalid_request_error"
    return OpenAiErrorReply(
        OpenAiError(failure.message, kind, failure.param, _ERROR_CODES.get(failure.status))
    )
