"""What vLLM's validation does to messages, for the formats that get them without its rewriting."""

from typing import Any

from tokmap.engines.engine import Api

# The keys that OpenAI's type for a role defines, and those that vLLM's type for any role does.
_OPENAI_KEYS = {
    **dict.fromkeys(("system", "developer", "user"), frozenset({"name"})),
    "assistant": frozenset({"name", "tool_calls", "refusal", "audio", "function_call"}),
    "tool": frozenset({"tool_call_id"}),
}
_VLLM_KEYS = frozenset({"name", "tool_call_id", "tool_calls", "reasoning", "tools", "task"})
# Each has a key of the same name.
_PART_TYPES = ("text", "refusal", "thinking", "image_url", "input_audio", "audio_url", "video_url", "file")


def has_iterators(message: dict[str, Any], api: Api) -> bool:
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
    if api != "tokenize" and message.get("reasoning_content") is not None:
        keys.add("reasoning")
    nested = 2 * sum(map(_is_known_part, content)) if isinstance(content, list) else 0
    return not sent_calls and len(keys & _OPENAI_KEYS[role]) >= len(keys & _VLLM_KEYS) + nested


def _is_known_part(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") in _PART_TYPES and part["type"] in part
