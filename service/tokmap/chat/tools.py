"""Tools and tool calls in the shape, and the key order, that vLLM's validation leaves them in."""

import json
from typing import Any

from tokmap.chat.checks import array, optional, plain, required
from tokmap.errors import InputError

Object = dict[str, Any]


def definitions(tools: object) -> list[Object]:
    """A request's `tools`."""
    return [_definition(tool, f"tools[{index}]") for index, tool in enumerate(array(tools, "tools"))]


def _definition(tool: Object, param: str) -> Object:
    given = _function_of(tool, param)
    within = f"{param}.function."
    function: Object = {
        "name": given["name"],
        "description": optional(given, "description", str, within),
        "parameters": optional(given, "parameters", dict, within),
    }
    result: Object = {"type": "function", "function": function}
    if (strict := optional(given, "strict", bool, within)) is not None:
        function["strict"] = strict
    if (deferred := optional(tool, "defer_loading", bool, f"{param}.")) is not None:
        result["defer_loading"] = function["defer_loading"] = deferred
    if (deferred := optional(given, "defer_loading", bool, within)) is not None:
        function["defer_loading"] = deferred
    return result


def check_choice(tool_choice: object, tools: list[Object]) -> None:
    if tool_choice in (None, "none", "auto"):
        return
    if not tools:
        raise InputError("tool_choice needs tools", "tool_choice")
    if tool_choice == "required":
        return
    if not isinstance(tool_choice, dict):
        raise InputError("tool_choice must be none, auto, required or a named function", "tool_choice")
    name = _function_of(tool_choice, "tool_choice")["name"]
    if all(tool["function"]["name"] != name for tool in tools):
        raise InputError("tool_choice names a function that is not among the tools", "tool_choice")


def developer_definitions(tools: object, param: str) -> list[Object]:
    """The `tools` of a developer message, which keep their unknown keys and get no nulls."""
    results = []
    for index, tool in enumerate(array(tools, param)):
        function = _function_of(tool, f"{param}[{index}]")
        function = _keys_first(function, "name", "description", "parameters", "strict")
        results.append(_keys_first({**tool, "function": function}, "function", "type"))
    return results


def calls(tool_calls: object, param: str) -> list[Object]:
    """An assistant's `tool_calls`, with their arguments parsed."""
    results = []
    for index, call in enumerate(array(tool_calls, param)):
        given = _function_of(call, f"{param}[{index}]")
        function = _keys_first({**given, "arguments": _arguments(given, param)}, "arguments", "name")
        results.append(_keys_first({**call, "function": function}, "id", "function", "type"))
    return results


def _arguments(function: Object, param: str) -> Object:
    arguments = function.get("arguments")
    if isinstance(arguments, str):
        # The standard parser, as in vLLM: it takes NaN and keeps integers of any size.
        try:
            arguments = json.loads(arguments)
        except json.JSONDecodeError:
            return {}
        except (RecursionError, ValueError) as error:
            raise InputError(f"{param} has arguments that cannot be read: {error}", param) from None
    return arguments if isinstance(arguments, dict) else {}


def _function_of(tool: Object, param: str) -> Object:
    plain(required(tool, dict, param), param)
    if tool.get("type", "function") != "function":
        raise InputError(f'{param}.type must be "function"', f"{param}.type")
    function: Object = required(tool.get("function"), dict, f"{param}.function")
    required(function.get("name"), str, f"{param}.function.name")
    return function


def _keys_first(value: Object, *keys: str) -> Object:
    return {key: value[key] for key in keys if key in value} | value
