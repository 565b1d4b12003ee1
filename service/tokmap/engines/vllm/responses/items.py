"""The input items of a Responses request as a chat's messages."""

import itertools
import json
import os
from collections import deque
from typing import Any

from tokmap.chat.checks import array, optional, required
from tokmap.engines.requests.responses import Object
from tokmap.engines.vllm.responses import tools
from tokmap.errors import InputError

_ROLES = ("user", "assistant", "system", "developer")
_INPUT_PARTS = ("input_text", "input_image", "input_file")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_CALLS = ("function_call", "custom_tool_call", "tool_search_call")


def from_agent(item: Object, param: str) -> Object:
    """One agent's message to another is a user's, whose neighbouring texts are joined."""
    parts: list[Object] = []
    given = (required(part, dict, param) for part in array(item.get("content"), param))
    for is_picture, group in itertools.groupby(given, lambda part: part.get("type") == "input_image"):
        if is_picture:
            parts += group
        else:
            parts.append({"type": "input_text", "text": "".join(_agents_text(part, param) for part in group)})
    return {"type": "message", "role": "user", "content": parts}


def _agents_text(part: Object, param: str) -> str:
    # Clients put plain text in encrypted_content when the provider is not OpenAI.
    if (kind := part.get("type")) not in ("input_text", "encrypted_content"):
        raise InputError(f"{param} must hold only input_text, input_image and encrypted_content", "input")
    return required(part.get("text" if kind == "input_text" else kind), str, f"{param}: a part's text")


def pair_searches(items: list[Object]) -> None:
    """Gives every tool search, and its output, a call_id. An output without one answers the oldest call."""
    searches = [item for item in items if item["type"] in ("tool_search_call", "tool_search_output")]
    answered = {optional(item, "call_id", str) for item in searches if item["type"] == "tool_search_output"}
    waiting: deque[str] = deque()
    for item in searches:
        is_call = item["type"] == "tool_search_call"
        own_id = optional(item, "id", str) or f"{'tsc' if is_call else 'tso'}_{os.urandom(8).hex()}"
        if optional(item, "call_id", str) is None:
            item["call_id"] = waiting.popleft() if waiting and not is_call else own_id
        if is_call and item["call_id"] not in answered:
            waiting.append(item["call_id"])


def use_up_custom_parts(items: list[Object], joins: bool) -> None:
    """vLLM holds the parts of a custom tool's output in an iterator, so a second reading finds none."""
    for item in items:
        output = item.get("output")
        if item["type"] == "custom_tool_call_output" and isinstance(output, list):
            # Anything but text stays, to be refused.
            others = [part for part in _content(output, "output") if part["type"] != "input_text"]
            item["output"] = "\n".join(part["text"] for part in output) if joins and not others else others


def is_unfinished(item: Object) -> bool:
    return item["type"] in ("message", "reasoning") and item.get("status") in ("in_progress", "incomplete")


def as_messages(items: list[Object], referable: set[str]) -> list[Object]:
    """`referable` names the functions that the template can print for a reference."""
    messages: list[Object] = []
    for index, item in enumerate(items):
        kind, within = item["type"], f"input[{index}]."
        if kind == "message" and item.get("role") == "assistant":
            _add_to_turn(messages, "content", _assistant_text(item, within))
        elif kind == "message":
            messages.append(_message(item, within))
        elif kind == "reasoning":
            _add_to_turn(messages, "reasoning", _reasoning(item, within))
        elif kind in _CALLS:
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant"})
            messages[-1].setdefault("tool_calls", []).append(_call(item, within))
        elif kind in _OUTPUTS:
            output = _content(item.get("output"), f"{within}output")
            messages.append({"role": "tool", "content": output, "tool_call_id": item.get("call_id")})
        elif kind == "tool_search_output":
            found = tools.search_result(item["tools"], referable)
            messages.append({"role": "tool", "content": found, "tool_call_id": item["call_id"]})
        else:
            raise InputError(
                f"input[{index}] is an item of type {kind[:80]!r}, which is not supported", "input"
            )
    return messages


def _add_to_turn(messages: list[Object], key: str, text: str) -> None:
    """Neighbouring reasoning, text and calls are one turn, until one of the first two comes again."""
    if messages and messages[-1]["role"] == "assistant" and key not in messages[-1]:
        messages[-1][key] = text
    else:
        messages.append({"role": "assistant", key: text})


def _message(item: Object, within: str) -> Object:
    if item.get("role") not in _ROLES:
        raise InputError(f"{within}role must be one of {', '.join(_ROLES)}", "input")
    _content(item.get("content"), f"{within}content")
    return {key: value for key, value in item.items() if key != "type"}


def _content(content: Any, param: str) -> Any:
    if not isinstance(content, str):
        for index, part in enumerate(array(content, param)):
            if required(part, dict, f"{param}[{index}]").get("type") not in _INPUT_PARTS:
                raise InputError(f"{param}[{index}].type must be one of {', '.join(_INPUT_PARTS)}", "input")
            if part["type"] == "input_text":
                required(part.get("text"), str, f"{param}[{index}].text")
    return content


def _first_text(parts: object, param: str) -> str:
    """vLLM reads only the first part."""
    for part in array(parts, param):
        return required(required(part, dict, f"{param}[0]").get("text"), str, f"{param}[0].text")
    return ""


def _assistant_text(item: Object, within: str) -> str:
    content = item.get("content")
    return content if isinstance(content, str) else _first_text(content, f"{within}content")


def _reasoning(item: Object, within: str) -> str:
    if item.get("encrypted_content"):
        raise InputError(f"{within}encrypted_content is not supported: its text is unknown", "input")
    key = "content" if item.get("content") else "summary"
    return _first_text(item.get(key) or [], within + key)


def _call(item: Object, within: str) -> Object:
    def text(key: str) -> str:
        return required(item.get(key), str, within + key)

    if item["type"] == "function_call":
        name = tools.flat_name(optional(item, "namespace", str, within), text("name"))
        arguments = text("arguments")
    elif item["type"] == "custom_tool_call":
        name = tools.flat_name(optional(item, "namespace", str, within), text("name"))
        arguments = json.dumps({"input": text("input")}, ensure_ascii=False)
    else:
        name, given = tools.SEARCH, item.get("arguments")
        arguments = given if isinstance(given, str) else json.dumps(given or {}, ensure_ascii=False)
    return {"id": text("call_id"), "function": {"name": name, "arguments": arguments}, "type": "function"}
