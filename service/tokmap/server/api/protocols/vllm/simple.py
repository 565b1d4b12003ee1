"""A fast path for the chat render route, for a `SimpleChat`. Its reply equals that of `render.chat`."""

from typing import Any

import msgspec

from tokmap.engines.engine import Lengths
from tokmap.engines.requests import simple_chat
from tokmap.engines.requests.render import RenderOptions
from tokmap.runtime.chats.steps import SHORT_CHAT
from tokmap.server.api import parsing
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.protocols.vllm import render
from tokmap.server.models.catalog import Model

_LONGEST_BODY = 1 << 20


def chat(call: Call) -> Reply:
    """The ids that a vLLM engine would run for a chat request"""
    if len(call.body) > SHORT_CHAT:
        fields = parsing.read_long(call) if len(call.body) <= _LONGEST_BODY else None
        if not fields or not (request := simple_chat.convert(fields)):
            return render.chat(call, fields)
        return answer(call, call.model(request.model), request, fields["messages"]) or render.chat(
            call, fields
        )
    try:
        request = simple_chat.read(call.body)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return render.chat(call)
    model = call.model(request.model)
    return answer(call, model, request, msgspec.to_builtins(request.messages)) or render.chat(call)


def answer(call: Call, model: Model, request: RenderOptions, messages: list[dict[str, Any]]) -> Reply | None:
    """For a `SimpleChat`'s fields and messages. None if this way does not suit."""
    wanted, engine = request.max_completion_tokens or request.max_tokens, model.engine
    if engine.refusal or engine.cuts_unasked or (wanted and wanted > (model.max_length or wanted)):
        return None
    if request.cache_salt:
        call.keep_apart(request.cache_salt)
    request_id = render.new_id("chatcmpl", call, request)
    copied = len(request_id) + len(request.model or "") + len(request.cache_salt or "")
    ids = call.steps(model).simple_ids(messages, 6 * copied)
    room = engine.output_length("chat", Lengths(wanted), len(ids))
    return Reply(render.result(request, request_id, ids, room), len(ids))
