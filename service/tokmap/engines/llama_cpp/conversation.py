"""A client's messages and tools, in the shape and the key order that llama-server rebuilds them in."""

import json
from typing import Any, NamedTuple

from tokmap.chat.checks import array, optional, required
from tokmap.chat.renderer import Message
from tokmap.errors import InputError, UnsupportedError

Object = dict[str, Any]


class Abilities(NamedTuple):
    """What a template is found to take."""

    strings: bool
    joins_parts: bool
    one_part_is_a_string: bool
    system: bool
    object_arguments: bool
    thinks: bool
    # Whether the start of a reply just follows the prompt. Otherwise llama-server's parser adds markers.
    continues: bool


def messages(given: object, abilities: Abilities, *, keeps_developer: bool) -> list[Message]:
    results = [
        _message(each, abilities, f"messages[{at}]") for at, each in enumerate(array(given, "messages"))
    ]
    for message in results:
        if message["role"] == "developer" and not keeps_developer:
            message["role"] = "system"
    return results


def without_system(messages: list[Message]) -> list[Message]:
    """Its text goes before the next message's."""
    if not messages or messages[0]["role"] != "system":
        return messages
    if len(messages) > 1:
        messages[1]["content"] = f"{text_of(messages[0]['content'])}\n{text_of(messages[1]['content'])}"
    return messages[1:]


def text_of(content: str | list[Object] | None, between: str = "\n") -> str:
    if isinstance(content, list):
        texts = [part["text"] for part in content]
        return between.join(
            texts[next((at for at, text in enumerate(texts) if text), 0) :] if any(texts) else []
        )
    return content or ""


def tools(given: object) -> list[Object]:
    results = []
    for at, tool in enumerate(array(given, "tools")):
        function, within = _function(tool, f"tools[{at}]"), f"tools[{at}].function."
        described = {
            "name": function["name"],
            "description": optional(function, "description", str, within) or "",
            "parameters": optional(function, "parameters", dict, within) or {},
        }
        results.append({"type": "function", "function": described})
    return results


def _message(given: Object, abilities: Abilities, param: str) -> Message:
    role = required(required(given, dict, param).get("role"), str, f"{param}.role")
    if "content" not in given and (role != "assistant" or "tool_calls" not in given):
        raise InputError(f"{param} needs content or, from the assistant, tool_calls", f"{param}.content")
    content = given.get("content")
    if content is not None and not isinstance(content, str):
        parts = enumerate(array(content, f"{param}.content"))
        content = [_part(part, f"{param}.content[{at}]") for at, part in parts]
    if abilities.strings:
        is_certain = abilities.joins_parts or not content or isinstance(content, str)
        if not is_certain and not (len(content or "") == 1 and abilities.one_part_is_a_string):
            raise UnsupportedError(
                f"{param}: content in parts is not supported for this template, "
                "for which llama.cpp may join them or not; send one string"
            )
        content = text_of(content)
    elif not content or isinstance(content, str):
        content = [{"type": "text", "text": content or ""}]
    message = {"role": role, "content": content}
    for key in ("reasoning_content", "name", "tool_call_id"):
        if value := optional(given, key, str, f"{param}."):
            message[key] = value
    if given.get("tool_calls"):
        calls = enumerate(array(given["tool_calls"], f"{param}.tool_calls"))
        message["tool_calls"] = [_call(call, abilities, f"{param}.tool_calls[{at}]") for at, call in calls]
    return message


def _part(given: Object, param: str) -> Object:
    if (kind := required(given, dict, param).get("type")) != "text":
        raise UnsupportedError(
            f"{param}: llama.cpp's chats are supported with text parts only, not {kind!r:.40}"
        )
    return {"type": "text", "text": required(given.get("text"), str, f"{param}.text")}


def _call(given: Object, abilities: Abilities, param: str) -> Object:
    function = _function(given, param)
    arguments = function.get("arguments")
    if not isinstance(arguments, str):
        required(arguments, dict, f"{param}.function.arguments")
        arguments = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
    if abilities.object_arguments:
        try:
            arguments = json.loads(arguments)
        except ValueError as error:
            raise InputError(f"{param} has arguments that are not JSON: {error}", param) from None
    call = {"type": "function", "function": {"name": function["name"], "arguments": arguments}}
    return call | {"id": id} if (id := optional(given, "id", str, f"{param}.")) else call


def _function(holder: Object, param: str) -> Object:
    if required(holder, dict, param).get("type") != "function":
        raise InputError(f'{param}.type must be "function"', f"{param}.type")
    function: Object = required(holder.get("function"), dict, f"{param}.function")
    required(function.get("name"), str, f"{param}.function.name")
    return function
