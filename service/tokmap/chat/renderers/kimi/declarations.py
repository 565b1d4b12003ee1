"""Tools as Kimi's tokenizer classes hand them to a template: sorted, and from K2.5 on also as TypeScript."""

from typing import Any, NamedTuple

from tokmap.chat.renderers.segments import spaced_json

_INDENT = "  "
_BOUNDS = {
    "string": ("maxLength", "minLength", "pattern"),
    "number": ("maximum", "minimum"),
    "integer": ("maximum", "minimum"),
    "array": ("maxItems", "minItems"),
}
_IN_UNIONS = {
    **{name: name for name in ("string", "number", "boolean", "null")},
    **{"integer": "number", "object": "{}", "array": "Array<any>"},
}
_VALUES = {"string": str, "number": int | float, "integer": int, "boolean": bool}


def sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: sorted_keys(value[key]) for key in sorted(value, key=str)}
    return [*map(sorted_keys, value)] if isinstance(value, list) else value


def typescript(tools: Any) -> str | None:
    """For tools whose keys are sorted. None for a schema that Moonshot's code gives up on."""
    try:
        functions = [
            _Function(tool["function"]).declaration()
            for tool in tools
            if tool.get("type") == "function" and tool.get("function")
        ]
    except (AttributeError, LookupError, TypeError, ValueError):
        # A schema may hold anything. Moonshot's code fails in the same places.
        return None
    declared = "".join(f"{function}\n" for function in functions)
    return declared and f"# Tools\n\n## functions\nnamespace functions {{\n{declared}}}\n"


class _Type(NamedTuple):
    """Nothing is written until it is known how far to indent it, and whether its comments are shown."""

    # A name, the alternatives of a union, the type of an array's items, or an object's members.
    shape: "str | list[_Type] | _Type | _Members"
    description: Any = ""
    bounds: str = ""

    def comments(self, indent: str) -> str:
        lines = [_commented(self.description, indent)] if self.description else []
        return "".join(f"{line}\n" for line in lines + [f"{indent}// {self.bounds}"] * bool(self.bounds))

    def written(self, indent: str) -> str:
        shape, inner = self.shape, indent + _INDENT
        if isinstance(shape, list):
            return " | ".join(each.written(indent) for each in shape)
        if isinstance(shape, _Type):
            if comments := shape.comments(inner):
                return f"Array<\n{comments}{inner}{shape.written(inner)}\n{indent}>"
            return f"Array<{shape.written(indent)}>"
        if not isinstance(shape, _Members):
            return shape
        lines = [member.written(inner) for member in sorted(shape.named, key=lambda each: each.is_optional)]
        if shape.others is not None:
            others = {True: "any", False: "never"}.get(shape.others) if type(shape.others) is bool else None
            lines.append(f"{inner}[k: string]: {others or shape.others.written(inner)}")
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}" if lines else "{}"


class _Member(NamedTuple):
    name: str
    type: _Type
    is_optional: bool
    default: Any

    def written(self, indent: str) -> str:
        comments, default = self.type.comments(indent), self.default
        if default is not None:
            spelled = repr(default) if isinstance(default, int | float) else spaced_json(default)
            comments += f"{indent}// Default: {spelled}\n"
        return f"{comments}{indent}{self.name}{'?' * self.is_optional}: {self.type.written(indent)}"


class _Members(NamedTuple):
    named: list[_Member]
    # What additionalProperties says.
    others: Any


class _Function:
    def __init__(self, function: dict[str, Any]) -> None:
        self._function = function
        self._definitions: dict[str, Any] = {}
        self._refers_to_itself = False

    def declaration(self) -> str:
        function, blocks = self._function, []
        members = self._members(function.get("parameters") or {})
        if self._refers_to_itself:
            lines = ",\n".join(member.written(_INDENT) for member in members.named)
            blocks.append("interface parameters {" + (lines and f"\n{lines}\n") + "}")
        parameters = "parameters" if self._refers_to_itself else _Type(members).written("")
        for name, schema in list(self._definitions.items()):
            comments = _Type("", schema.get("description")).comments("")
            blocks.append(f"{comments}interface {name} {self._type(schema).written('')}")
        if description := function.get("description"):
            blocks.append(_commented(description, ""))
        blocks.append(f"type {function.get('name', 'function')} = (_: {parameters}) => any;")
        return "\n".join(blocks)

    def _type(self, schema: Any) -> _Type:
        if isinstance(schema, bool) or schema == {}:
            return _Type("null" if schema is False else "any")
        description = schema.get("description")
        if "$ref" in schema:
            return _Type(self._name_referred_to(schema["$ref"]), description)
        if "anyOf" in schema:
            return _Type([*map(self._type, schema["anyOf"])], description)
        if "enum" in schema:
            return _Type(_choices(schema), description)
        if isinstance(kind := schema["type"], list):
            return _Type(" | ".join(_IN_UNIONS[name] for name in kind), description)
        if kind == "object":
            return _Type(self._members(schema), description)
        keys = _BOUNDS.get(kind, ()) if isinstance(kind, str) else ()
        bounds = ", ".join(f"{key}: {schema[key]}" for key in keys if key in schema)
        if kind == "array":
            return _Type(self._type(schema.get("items") or True), description, bounds)
        return _Type("number" if kind == "integer" else kind, description, bounds)

    def _members(self, schema: dict[str, Any]) -> _Members:
        self._definitions.update((schema.get("$defs") or {}).items())
        others = schema.get("additionalProperties")
        members = _Members([], self._type(others) if isinstance(others, dict) else others)
        if "properties" in schema:
            needed = set(schema.get("required", []))
            for name, given in schema["properties"].items():
                default = given.get("default") if isinstance(given, dict) else None
                members.named.append(_Member(name, self._type(given), name not in needed, default))
        return members

    def _name_referred_to(self, reference: str) -> str:
        if reference == "#":
            self._refers_to_itself = True
            return "parameters"
        if not reference.startswith("#/$defs/"):
            raise ValueError(reference)
        name = reference.rpartition("/")[2]
        return "parameters" if self._definitions[name].get("$self_ref") else name


def _choices(schema: dict[str, Any]) -> str:
    kind = schema.get("type")
    if isinstance(kind, list):
        others = list(kind)
        if len(others) == 2:
            others.remove("null")
        (kind,) = others
    expected = _VALUES.get(kind, object) if isinstance(kind, str) else object
    if not all(value is None or isinstance(value, expected) for value in schema["enum"]):
        raise ValueError(kind)
    return " | ".join(f'"{value}"' if isinstance(value, str) else str(value) for value in schema["enum"])


def _commented(text: str, indent: str) -> str:
    return "\n".join(line and f"{indent}// {line}" for line in text.split("\n"))
