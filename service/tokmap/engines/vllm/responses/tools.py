"""The tools of a Responses request: which it has, and the functions that a chat format is shown for them."""

import json
from collections.abc import Iterator

from tokmap.chat.checks import array, optional, required
from tokmap.engines.requests.responses import Object
from tokmap.engines.vllm.tools import function_tool
from tokmap.errors import InputError

SEARCH = "tool_search"
_LOADABLE = ("function", "custom", "namespace")
_CUSTOM_PARAMETERS = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The text payload for this tool."}},
    "required": ["input"],
    "additionalProperties": False,
}
_SEARCH_DESCRIPTION = "Search for tools that are not loaded yet and load the matching ones."
_SEARCH_PARAMETERS = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "What to search the available tools for."}},
    "required": ["query"],
}
# The keys that vLLM writes for a loaded function, in its order.
_LOADED_KEYS = ("name", "parameters", "type", "allowed_callers", "description", "output_schema", "async")


def checked(tools: object, param: str) -> list[Object]:
    for index, tool in enumerate(given := list(array(tools, param))):
        within = f"{param}[{index}]"
        kind = required(required(tool, dict, within).get("type"), str, f"{within}.type")
        if kind in _LOADABLE:
            required(tool.get("name"), str, f"{within}.name")
        if kind == "namespace":
            required(tool.get("description"), str, f"{within}.description")
            members = checked(tool.get("tools"), f"{within}.tools")
            if any(member["type"] not in ("function", "custom") for member in members):
                raise InputError(f"{within}.tools must hold only functions and custom tools", param)
        elif kind in ("function", "custom", SEARCH):
            for key, expected in _FIELD_TYPES:
                optional(tool, key, expected, f"{within}.")
            if kind == "custom":
                _grammar(tool, f"{within}.")
    return given


_FIELD_TYPES = (("description", str), ("parameters", dict), ("strict", bool), ("defer_loading", bool))


def flat_name(namespace: str | None, name: str) -> str:
    return f"{namespace}__{name}" if namespace else name


def merged(tools: list[Object], added: list[Object]) -> list[Object]:
    """A tool that comes again takes its earlier place, and a namespace that comes again gains members."""
    results: list[Object] = []
    # By namespace, type and name: the list that first had the tool, and its place there.
    places: dict[tuple[str | None, str, str], tuple[list[Object], int]] = {}

    def put(holder: list[Object], tool: Object, namespace: str | None, replaces: bool) -> None:
        at = len(holder)
        if isinstance(tool.get("name"), str):
            first = places.setdefault((namespace, tool["type"], tool["name"]), (holder, at))
            holder, at = first if replaces else (holder, at)
        if tool["type"] == "namespace":
            members = holder[at]["tools"] if at < len(holder) else []
            for member in tool["tools"]:
                put(members, member, tool["name"], replaces)
            tool = {**tool, "tools": members}
        holder[at : at + 1] = [tool]

    for at, tool in enumerate([*tools, *added]):
        put(results, tool, None, at >= len(tools))
    return results


def undeclared(tools: list[Object], loaded: list[Object]) -> list[Object]:
    """What searches loaded under a name that no declared tool has, nor another that was loaded before."""
    declared = {SEARCH, *(flat_name(*name) for name in _names(tools))}
    owners: dict[str, tuple[str, str | None]] = {}

    def is_new(tool: Object, namespace: str | None = None) -> bool:
        name, owner = flat_name(namespace, tool["name"]), (tool["type"], namespace)
        return name not in declared and owners.setdefault(name, owner) == owner

    namespaces = {tool["name"]: tool for tool in tools if tool["type"] == "namespace"}
    results = []
    for tool in loaded:
        if tool["type"] == "namespace":
            if members := [member for member in tool["tools"] if is_new(member, tool["name"])]:
                results.append({**namespaces.get(tool["name"], tool), "tools": members})
        elif tool["type"] in _LOADABLE and is_new(tool):
            results.append(tool)
    return results


