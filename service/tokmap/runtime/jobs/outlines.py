"""A request of any of the three APIs, as a chat's outline: who says what, and which calls are answered.

Fitting and comparing requests need only that much, and it is the same for every engine.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tokmap.chat.renderer import Message
from tokmap.engines.engine import Request
from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.messages import Block, MessagesRequest

_PICTURE = {"type": "image_url"}


class Outline(NamedTuple):
    # The request's list, which is called "messages" or "input", and the field of its system prompt.
    field: str
    items: list[Any]
    system_field: str | None
    messages: list[Message]
    # For each message, the index of the item that it is part of, or -1 for the system prompt's field.
    origins: list[int]


def outline(request: Request) -> Outline:
    if isinstance(request, Chat):
        return Outline("messages", request.messages, None, request.messages, [*range(len(request.messages))])
    items: list[Any]
    if isinstance(request, MessagesRequest):
        field, items, system_field, system = (
            "messages",
            request.messages,
            "system",
            _parts(request.system or ""),
        )
        parts = [(at, message) for at, turn in enumerate(items) for message in _of_turn(turn)]
    else:
        field, system_field, system = "input", "instructions", request.instructions or ""
        items = (
            [{"role": "user", "content": request.input}] if isinstance(request.input, str) else request.input
        )
        parts = [*enumerate(map(_of_item, items))]
    if system:
        parts.insert(0, (-1, {"role": "system", "content": system}))
    return Outline(field, items, system_field, [message for _, message in parts], [at for at, _ in parts])


def _parts(content: str | list[Block]) -> Any:
    if isinstance(content, str):
        return content
    said = (block for block in content if block.type in ("text", "image"))
    return [_PICTURE if block.type == "image" else {"type": "text", "text": block.text} for block in said]


def _of_turn(turn: Any) -> Iterator[Message]:
    """Anthropic's turn may hold the results of calls, which come before the rest of it."""
    role, content = turn["role"], turn["content"]
    blocks: list[Block] = [] if isinstance(content, str) else content
    results = [block for block in blocks if block.type == "tool_result" and role == "user"]
    for block in results:
        given = block.content
        said = (
            [_PICTURE if part.get("type") == "image" else part for part in given]
            if isinstance(given, list)
            else given
        )
        yield {"role": "tool", "content": said, "tool_call_id": block.tool_use_id}
    if not results or len(results) < len(blocks):
        yield {
            "role": role,
            "content": _parts(content),
            "reasoning": "".join(block.thinking or "" for block in blocks),
            "tool_calls": [
                {"id": each.id, "input": each.input} for each in blocks if each.type == "tool_use"
            ],
        }


def _of_item(item: dict[str, Any]) -> Message:
    kind = str(item.get("type", "message"))
    if kind == "message":
        return {"role": item.get("role"), "content": item.get("content")}
    if kind.endswith("_output"):
        return {"role": "tool", "content": item.get("output"), "tool_call_id": item.get("call_id")}
    if kind.endswith("_call"):
        call = {"id": item.get("call_id"), "input": item.get("arguments") or item.get("input")}
        return {"role": "assistant", "tool_calls": [call]}
    if kind == "reasoning":
        parts = item.get("content") or item.get("summary")
        first = parts[0] if isinstance(parts, list) and parts else None
        return {"role": "assistant", "reasoning": first.get("text") if isinstance(first, dict) else None}
    # Such as more tools, which hold for the whole request.
    return {"role": "developer"}
