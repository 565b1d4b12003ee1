"""How much a request holds, for the estimate of its cost."""

import gc
from typing import Any

import msgspec

from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.messages import MessagesRequest
from tokmap.engines.requests.responses import ResponsesRequest
from tokmap.errors import InputError

MAX_DEPTH = 128
TOO_DEEP = f"The JSON is nested more than {MAX_DEPTH} levels deep"


def count_tools(tools: list[Any]) -> int:
    return count_values(
        [each if type(each) is dict else msgspec.structs.astuple(each) for each in tools], "tools"
    )


def count_values(level: list[Any], param: str) -> int:
    """Refuses what is nested too deeply. The collector lists a level's children faster than any loop."""
    count = 0
    for _ in range(MAX_DEPTH + 1):
        count += len(level)
        if not (level := gc.get_referents(*level)):
            return count
    raise InputError(TOO_DEEP, param)


def arguments_length(request: Chat | MessagesRequest | ResponsesRequest, values: int) -> int:
    """At least the characters of the tool calls' arguments that are JSON in a string."""
    if isinstance(request, ResponsesRequest) and not isinstance(request.input, str):
        return sum(len(text) for item in request.input if type(text := item.get("arguments")) is str)
    # Only a message of more than a role and a string can hold a call.
    if not isinstance(request, Chat) or values <= 3 * len(request.messages) + 1:
        return 0
    calls = [message["tool_calls"] for message in request.messages if "tool_calls" in message]
    functions = gc.get_referents(*gc.get_referents(*calls))
    return sum(len(value) for value in gc.get_referents(*functions) if type(value) is str)