def check_together(tools: list[Object], choice: str | Object) -> None:
    searches = [tool for tool in tools if tool["type"] == SEARCH]
    if len(searches) > 1:
        raise InputError("tools can hold only one tool_search", "tools")
    for tool in tools:
        is_named_search = tool["type"] in ("function", "custom") and tool["name"] == SEARCH
        if is_named_search and searches and searches[0].get("execution") == "client":
            raise InputError("A tool named tool_search cannot go with the tool of that type", "tools")
    if choice == "required" and not tools:
        raise InputError("tool_choice needs tools", "tool_choice")
    if isinstance(choice, dict) and choice.get("type") in ("function", "custom"):
        names = list(_names(tools))
        exact = any(flat_name(*name) == choice.get("name") for name in names)
        if not exact and sum(name == choice.get("name") for _, name in names) != 1:
            raise InputError("tool_choice must name exactly one of the tools", "tool_choice")


def _names(tools: list[Object]) -> Iterator[tuple[str | None, str]]:
    for tool in tools:
        if tool["type"] == "namespace":
            yield from ((tool["name"], member["name"]) for member in tool["tools"])
        elif isinstance(tool.get("name"), str):
            yield None, tool["name"]


def _flat_functions(tools: list[Object]) -> Iterator[Object]:
    """The tools that the server would run, such as a web search, are not shown to the model."""
    for tool in tools:
        kind = tool["type"]
        if kind == "function":
            yield tool
        elif kind == "namespace":
            functions = _flat_functions(tool["tools"])
            yield from ({**each, "name": flat_name(tool["name"], each["name"])} for each in functions)
        elif kind == "custom":
            description = tool.get("description")
            if grammar := _grammar(tool):
                description = f"{description}\n\n{grammar}" if description else grammar
            stand_in = _stand_in(tool["name"], description, _CUSTOM_PARAMETERS)
            yield stand_in | {"defer_loading": tool.get("defer_loading")}
        elif kind == SEARCH and tool.get("execution") == "client":
            description = tool.get("description") or _SEARCH_DESCRIPTION
            yield _stand_in(SEARCH, description, tool.get("parameters") or _SEARCH_PARAMETERS)


def _grammar(tool: Object, within: str = "") -> str | None:
    """What a custom tool's description gains if its input has a grammar."""
    given = optional(tool, "format", dict, within)
    if given is None or given.get("type") == "text":
        return None
    if given.get("type") != "grammar" or given.get("syntax") not in ("lark", "regex"):
        raise InputError(f"{within}format must be text, or a grammar whose syntax is lark or regex", "tools")
    definition = required(given.get("definition"), str, f"{within}format.definition")
    return f"The `input` argument must match this {given['syntax']} grammar:\n{definition}"


def _stand_in(name: str, description: str | None, parameters: Object) -> Object:
    return {"type": "function", "name": name, "description": description, "parameters": parameters}


def functions(tools: list[Object]) -> list[Object]:
    keys = ("description", "parameters", "strict", "defer_loading")
    return [function_tool(tool["name"], *map(tool.get, keys)) for tool in _flat_functions(tools)]


def search_result(loaded: list[Object], referable: set[str]) -> str | list[Object]:
    """References to the functions if the template can follow them all, else their schemas, one to a line."""
    found = list(_flat_functions([tool for tool in loaded if tool["type"] in _LOADABLE]))
    if found and all(function["name"] in referable for function in found):
        return [{"type": "tool_reference", "name": function["name"]} for function in found]
    return "\n".join(json.dumps(_as_loaded(function), ensure_ascii=False) for function in found)


def _as_loaded(function: Object) -> Object:
    ordered = dict.fromkeys(_LOADED_KEYS) | function
    return {
        "async_" if key == "async" else key: value
        for key, value in ordered.items()
        if value is not None and key not in ("strict", "defer_loading")
    }
