"""Writes tools and their JSON Schemas as the TypeScript declarations of Harmony's developer message."""

from collections.abc import Callable, Iterable
from typing import Any

from tokmap.chat.renderers.harmony import rust_json
from tokmap.errors import InputError

Schema = dict[str, Any]

# Indentation can make the text of a deep schema eighty times the size of its JSON.
MAX_CHARACTERS = 2**25
_SIMPLE_TYPES = {"string": "string", "number": "number", "integer": "number", "boolean": "boolean"}
_ANY: Schema = {}


def namespace(functions: Iterable[dict[str, Any]], as_json: Callable[[object], str] = rust_json.text) -> str:
    """Each function has a `name`, and may have a `description` and `parameters`."""
    writer = _Writer(as_json)
    out = writer.pieces
    out.append("# Tools\n\n## functions\n\nnamespace functions {\n\n")
    for function in functions:
        if description := function.get("description"):
            lines = description.replace("\r\n", "\n").removesuffix("\n").replace("\n", "\n// ")
            out.append(f"// {lines}\n")
        if (parameters := function.get("parameters")) is None:
            out.append(f"type {function['name']} = () => any;\n\n")
            continue
        rust_json.check_readable(parameters)
        out.append(f"type {function['name']} = (_: ")
        writer.type(parameters, "")
        out.append(") => any;\n\n")
    out.append("} // namespace functions")
    if sum(map(len, out)) > MAX_CHARACTERS:
        raise InputError(f"the tools make more than {MAX_CHARACTERS:,} characters of prompt", "tools")
    return "".join(out)


class _Writer:
    """A keyword whose value is of the wrong kind counts as absent, so every schema has a text."""

    def __init__(self, as_json: Callable[[object], str]) -> None:
        self._as_json = as_json
        # An indent is always a piece of its own, so that lines share it until their size is known.
        self.pieces: list[str] = []
        self._searched = 0
        self._last_null = -1

    def type(self, schema: Schema, indent: str) -> None:
        out = self.pieces
        kind = schema.get("type")
        if isinstance(variants := schema.get("oneOf"), list):
            for variant in map(_schema, variants):
                self._variant(variant, indent, _text(variant, "description"), quote_enum=True)
        elif kind == "string" and (values := _strings(schema.get("enum"))):
            out.append('"' + '" | "'.join(values) + '"')
        elif kind == "object":
            self._object(schema, indent)
        elif kind == "array" and "items" in schema:
            self.type(_schema(schema["items"]), indent)
            out.append("[]")
        elif kind == "array":
            out.append("Array<any>")
        elif isinstance(kind, str):
            out.append(_SIMPLE_TYPES.get(kind, "any"))
        else:
            names = ["number" if name == "integer" else name for name in _strings(kind)]
            out.append(" | ".join(names) if names else "any")

    def _object(self, schema: Schema, indent: str) -> None:
        out = self.pieces
        if (description := _text(schema, "description")) is not None:
            out += indent, f"// {description}\n"
        out.append("{\n")
        required = set(_strings(schema.get("required")))
        inner = indent + "    "
        for name, value in _schema(schema.get("properties")).items():
            self._property(f"{name}:" if name in required else f"{name}?:", _schema(value), indent, inner)
        out += indent, "}"

    def _property(self, label: str, schema: Schema, indent: str, inner: str) -> None:
        out = self.pieces
        is_plain = "oneOf" not in schema
        if isinstance(title := schema.get("title"), str):
            out += indent, f"// {title}\n", indent, "//\n"
        if is_plain and isinstance(description := schema.get("description"), str):
            out += indent, f"// {description}\n"
        if (examples := schema.get("examples")) and isinstance(examples, list):
            out += indent, "// Examples:\n"
            for example in _strings(examples):
                out += indent, f'// - "{example}"\n'
        if not is_plain and isinstance(schema["oneOf"], list):
            self._union_property(label, schema, indent)
            return
        out += indent, label, " "
        self._nullable_type(schema, inner)
        out.append(f", // {self._default(schema)}\n" if is_plain and "default" in schema else ",\n")

    def _union_property(self, label: str, schema: Schema, indent: str) -> None:
        out = self.pieces
        variants = [_schema(variant) for variant in schema["oneOf"]]
        notes = [_text(variant, "description") for variant in variants]
        description = _text(schema, "description")
        if description is not None and notes[:1] != [description]:
            out += indent, f"// {description}\n"
            notes[:1] = [None]
        if "default" in schema:
            out += indent, f"// {self._default(schema)}\n"
        out += indent, label
        for variant, note in zip(variants, notes, strict=False):
            self._variant(variant, indent, None if note == description else note, quote_enum=False)
        out += "\n", indent, ",\n"

    def _variant(self, schema: Schema, indent: str, note: str | None, *, quote_enum: bool) -> None:
        self.pieces += "\n", indent, " | "
        self._nullable_type(schema, indent + "   ")
        notes = [] if note is None else [note]
        if "default" in schema:
            notes.append(self._default(schema, quote_enum))
        if notes:
            self.pieces.append(" // " + " ".join(notes))

    def _nullable_type(self, schema: Schema, indent: str) -> None:
        out = self.pieces
        start = len(out)
        self.type(schema, indent)
        if schema.get("nullable") is not True:
            return
        # The word anywhere in the type's text counts, even in a comment. No piece is searched twice.
        for index in range(self._searched, len(out)):
            if "null" in out[index]:
                self._last_null = index
        self._searched = len(out)
        if self._last_null < start:
            out.append(" | null")

    def _default(self, schema: Schema, quote_enum: bool = False) -> str:
        value, choices = schema["default"], schema.get("enum")
        if isinstance(value, str):
            if not (choices and isinstance(choices, list)):
                return f'default: "{value}"'
            if not quote_enum:
                return f"default: {value}"
        return f"default: {self._as_json(value)}"


def _schema(value: object) -> Schema:
    return value if isinstance(value, dict) else _ANY


def _text(schema: Schema, keyword: str) -> str | None:
    value = schema.get(keyword)
    return value if isinstance(value, str) else None


def _strings(values: object) -> list[str]:
    return [value for value in values if isinstance(value, str)] if isinstance(values, list) else []
