"""What SGLang checks of a completion's tools, and how it mends their schemas before a prompt shows them."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from tokmap.chat.renderer import Budget
from tokmap.chat.renderers.mistral import schemas
from tokmap.engines.sglang.chats import Completion, Object
from tokmap.errors import InputError

# By JSON Schema's type, a pattern for what databases and programming languages call it.
_TYPE_NAMES = re.compile(
    r"""(?P<string>str|string|text|varchar|char|enum|uuid|date|datetime|time|timestamp|binary|blob|bytea|bytes
        |varbinary)
    |(?P<boolean>bool|boolean)
    |(?P<integer>integer|bigint|smallint|tinyint|(?:int|uint|long|short|unsigned)(?:[0-9\[<\ \t].*)?)
    |(?P<number>number|double|decimal|real|numeric|(?:num|float)(?:[0-9\[<\ \t].*)?)
    |(?P<array>array|arr|tuple|set|list(?:[0-9\[<\ \t].*)?)
    |(?P<object>object|map|dict(?:[0-9\[<\ \t].*)?)
    |(?P<null>null)""",
    re.VERBOSE | re.DOTALL,
)
_DEFINITIONS = ("$defs", "definitions")
# The keywords whose values are schemas by name, and those whose values are a schema or a list of them.
_MAPS = ("properties", "patternProperties", "dependentSchemas")
_HOLDERS = (
    *("anyOf", "oneOf", "allOf", "prefixItems", "items", "additionalProperties", "not", "if", "then", "else"),
    *("contains", "propertyNames", "unevaluatedItems", "unevaluatedProperties"),
)
_NESTING = frozenset((*_DEFINITIONS, *_MAPS, *_HOLDERS))


def check_and_mend(completion: Completion, budget: Budget | None) -> None:
    in_messages = [
        tool
        for message in completion.messages
        if "tools" in message and message["role"] in ("root", "system", "developer")
        for tool in message["tools"]
    ]
    functions = [tool["function"] for tool in (*completion.tools, *in_messages)]
    names = {function["name"] for function in functions}
    check_choice(completion, names)
    if in_messages and len(names) < len(functions):
        raise InputError("the names of the request's and the messages' tools must be unique", "tools")
    given = [function["parameters"] for function in functions if function["parameters"] is not None]
    for schema in given:
        nodes = list(_within(schema))
        for node in nodes:
            if "type" in node:
                node["type"] = _standard_types(node["type"])
        _hoist_definitions(nodes)
    if given:
        schemas.check(given, "tools", budget, schemas.DRAFT_2020)


def check_choice(completion: Completion, names: set[str]) -> None:
    if completion.tool_choice == "required" and not names:
        raise InputError("tool_choice requires a call, but there are no tools", "tool_choice")
    if completion.tool_choice is None and completion.chosen_tool not in names:
        raise InputError("tool_choice names a function that is not among the tools", "tool_choice")


def _children(node: Object, maps: tuple[str, ...]) -> Iterator[Any]:
    if not _NESTING.isdisjoint(node):
        for keyword in maps:
            if type(node.get(keyword)) is dict:
                yield from node[keyword].values()
        for keyword in filter(node.__contains__, _HOLDERS):
            yield from node[keyword] if type(node[keyword]) is list else [node[keyword]]


def _within(schema: Any) -> Iterator[Object]:
    """The schema and all those in it, each before its own children."""
    pending = [schema]
    while pending:
        if type(node := pending.pop()) is dict:
            yield node
            pending += reversed([*_children(node, _MAPS + _DEFINITIONS)])


def _standard_types(given: Any) -> Any:
    if type(given) is str:
        found = _TYPE_NAMES.fullmatch(given.partition("(")[0].strip().lower())
        return found.lastgroup if found else given
    if type(given) is list and all(type(name) is str for name in given):
        return list(dict.fromkeys(map(_standard_types, given)))
    return given


def _hoist_definitions(nodes: list[Object]) -> None:
    """Definitions that a reference looks for at the root, but that lie deeper, are repeated at the root."""
    root, *others = nodes or [{}]
    found: dict[str, Object] = {keyword: {} for keyword in _DEFINITIONS if keyword not in root}
    for node in others:
        if "$id" in node or "id" in node:
            return
        for keyword, named in found.items():
            if type(node.get(keyword)) is dict:
                for name, definition in node[keyword].items():
                    if named.get(name, definition) != definition:
                        return
                    named[name] = definition
    if any(found.values()):
        used = _referred_to(root, found)
        for keyword, named in found.items():
            if needed := {name: each for name, each in named.items() if (keyword, name) in used}:
                root[keyword] = needed


def _referred_to(root: Object, found: dict[str, Object]) -> set[tuple[str, ...]]:
    used, seen = set(), set()
    pending: list[Any] = [root]
    for node in pending:
        if id(node) in seen:
            continue
        seen.add(id(node))
        if type(node) is list:
            pending += node
        elif type(node) is dict:
            pending += _children(node, _MAPS)
            if type(pointer := node.get("$ref")) is str and pointer.startswith("#/"):
                path = [
                    step.replace("~1", "/").replace("~0", "~") for step in unquote(pointer[2:]).split("/")
                ]
                is_hoisted = len(path) > 1 and path[1] in found.get(path[0], ())
                if is_hoisted:
                    used.add(tuple(path[:2]))
                pending.append(_follow(found if is_hoisted else root, path))
    return used


def _follow(node: Any, path: list[str]) -> Any:
    for step in path:
        if type(node) is list and step.isdecimal() and len(step) < 10 and int(step) < len(node):
            node = node[int(step)]
        else:
            node = node.get(step) if type(node) is dict else None
    return node
