"""Tells by a request's fields which API it is of."""

from collections.abc import Mapping
from typing import Any, Literal

WholeApi = Literal["chat", "messages", "responses"]

_ANTHROPIC_FIELDS = ("system", "stop_sequences", "output_config")
# `api_of` looks into the first two, and only at whether a request has the others.
TELLING_FIELDS = ("messages", "tools", "input", *_ANTHROPIC_FIELDS)
# The kinds of content that only Anthropic's API has.
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "image", "redacted_thinking", "tool_addition", "tool_removal")


def api_of(fields: Mapping[str, Any]) -> WholeApi | None:
    """None if the request could be OpenAI's or Anthropic's."""
    if "input" in fields:
        return "responses"
    tools, messages = _objects(fields.get("tools")), _objects(fields.get("messages"))
    blocks = [block for message in messages for block in _objects(message.get("content"))]
    if any("function" in tool for tool in tools) or any(
        message.get("role") in ("tool", "developer") or "tool_calls" in message for message in messages
    ):
        return "chat"
    is_anthropic = (
        any(name in fields for name in _ANTHROPIC_FIELDS)
        or any("input_schema" in tool for tool in tools)
        or any(block.get("type") in _ANTHROPIC_BLOCKS or "signature" in block for block in blocks)
    )
    return "messages" if is_anthropic else None


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
