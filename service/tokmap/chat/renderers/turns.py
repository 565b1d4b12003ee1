"""Messages as vLLM's validation leaves them, for the formats that take them without its rewriting."""

from typing import Any

import msgspec

from tokmap.chat.checks import array
from tokmap.errors import InputError

# The keys that OpenAI's type for a role defines, and those that vLLM's type for any role does.
_OPENAI_KEYS = {
    **dict.fromkeys(("system", "developer", "user"), frozenset({"name"})),
    "assistant": frozenset({"name", "tool_calls", "refusal", "audio", "function_call"}),
    "tool": frozenset({"tool_call_id"}),
}
_VLLM_KEYS = frozenset({"name", "tool_call_id", "tool_calls", "reasoning", "tools", "task"})
# Each has a key of the same name.
_PART_TYPES = ("text", "refusal", "thinking", "image_url", "input_audio", "audio_url", "video_url", "file")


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


def has_iterators(message: dict[str, Any], route: str) -> bool:
    """Whether the message's lists reach the format as iterators, which it may skip or refuse.

    pydantic picks the type that defines more of the keys, and OpenAI's on a tie. That one's lists are
    iterators, whose items' keys do not count.
    """
    role, content, sent_calls = message["role"], message.get("content", ""), message.get("tool_calls", ())
    if content is None:
        return True
    if (role == "assistant" and sent_calls is None) or (role == "tool" and "tool_call_id" not in message):
        return False
    keys = set(message)
    if route != "tokenize" and message.get("reasoning_content") is not None:
        keys.add("reasoning")
    nested = 2 * sum(map(_is_known_part, content)) if isinstance(content, list) else 0
    return not sent_calls and len(keys & _OPENAI_KEYS[role]) >= len(keys & _VLLM_KEYS) + nested


def _is_known_part(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") in _PART_TYPES and part["type"] in part
