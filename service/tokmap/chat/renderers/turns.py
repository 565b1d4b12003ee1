"""Messages as vLLM's validation leaves them, for the formats that take them without its rewriting."""

from typing import Any, Literal, NamedTuple

import msgspec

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


class Call(NamedTuple):
    id: str
    name: str
    arguments: str


class _Function(msgspec.Struct):
    name: str
    arguments: str


class _SentCall(msgspec.Struct):
    id: str
    type: Literal["function"]
    function: _Function


def calls(message: dict[str, Any]) -> list[Call]:
    try:
        sent = msgspec.convert(message.get("tool_calls") or (), list[_SentCall])
    except msgspec.ValidationError as error:
        raise InputError(f"a message has invalid tool_calls: {error}", "messages") from None
    return [Call(call.id, call.function.name, call.function.arguments) for call in sent]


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
    role, content = message["role"], message.get("content", "")
    if content is None:
        return True
    if (
        message.get("tool_calls", ()) is None
        if role == "assistant"
        else role == "tool" and "tool_call_id" not in message
    ):
        return False
    keys = set(message)
    if route != "tokenize" and message.get("reasoning_content") is not None:
        keys.add("reasoning")
    lead = len(keys & _OPENAI_KEYS[role]) - len(keys & _VLLM_KEYS) - 5 * len(message.get("tool_calls") or ())
    if isinstance(content, list):
        lead -= 2 * sum(
            isinstance(part, dict) and (kind := part.get("type")) in _PART_TYPES and kind in part
            for part in content
        )
    return lead >= 0
