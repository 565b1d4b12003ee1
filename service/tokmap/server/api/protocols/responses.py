"""OpenAI's Responses API: the ids that a vLLM engine would run for a request, and OpenAI's counts."""

import os
from typing import Literal

import msgspec

from tokmap.engines.requests.render import CountResponses, RenderChat, RenderResponses
from tokmap.runtime.chats import cutting
from tokmap.server.api import parsing
from tokmap.server.api.call import Call, Reply, json_reply
from tokmap.server.api.protocols.vllm import render


class InputTokens(msgspec.Struct):
    object: Literal["response.input_tokens"]
    input_tokens: int


def render_responses(call: Call) -> Reply:
    """The ids that a vLLM engine would run for an OpenAI Responses request"""
    request = parsing.as_engine(call, RenderResponses)
    request_id = request.request_id or f"resp_{os.urandom(8).hex()}"
    return render.render_chat(
        call, call.model(request.model), "responses", request, request.options(), request_id
    )


def count(call: Call) -> Reply:
    """Count the tokens of an OpenAI Responses request"""
    request = parsing.as_engine(call, CountResponses)
    steps = call.steps(call.model(request.model))
    return count_reply(cutting.count(steps, "responses", request, request.options()))


def count_chat(call: Call) -> Reply:
    """Count the tokens of an OpenAI chat request"""
    request = parsing.as_engine(call, RenderChat)
    return count_reply(cutting.count(call.steps(call.model(request.model)), "chat", request, request))


def count_reply(count: int) -> Reply:
    return json_reply(InputTokens("response.input_tokens", count), count)
