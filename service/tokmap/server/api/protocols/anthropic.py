"""Anthropic's Messages API: the ids that a vLLM engine would run for a request, and their number."""

from typing import Annotated, Literal

import msgspec

from tokmap.engines.requests.messages import MessagesRequest
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.protocols.vllm import lax, render, simple
from tokmap.server.failure import Failure, Malformed

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}


class MessagesTransferParams(render.KvTransferParams):
    do_remote_decode: bool | None = None


class RenderMessages(MessagesRequest, kw_only=True):
    max_tokens: Annotated[int, msgspec.Meta(ge=1, le=2**63 - 1)]
    stream: bool | None = False
    cache_salt: Annotated[str, msgspec.Meta(min_length=1, max_length=1024)] | None = None
    kv_transfer_params: MessagesTransferParams | None = None


class ContextManagement(msgspec.Struct):
    original_input_tokens: int


class MessagesCount(msgspec.Struct):
    input_tokens: int
    context_management: ContextManagement


class AnthropicError(msgspec.Struct):
    type: str
    message: str


class AnthropicErrorReply(msgspec.Struct):
    type: Literal["error"]
    error: AnthropicError


def render_messages(call: Call) -> Reply:
    request = lax.parse(call, RenderMessages)
    thinking, transfer = request.thinking, request.kv_transfer_params
    # A prefill pod is sent max_tokens=1 with the client's budget.
    is_prefill = transfer and transfer.do_remote_decode
    budget = thinking.budget_tokens if thinking and thinking.type == "enabled" and not is_prefill else None
    model = call.model(request.model)
    if budget and budget >= request.max_tokens and "budget_tokens" not in model.engine.unknown_fields:
        raise Malformed("thinking.budget_tokens must be less than max_tokens", "thinking")
    options = render.RenderOptions(
        model=request.model,
        max_tokens=request.max_tokens,
        stream=request.stream,
        cache_salt=request.cache_salt,
        kv_transfer_params=transfer,
    )
    messages = None if transfer else model.engine.simple_messages(request)
    reply = simple.answer(call, model, options, messages) if messages else None
    return reply or render.render_chat(call, model, "messages", request, options)


def count(call: Call) -> Reply:
    request = lax.parse(call, MessagesRequest)
    model = call.model(request.model)
    return count_reply(render.count_chat(call, model, "tokenize", request, render.RenderOptions()))


def count_reply(count: int) -> Reply:
    return Reply(msgspec.json.encode(MessagesCount(count, ContextManagement(count))), count)


def error(failure: Failure) -> AnthropicErrorReply:
    usual = "api_error" if failure.status >= 500 else "invalid_request_error"
    return AnthropicErrorReply(
        "error", AnthropicError(_ERROR_TYPES.get(failure.status, usual), failure.message)
    )
