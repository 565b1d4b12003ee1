"""Reads a chat, Messages or Responses request that was sent as a field of another, as on /fit and /diff."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

from tokmap.engines.requests.messages import MessagesRequest
from tokmap.errors import InputError
from tokmap.server.api.call import Call
from tokmap.server.api.chats import check_unparsed
from tokmap.server.api.protocols.responses import RenderResponses
from tokmap.server.api.protocols.vllm import render
from tokmap.server.failure import Failure

WholeApi = Literal["chat", "messages", "responses"]

Whole = Annotated[Raw, Meta(description="A whole request.", extra_json_schema={"type": "object"})]

SCHEMAS: dict[WholeApi, Any] = {
    "chat": render.RenderChat,
    "messages": MessagesRequest,
    "responses": RenderResponses,
}

# The kinds of content that only Anthropic's API has.
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "image", "redacted_thinking", "tool_addition", "tool_removal")


class _Shape(Struct):
    """What tells the APIs apart."""

    messages: Any = None
    input: Raw = Raw()
    system: Raw = Raw()
    tools: Any = None


@contextlib.contextmanager
def within(call: Call, name: str, body: Raw) -> Iterator[None]:
    """The call's body is, for a while, the request that is its field `name`."""
    outer, call.body = call.body, bytes(body)
    call.expect(memory=len(body))
    try:
        yield
    except (Failure, InputError) as error:
        if error.param != "limit":
            error.param = f"{name}.{error.param}" if error.param else name
        raise
    finally:
        call.body = outer


def api_of(call: Call) -> WholeApi | None:
    """None if the request could be OpenAI's or Anthropic's."""
    check_unparsed(call)
    before = call.memory
    shape = call.parse(_Shape)
    call.memory = before
    if len(shape.input):
        return "responses"
    tools, messages = _objects(shape.tools), _objects(shape.messages)
    blocks = [block for message in messages for block in _objects(message.get("content"))]
    if any("function" in tool for tool in tools) or any(
        message.get("role") in ("tool", "developer") or "tool_calls" in message for message in messages
    ):
        return "chat"
    is_anthropic = (
        len(shape.system)
        or any("input_schema" in tool for tool in tools)
        or any(block.get("type") in _ANTHROPIC_BLOCKS or "signature" in block for block in blocks)
    )
    return "messages" if is_anthropic else None


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
