"""Whether a JSON Schema is well formed by draft 7 or by draft 2020-12."""

import warnings
from collections.abc import Callable
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from tokmap.chat.renderer import Budget, OverBudget
from tokmap.errors import InputError

MAX_PATTERN = 2**14
_TYPE_NAMES = frozenset({"array", "boolean", "integer", "null", "number", "object", "string"})
# For each character of a pattern.
_PARSING_SECONDS, _PARSING_BYTES = 5e-6, 400

# A rule says whether a keyword's value is right, and adds the schemas within it to the pending ones.
Rule = Callable[[Any, list[Any]], bool]


def check(
    schemas: list[Any], param: str, budget: Budget | None, draft: dict[str, Rule] | None = None
) -> None:
    rules, pending, patterns = draft or _DRAFT_7, [*schemas], set()
    for schema in pending:
        if type(schema) is dict:
            for keyword, value in schema.items():
                if (rule := rules.get(keyword)) and not rule(value, pending):
                    raise InputError(f"a JSON Schema in {param} has an invalid {keyword!r}", param)
            if "pattern" in schema:
                patterns.add(schema["pattern"])
            if "patternProperties" in schema:
                patterns.update(schema["patternProperties"])
        elif type(schema) is not bool:
            raise InputError(f"a JSON Schema in {param} holds a schema that is not an object", param)

    if any(len(pattern) > MAX_PATTERN for pattern in patterns):
        raise InputError(f"a pattern in {param} has more than {MAX_PATTERN:,} characters", param)
    size = sum(len(pattern) + 4 for pattern in patterns)
    if budget and (size * _PARSING_SECONDS > budget.seconds or size * _PARSING_BYTES > budget.bytes):
        raise OverBudget
    if not all(map(_compiles, patterns)):
        raise InputError(f"a JSON Schema in {param} has a pattern that Python's re does not take", param)


def _of_kind(*kinds: type) -> Rule:
    return lambda value, _: type(value) in kinds


def _count(value: Any, _: list[Any]) -> bool:
    return (type(value) is int or (type(value) is float and value.is_integer())) and value >= 0


def _names(value: Any, _: list[Any]) -> bool:
    return type(value) is list and len({name for name in value if type(name) is str}) == len(value)


def _types(value: Any, pending: list[Any]) -> bool:
    if type(value) is str:
        return value in _TYPE_NAMES
    return bool(value) and _names(value, pending) and _TYPE_NAMES.issuperset(value)


def _schema(value: Any, pending: list[Any]) -> bool:
    pending.append(value)
    return True


def _schema_list(value: Any, pending: list[Any]) -> bool:
    if type(value) is not list:
        return False
    pending += value
    return bool(value)


def _schema_map(value: Any, pending: list[Any]) -> bool:
    if type(value) is not dict:
        return False
    pending += value.values()
    return True


def _dependencies(value: Any, pending: list[Any]) -> bool:
    return type(value) is dict and all(
        _names(item, pending) or _schema(item, pending) for item in value.values()
    )


def _compiles(pattern: str) -> bool:
    """Whether Python's `re` takes it. It is only parsed: compiling takes milliseconds for a wide class."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = [_parser.parse(pattern)]
        # The one check that the compiler adds: what is looked behind at has a fixed width.
        for node in nodes:
            if type(node) is tuple and (node[0] is _parser.ASSERT or node[0] is _parser.ASSERT_NOT):
                direction, body = node[1]
                if direction < 0 and len(set(body.getwidth())) > 1:
                    return False
            if isinstance(node, tuple | list | _parser.SubPattern):
                nodes.extend(node)
    except (_parser.error, OverflowError, RecursionError, ValueError):
        return False
    return True


_DRAFT_7: dict[str, Rule] = {
    **dict.fromkeys(("$id", "$schema", "$ref", "$comment", "title", "description"), _of_kind(str)),
    **dict.fromkeys(("format", "pattern", "contentMediaType", "contentEncoding"), _of_kind(str)),
    **dict.fromkeys(("readOnly", "uniqueItems"), _of_kind(bool)),
    **dict.fromkeys(("examples", "enum"), _of_kind(list)),
    **dict.fromkeys(("maximum", "exclusiveMaximum", "minimum", "exclusiveMinimum"), _of_kind(int, float)),
    **{f"{end}{what}": _count for end in ("min", "max") for what in ("Length", "Items", "Properties")},
    **dict.fromkeys(("additionalItems", "additionalProperties", "contains", "propertyNames"), _schema),
    **dict.fromkeys(("if", "then", "else", "not"), _schema),
    **dict.fromkeys(("allOf", "anyOf", "oneOf"), _schema_list),
    **dict.fromkeys(("definitions", "properties", "patternProperties"), _schema_map),
    "dependencies": _dependencies,
    "items": lambda value, pending: (_schema_list if type(value) is list else _schema)(value, pending),
    "multipleOf": lambda value, _: type(value) in (int, float) and value > 0,
    "required": _names,
    "type": _types,
}
DRAFT_2020: dict[str, Rule] = {
    **{keyword: rule for keyword, rule in _DRAFT_7.items() if keyword not in ("$id", "additionalItems")},
    **dict.fromkeys(("items", "unevaluatedItems", "unevaluatedProperties", "contentSchema"), _schema),
    **dict.fromkeys(("$defs", "dependentSchemas"), _schema_map),
    **dict.fromkeys(("deprecated", "writeOnly"), _of_kind(bool)),
    **dict.fromkeys(("minContains", "maxContains"), _count),
    "prefixItems": _schema_list,
}
