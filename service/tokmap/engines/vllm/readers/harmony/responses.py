"""A Responses request in Harmony's messages. vLLM does not make a chat of it first, as for other models."""

from collections.abc import Mapping
from typing import Any

from tokmap.chat.checks import array, optional, required
from tokmap.chat.renderers.harmony import messages as harmony
from tokmap.chat.renderers.harmony import typescript
from tokmap.engines.vllm.readers.harmony import content
from tokmap.engines.vllm.readers.harmony.transcript import Transcript
from tokmap.errors import InputError

Item = dict[str, Any]

# The engine describes these only if it has a tool server.
_BUILT_IN_TOOLS = ("web_search_preview", "code_interpreter", "container")
_EARLIER = "previous_input_messages"


def read(body: Mapping[str, Any], tools: str | None, effort: str | None) -> Transcript:
    instructions, items = body.get("instructions"), body["input"]
    if instructions is None and isinstance(items, list) and items and _instructs(items[0]):
        instructions = content.joined(items[0].get("content"), "input")
        items = items[1:]
    transcript = Transcript(instructions, tools, effort)
    earlier = body.get(_EARLIER) or []
    for message in earlier:
        _earlier_message(transcript, required(message, dict, _EARLIER))

    if isinstance(items, list):
        names: dict[str, str] = {}
        for item in items:
            _item(transcript, item, names)
    elif items or not earlier:
        transcript.append(harmony.user(items))
    return transcript


def _instructs(item: Item) -> bool:
    return item.get("role") in ("system", "developer")


def described(tools: list[Item]) -> str | None:
    if all(tool["type"] in (*_BUILT_IN_TOOLS, "mcp") for tool in tools):
        return None
    for tool in tools:
        if tool["type"] not in (*_BUILT_IN_TOOLS, "function"):
            raise InputError(
                "beside functions, gpt-oss takes only web_search_preview and code_interpreter", "tools"
            )
    functions = [tool for tool in tools if tool["type"] == "function"]
    return typescript.namespace(functions) if functions else ""


def _item(transcript: Transcript, item: Item, names: dict[str, str]) -> None:
    kind = item.get("type")
    if kind == "message" and "role" not in item and "summary" in item:
        kind = "reasoning"
    if kind == "message" and item.get("role") in ("system", "developer", "user", "assistant"):
        if _instructs(item):
            if text := content.joined(item.get("content"), "input"):
                transcript.instruct(item["role"], text)
        elif item.get("role") == "assistant":
            transcript.append(harmony.answer(content.separate(item.get("content"), "input")))
        else:
            transcript.append(harmony.user(content.separate(item.get("content"), "input")))
    elif kind == "function_call":
        name = names[_string(item, "call_id")] = _string(item, "name")
        transcript.append(harmony.call(name, _string(item, "arguments")))
    elif kind == "function_call_output":
        if (call_id := _string(item, "call_id")) not in names:
            raise InputError("a function_call_output must follow the function_call with its call_id", "input")
        transcript.append(harmony.result(f"functions.{names[call_id]}", _string(item, "output")))
    elif kind == "reasoning":
        if parts := item.get("content"):
            transcript.append(harmony.reasoning("\n".join(content.separate(parts, "input"))))
        else:
            transcript.add("assistant", [])
    else:
        raise InputError("gpt-oss takes only messages, reasoning, function calls and their outputs", "input")


def _string(item: Item, key: str) -> str:
    if not isinstance(value := item.get(key), str):
        raise InputError(f"the {key} of a {item['type']} must be a string", "input")
    return value


def _earlier_message(transcript: Transcript, message: Item) -> None:
    """In Harmony's own shape, or in a chat's. Instructions are dropped."""
    within = f"{_EARLIER}: "
    given = message.get("content", "")
    if isinstance(author := message.get("author"), dict):
        if not _instructs(author):
            header = {
                key: optional(message, key, str, within) for key in ("channel", "recipient", "content_type")
            }
            texts = content.separate(given, _EARLIER) if isinstance(given, str | list) else []
            transcript.add(author.get("role"), texts, name=optional(author, "name", str, within), **header)
    elif message.get("role") == "assistant" and message.get("tool_calls"):
        for call in array(message["tool_calls"], _EARLIER):
            function = required(required(call, dict, _EARLIER).get("function", {}), dict, _EARLIER)
            transcript.append(
                harmony.call(
                    str(function.get("name", "")), optional(function, "arguments", str, within) or ""
                )
            )
    elif message.get("role") == "tool":
        name = required(message.get("name", ""), str, f"{within}name")
        author = name and "functions." + name.removeprefix("functions.")
        transcript.append(harmony.result(author, content.joined(given, _EARLIER) or ""))
    elif not _instructs(message):
        transcript.add(message.get("role"), content.separate(given, _EARLIER))
