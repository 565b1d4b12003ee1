"""Seeded JSON Schemas and unusual messages, for the formats that read both closely."""

import json

from chat import generate
from chat.samples import said, text

_NOTES = [
    "A note",
    "A note",
    "Two\nlines",
    "",
    "null or not",
    'é "q" \\ \t',
    "Windows\r\nend\r\n",
    "a\r\r\nb\r",
]
_NAMES = ["a", "b", "user_id", "x-y", "null", "é", "", "type", "oneOf"]
_TYPES = ["string", "string", "number", "integer", "boolean", "null", "array", "array", "object", "object"]
_PATTERNS = [
    "^[a-z]+$",
    r"\d{3}",
    r"(?<=a|b)c",
    r"(?<=a+)b",
    r"\p{L}",
    "(",
    "(?<n>a)",
    "[[a]]",
    "a{2,1}",
    "a++",
]
_KEYWORDS = [
    *(
        "type",
        "enum",
        "items",
        "properties",
        "required",
        "oneOf",
        "anyOf",
        "title",
        "description",
        "nullable",
    ),
    *("examples", "minimum", "exclusiveMinimum", "maxLength", "multipleOf", "additionalProperties", "not"),
    *("$ref", "$id", "$defs", "definitions", "dependencies", "uniqueItems", "format", "const", "pattern"),
]
_ARGUMENTS = [
    *("", "{}", "null", "[1]", '"a"', "{", "a b", '{ "a":1 ,"a":2}', '{"a": NaN}', '{"a": "\\u00e9\\n"}'),
    '{"a": "\\ud83d"}',
    '{"a": [1E5, 1.10, -0, 123456789012345678901234567890]}',
]


def value(draw):
    number = draw.random() * 10.0 ** draw.randrange(-12, 25)
    scalars = [None, True, False, 0, 1, -2, 2.0, 0.5, number, -number, 2**63, draw.choice(_NOTES), "string"]
    return draw.choice([*scalars, [], {}, draw.sample(scalars, 2), {"z": number, "a": {"\x7f\x1f": None}}])


def schema(draw, depth=3, wrong=0.01):
    """`wrong` is the chance that a keyword has a value of any kind."""
    kind = draw.choice(_TYPES if depth else _TYPES[:6])
    result = draw.choices([{"type": kind}, {"type": draw.sample(_TYPES[1:7], 2)}, {}], [12, 2, 1])[0]
    if kind == "object":
        result |= _members(draw, depth, wrong)
    elif kind == "array" and draw.random() < 0.8:
        result["items"] = schema(draw, depth - 1, wrong)
    if depth and draw.random() < 0.25:
        variants = [schema(draw, depth - 1, wrong) for _ in range(draw.randrange(1, 4))]
        result[draw.choice(["oneOf", "oneOf", "anyOf"])] = variants
    options = {
        "description": (0.5, draw.choice(_NOTES)),
        "title": (0.1, draw.choice(_NOTES)),
        "default": (0.3, draw.choice([value(draw), draw.choice(_NOTES)])),
        "enum": (0.25, draw.sample([*_NOTES, 1, None], draw.randrange(4))),
        "examples": (0.1, draw.sample([*_NOTES, 1], draw.randrange(3))),
        "nullable": (0.25, draw.random() < 0.8),
        "pattern": (wrong * 2, draw.choice(_PATTERNS)),
        "patternProperties": (wrong, {draw.choice(_PATTERNS): True}),
    }
    result |= {keyword: given for keyword, (chance, given) in options.items() if draw.random() < chance}
    if draw.random() < wrong * 4:
        result[draw.choice(_KEYWORDS)] = value(draw)
    return value(draw) if draw.random() < wrong else result


def _members(draw, depth, wrong):
    names = draw.sample(_NAMES, draw.randrange(4))
    properties = {name: schema(draw, depth - 1, wrong) for name in names}
    return {"properties": properties, "required": names[draw.randrange(3) :]}


def function(draw, wrong):
    described = {"name": draw.choices(["f", "get-Weather_2", "a.b c"], [20, 20, 1])[0]}
    if draw.random() < 0.8:
        described["description"] = draw.choice([*_NOTES, None, "\n"])
    parameters = draw.choices(
        [{"type": "object", **_members(draw, 3, wrong)}, schema(draw, 2, wrong)], [5, 1]
    )[0]
    return described | ({"parameters": parameters} if isinstance(parameters, dict) else {})


def chat(draw, tokens, wrong):
    """One of `generate`'s chats, often with generated tools, and at times with a message changed."""
    body = generate.chat(draw, tokens)
    if draw.random() < 0.5:
        added = [{"type": "function", "function": function(draw, wrong)} for _ in range(draw.choice([1, 2]))]
        body["tools"] = [*body.get("tools", []), *added]
    if draw.random() < 0.4:
        _change(draw, body["messages"], tokens)
    return body


def valid_chat(draw, tokens, wrong):
    """Where tokmap rewrites messages, it takes a few that vLLM's validation refuses, as transformers does.

    Those are left out here, with the lone surrogates that tokmap alone refuses.
    """
    while True:
        body = chat(draw, tokens, wrong)
        if all(map(_is_valid, body["messages"])) and 'ud83d\\"' not in json.dumps(body):
            return body


def _is_valid(message):
    content = message["content"]
    for part in content if isinstance(content, list) else ():
        if isinstance(part, str) or (message["role"] == "tool" and part["type"] != "text"):
            return False
    has_whole_calls = all("id" in call and "type" in call for call in message.get("tool_calls", ()))
    return has_whole_calls and (content is not None or message["role"] == "assistant")


def _change(draw, messages, tokens):
    at = draw.randrange(len(messages))
    message, words = messages[at], generate.words(draw, tokens)
    calls = [call for each in messages for call in each.get("tool_calls", [])]
    results = [each for each in messages if each["role"] == "tool"]
    match draw.randrange(12):
        case 0 if len(messages) > 1:
            del messages[at]
        case 1:
            messages.insert(at, dict(message))
        case 2:
            role = draw.choice(["user", "assistant", "assistant", "system", "tool", "function"])
            messages.insert(draw.choice([0, at]), said(role, generate.content(draw, tokens)))
        case 3:
            message["content"] = draw.choice(
                [None, "", [], [text("")], [text(""), text(words)], words + "  "]
            )
        case 4:
            message["content"] = draw.sample(_parts(words), draw.choice([1, 1, 2]))
        case 5:
            message |= draw.choice([{"name": "a"}, {"name": "a b"}, {"tool_calls": []}, {"refusal": words}])
        case 6 | 7 if calls:
            draw.choice(calls)["function"]["arguments"] = draw.choice(_ARGUMENTS)
        case 8 if results:
            draw.choice(results)["content"] = draw.choice(_ARGUMENTS)
        case 9 | 10 if calls:
            call = draw.choice(calls)
            new = draw.choice(["call_" + call["id"], "call_" + call["id"], "a", "", "null", calls[0]["id"]])
            for result in results:
                if result["tool_call_id"] == call["id"]:
                    result["tool_call_id"] = new
            call["id"] = new
        case 11 if calls:
            del draw.choice(calls)[draw.choice(["id", "type"])]


def _parts(words):
    return [
        *(text(words), words, {"type": "input_text", "text": words}, {"type": "refusal", "refusal": words}),
        *({"type": "thinking", "thinking": words}, {"type": "text", "text": words, "cache_control": {}}),
    ]
