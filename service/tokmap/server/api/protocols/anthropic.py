"""Anthropic's Messages API: the ids that a vLLM engine would run for a request, and their number."""

import msgspec

from tokmap.engines.requests.messages import MessagesRequest
from tokmap.engines.requests.render import RenderMessages, RenderOptions
from tokmap.runtime.chats import cutting
from tokmap.server.api import parsing
from tokmap.server.api.call import Call, Reply, json_reply
from tokmap.server.api.protocols.vllm import render, simple


class ContextManagement(msgspec.Struct):
    original_input_tokens: int


class MessagesCount(msgspec.Struct):
    input_tokens: int
    context_management: ContextManagement


def render_messages(call: Call) -> Reply:
    """The ids that a vLLM engine would run for an Anthropic Messages request"""
    request = parsing.as_engine(call, RenderMessages)
    model, options = call.model(request.model), request.options()
    if "budget_tokens" not in model.engine.unknown_fields:
        request.check_thinking()
    messages = None if request.kv_transfer_params else model.engine.simple_messages(request)
    reply = simple.answer(call, model, options, messages) if messages else None
    return reply or render.render_chat(call, model, "messages", request, options)


def count(call: Call) -> Reply:
    """Count the tokens of an Anthropic Messages request"""
    request = parsing.as_engine(call, MessagesRequest)
    return count_reply(
        cutting.count(call.steps(call.model(request.model)), "tokenize", request, RenderOptions())
    )


def count_reply(count: int) -> Reply:
    return json_reply(MessagesCount(count, ContextManagement(count)), count)
