"""Tools and tool calls in the shape, and the key order, that vLLM's validation leaves them in."""

import json
from typing import Any

import msgspec

from tokmap._kernels import read_json_object
from tokmap.chat.checks import array, optional, optional_flag, required
from tokmap.errors import InputError

Object = dict[str, Any]

_decode = msgspec.json.Decoder().decode
# Above this many characters, the kernels' reader is the faster.
_SHORT_ARGUMENTS = 200


def definitions(tools: object) -> list[Object]:
    """A request's `tools`."""
    return [_definition(tool, index) for index, tool in enumerate(array(tools, "tools"))]


def _definition(tool: Object, index: int) -> Object:
    given = _function_of(tool, "tools", index)
    within = f"tools[{index}].function."
    function: Object = {
        "name": given["name"],
        "description": optional(given, "description", str, within),
        "parameters": optional(given, "parameters", dict, within),
    }
    result: Object = {"type": "function", "function": function}
    if "strict" in given and (strict := optional_flag(given, "strict", within)) is not None:
        function["strict"] = strict
    if "defer_loading" in tool or "defer_loading" in given:
        if (deferred := optional_flag(tool, "defer_loading", f"tools[{index}].")) is not None:
            result["defer_loading"] = function["defer_loading"] = deferred
        if (deferred := optional_flag(given, "defer_loading", within)) is not None:
            function["defer_loading"] = deferred
    return result


def function_tool(
    name: str,
    description: str | None,
    parameters: dict[str, Any] | None,
    strict: bool | None = None,
    defer_loading: bool | None = None,
) -> dict[str, Any]:
    """A function of another API, as vLLM describes it to a format."""
    function: dict[str, Any] = {"name": name, "description": description, "parameters": parameters}
    if strict is not None:
        function["strict"] = strict
    if defer_loading is not None:
        function["defer_loading"] = defer_loading
    return {"type": "function", "function": function}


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
        function = _function_of(tool, param, index)
        function = _keys_first(function, "name", "description", "parameters", "strict")
        results.append(_keys_first({**tool, "function": function}, "function", "type"))
    return results


def calls(tool_calls: object, param: str, sorts_keys: bool = True) -> list[Object]:
    """An assistant's `tool_calls`, with their arguments parsed."""
    results: list[Object] = []
    for call in tool_calls if type(tool_calls) is list else array(tool_calls, param):
        given: Any = call.get("function") if type(call) is dict else None
        if type(given) is not dict or type(given.get("name")) is not str or call.get("type") != "function":
            given = _function_of(call, param, len(results))
        if type(arguments := given.get("arguments")) is not dict:
            arguments = _arguments(arguments, param)
        if not sorts_keys:
            results.append({**call, "function": {**given, "arguments": arguments}})
            continue
        function = {"arguments": None, "name": None, **given}
        function["arguments"] = arguments
        if len(call) == 3 and "id" in call and "type" in call:
            results.append({"id": call["id"], "function": function, "type": "function"})
        else:
            results.append(_keys_first({**call, "function": function}, "id", "function", "type"))
    return results


def _arguments(arguments: object, param: str) -> Object:
    if isinstance(arguments, str):
        try:
            arguments = _read_json(arguments)
        except json.JSONDecodeError:
            return {}
        except (RecursionError, ValueError) as error:
            raise InputError(f"{param} has arguments that cannot be read: {error}", param) from None
    return arguments if isinstance(arguments, dict) else {}


def _read_json(text: str) -> Any:
    if len(text) > _SHORT_ARGUMENTS and (arguments := read_json_object(text, len(text))) is not None:
        return arguments
    try:
        return _decode(text)
    except (msgspec.DecodeError, UnicodeError):
        # vLLM's is the standard parser, which also takes NaN and lone surrogates.
        return json.loads(text)


def _function_of(tool: Object, param: str, index: int | None = None) -> Object:
    """The function of a tool or a call, which is `param` or its item `index`."""
    function: Any = tool.get("function") if isinstance(tool, dict) else None
    is_named = isinstance(function, dict) and isinstance(function.get("name"), str)
    if not is_named or tool.get("type", "function") != "function":
        param = param if index is None else f"{param}[{index}]"
        if required(tool, dict, param).get("type", "function") != "function":
            raise InputError(f'{param}.type must be "function"', f"{param}.type")
        required(required(function, dict, f"{param}.function").get("name"), str, f"{param}.function.name")
    return function  # type: ignore[no-any-return]


def _keys_first(value: Object, *keys: str) -> Object:
    return {key: value[key] for key in keys if key in value} | value
