"""The functions and schemas that the deepseek-recipe library takes, and what it keeps of a strict one."""

import re
from typing import Any

from tokmap.chat.checks import array, optional, required
from tokmap.chat.renderer import Budget
from tokmap.chat.renderers.mistral import schemas
from tokmap.engines.sglang.chats import Object
from tokmap.errors import InputError, UnsupportedError

_NAME = re.compile(r"[A-Za-z0-9_-]{1,128}")
_BOUNDS = ("const", "default", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
# By type, the keywords that a strict schema keeps, in their order, with the kinds of their values.
_KEPT: dict[str, dict[str, tuple[type, ...]]] = {
    "string": {"pattern": (str,), "format": (str,), "enum": (list,)},
    "number": dict.fromkeys(_BOUNDS, (int, float)),
    "integer": dict.fromkeys(_BOUNDS, (int,)),
    "boolean": {},
    "null": {},
}
_FORMATS = (None, "email", "hostname", "ipv4", "ipv6", "uuid")


def described(tools: list[Object], response_format: Object | None, budget: Budget | None) -> list[Object]:
    functions = [tool["function"] for tool in tools]
    names = {function["name"] for function in functions}
    if len(names) < len(functions) or not all(map(_NAME.fullmatch, names)):
        raise InputError("a tool's name must be unique, and of at most 128 letters, digits, _ and -", "tools")
    strict = [bool(function.get("strict")) for function in functions]
    if any(strict) and (
        not all(strict) or (response_format or {}).get("type") not in (None, "structural_tag")
    ):
        raise InputError("strict tools go neither with other tools nor with a response_format", "tools")
    return [
        {
            "name": each["name"],
            "description": each["description"] or "",
            "parameters": _parameters(each, budget),
        }
        for each in functions
    ]


def response_schema(response_format: Object, budget: Budget | None) -> Any:
    """It is stated as it was written, strict or not."""
    if response_format.get("type") != "json_schema":
        raise InputError("a response_format is text, json_object or json_schema", "response_format")
    if not response_format.get("json_schema"):
        raise UnsupportedError("a response_format's schema is supported only within its `json_schema`")
    given = required(response_format["json_schema"], dict, "response_format.json_schema")
    schema = required(given.get("schema"), dict, "response_format.json_schema.schema")
    if given.get("strict"):
        _strict(_of_an_object(schema))
    else:
        schemas.check([schema], "response_format", budget, schemas.DRAFT_2020)
    return schema


def _parameters(function: Object, budget: Budget | None) -> Any:
    given = function["parameters"]
    if function.get("strict"):
        return _strict(_of_an_object({"type": "object"} if given is None else given), may_be_empty=True)
    if given is None:
        return {}
    schemas.check([given], "tools", budget, schemas.DRAFT_2020)
    return _of_an_object(given)


def _of_an_object(schema: Any) -> Object:
    if type(schema) is not dict or schema.get("type") != "object":
        raise InputError('for DeepSeek V4, the type of a whole schema must be "object"', "tools")
    return schema


def _strict(schema: Any, may_be_empty: bool = False) -> Object:
    kind = required(schema, dict, "tools.parameters").get("type")
    description = optional(schema, "description", str, "tools.parameters.")
    note = {} if description is None else {"description": description}
    if kind == "object":
        return _strict_object(schema, may_be_empty) | note
    if kind == "array":
        return {"type": kind, "items": _strict(schema.get("items"))} | note
    if type(kind) is list and all(type(name) is str and name in _KEPT for name in kind):
        return {"type": kind} | note
    if type(kind) is str and kind in _KEPT:
        kept = {key: schema[key] for key in _KEPT[kind] if schema.get(key) is not None}
        if (
            all(type(value) in _KEPT[kind][key] for key, value in kept.items())
            and all(type(value) is str for value in kept.get("enum", ()))
            and kept.get("format") in _FORMATS
        ):
            return {"type": kind} | note | kept
    elif "type" not in schema and "anyOf" in schema:
        variants = [_strict(variant) for variant in array(schema["anyOf"], "tools.parameters.anyOf")]
        if all(type(variant.get("type")) is str for variant in variants):
            return {"anyOf": variants} | note
    elif "type" not in schema and "$ref" in schema:
        raise UnsupportedError("with SGLang, $ref in a strict schema is not supported for DeepSeek V4")
    raise InputError(
        "a strict schema has a type, or a keyword's value, that DeepSeek V4 does not take", "tools"
    )


def _strict_object(schema: Object, may_be_empty: bool) -> Object:
    if any(keyword in schema for keyword in ("$def", "$defs", "definitions")):
        raise UnsupportedError(
            "with SGLang, definitions in a strict schema are not supported for DeepSeek V4"
        )
    given = optional(schema, "properties", dict, "tools.parameters.") or {}
    names = (
        [*given] if schema.get("required") is None else array(schema["required"], "tools.parameters.required")
    )
    if (
        not (given or may_be_empty)
        or sorted(map(str, names)) != sorted(given)
        or schema.get("additionalProperties") not in (None, False)
    ):
        raise InputError("a strict object needs properties, requires them all, and allows no other", "tools")
    properties = {name: _strict(each) for name, each in given.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False, "required": [*given]}
