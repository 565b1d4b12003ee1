"""Chats in requests: their fields, and their prompt under the operator's settings."""

from typing import Any

import msgspec

from tokmap.chat.renderers.jinja.limits import memory_for
from tokmap.chat.request import ChatOptions, ReasoningEffort, render_request
from tokmap.server.api.bodies import limit_depth
from tokmap.server.api.call import Call
from tokmap.server.catalog import Model


class ChatFields(msgspec.Struct, kw_only=True):
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None = None
    tool_choice: str | dict[str, Any] | None = None
    documents: list[dict[str, str]] | None = None
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    chat_template: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    reasoning_effort: ReasoningEffort | None = None


def chat_prompt(call: Call, model: Model, request: msgspec.Struct) -> list[str]:
    """The prompt, in parts, of a request with `messages` and any other ChatFields; always in a worker."""
    call.require_worker()
    fields = msgspec.structs.asdict(request)
    nested = [
        message
        for message in fields["messages"]
        if len(message) > 2 or type(message.get("content")) is not str
    ]
    limit_depth(nested, "messages")
    for name in ("tools", "chat_template_kwargs"):
        limit_depth(fields.get(name), name)
    settings = call.settings
    options = ChatOptions(
        template=settings.chat_template,
        default_kwargs=settings.default_chat_template_kwargs,
        content_format=settings.chat_template_content_format,
        trust_request_template=settings.trust_request_chat_template,
        exclude_tools_when_tool_choice_none=settings.exclude_tools_when_tool_choice_none,
    )
    return render_request(model.compiled.info, fields, options, memory_limit=memory_for(len(call.body)))
