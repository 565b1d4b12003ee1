"""Reads a message's tool calls and reasoning, for the formats that get messages as the client sent them."""

from typing import Any

import msgspec

from tokmap.chat.checks import array
from tokmap.errors import InputError


class ToolCall(msgspec.Struct):
    id: str
    name: str
    arguments: str


def calls(message: dict[str, Any]) -> list[ToolCall]:
    results = []
    for sent in array(message.get("tool_calls") or (), "messages: tool_calls"):
        if (
            type(sent) is dict
            and sent.get("type") == "function"
            and type(function := sent.get("function")) is dict
        ):
            call_id, name, arguments = sent.get("id"), function.get("name"), function.get("arguments")
            if type(call_id) is str and type(name) is str and type(arguments) is str:
                results.append(ToolCall(call_id, name, arguments))
                continue
        raise InputError(
            'a tool call needs an id, the type "function", and a name and arguments that are strings',
            "messages",
        )
    return results


def reasoning(message: dict[str, Any]) -> str | None:
    text = message.get("reasoning")
    if text is None:
        text = message.get("reasoning_content")
    if text is not None and not isinstance(text, str):
        raise InputError("a message's reasoning must be a string", "messages")
    return text
