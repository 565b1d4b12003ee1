"""What a template is given. Expected values, key order included, are those of vLLM 0.35's Python renderer."""

import json

import pytest

from chat.samples import HELLO, WEATHER, call, render, said, text
from tokmap.errors import UnsupportedError

AS_STRINGS = "{{ messages | tojson }}"
AS_PARTS = AS_STRINGS + "{% for m in messages %}{% for part in m.content %}{% endfor %}{% endfor %}"
BILLING = "x-anthropic-billing-header: cch=1"
ODD_PARTS = [
    "bare",
    text(""),
    {"cache_control": {"type": "ephemeral"}, "name": "dropped", **text("cached")},
    {"type": "thinking", "thinking": "hm", "closed": True},
    {"type": "refusal", "refusal": "no"},
    {"type": "tool_reference", "name": "weather"},
]


def called(arguments):
    return {"id": "call00001", "function": {"arguments": arguments, "name": "f"}, "type": "function"}


STRING_CASES = {
    "parts": ([said("assistant", ODD_PARTS)], [said("assistant", "bare\ncached\nhm\nno\nweather")]),
    "no content": ([said("assistant", None), {"role": "other"}], [said("assistant", ""), said("other", "")]),
    "refusal": (
        [said("assistant", None, refusal="No."), said("assistant", "Yes.", refusal="No.")],
        [said("assistant", "No."), said("assistant", "Yes.")],
    ),
    "billing header": (
        [said("system", [text(BILLING), text(f"{BILLING}\nRules")]), said("user", BILLING)],
        [said("system", "Rules"), said("user", BILLING)],
    ),
    "keys": (
        [
            {
                "x": 1,
                "task": "t",
                "name": "n",
                "tool_call_id": "1",
                "reasoning": "r",
                "content": "a",
                "role": "tool",
            }
        ],
        [said("tool", "a", tool_call_id="1", name="n", task="t")],
    ),
    "reasoning": (
        [
            said("assistant", "a", reasoning_content="old", reasoning="r"),
            said("assistant", "b", thinking="x"),
        ],
        [
            {"thinking": "r", **said("assistant", "a", reasoning="r", reasoning_content="r")},
            said("assistant", "b"),
        ],
    ),
    "no tool calls": ([said("assistant", "a", tool_calls=[])], [said("assistant", "a")]),
    "arguments": (
        [said("assistant", "", tool_calls=[call("f", '{"z": 1e-7, "a": 100000000000000000001}')])],
        [said("assistant", "", tool_calls=[called({"z": 1e-7, "a": 10**20 + 1})])],
    ),
    "arguments that are no object": (
        [said("assistant", "", tool_calls=[call("f", given) for given in ("", "{", "[1]", "null")])],
        [said("assistant", "", tool_calls=[called({})] * 4)],
    ),
    "leading developer": ([said("developer", "a", tools=[WEATHER]), *HELLO], [said("system", "a"), *HELLO]),
    "later developer": (
        [said("system", "a", name="n"), *HELLO, said("system", ""), said("developer", "b")],
        [said("system", "a\n\nb"), *HELLO],
    ),
    "later system": ([*HELLO, said("system", "a")], [*HELLO, said("system", "a")]),
}
PART_CASES = {
    "string": (
        [*HELLO, said("assistant", "")],
        [said("user", [text("Hello")]), said("assistant", [text("")])],
    ),
    "no content": ([said("assistant", None)], [said("assistant", [])]),
    "parts": (
        [said("assistant", ODD_PARTS)],
        [
            said(
                "assistant",
                [
                    *(text("bare"), text(""), text("cached", cache_control={"type": "ephemeral"})),
                    *(text("hm"), text("no"), ODD_PARTS[-1]),
                ],
            )
        ],
    ),
    "tool results": (
        [said("tool", [text("a"), text(""), text("b")]), said("tool", [text("a"), ODD_PARTS[-1]])],
        [said("tool", "a\n\nb"), said("tool", [text("a"), ODD_PARTS[-1]])],
    ),
    "later developer": (
        [said("system", [text("a"), text("b")]), said("developer", "c")],
        [said("system", "a\nb\n\nc")],
    ),
}


@pytest.mark.parametrize(("given", "expected"), STRING_CASES.values(), ids=STRING_CASES)
def test_messages_for_a_template_that_reads_strings(given, expected):
    assert render(AS_STRINGS, {"messages": given}) == json.dumps(expected)


@pytest.mark.parametrize(("given", "expected"), PART_CASES.values(), ids=PART_CASES)
def test_messages_for_a_template_that_reads_parts(given, expected):
    assert render(AS_PARTS, {"messages": given}) == json.dumps(expected)


def test_a_template_that_names_the_developer_role_gets_it():
    tool = {"type": "function", "function": {"parameters": {}, "name": "f"}}
    rendered = render(AS_STRINGS + "{# 'developer' #}", {"messages": [said("developer", "a", tools=[tool])]})
    tool = {"function": {"name": "f", "parameters": {}}, "type": "function"}
    assert rendered == json.dumps([said("developer", "a", tools=[tool])])


def test_tools_are_rebuilt_but_their_parameters_keep_their_order():
    given = [
        {"x": 1, "function": {"strict": False, "parameters": {"z": 1, "a": 2}, "y": 2, "name": "f"}},
        {"defer_loading": True, "type": "function", "function": {"name": "g"}},
    ]
    first = {"name": "f", "description": None, "parameters": {"z": 1, "a": 2}, "strict": False}
    second = {"name": "g", "description": None, "parameters": None, "defer_loading": True}
    expected = [
        {"type": "function", "function": first},
        {"type": "function", "function": second, "defer_loading": True},
    ]
    assert render("{{ tools | tojson }}", {"messages": HELLO, "tools": given}) == json.dumps(expected)


EACH = "{% for m in messages %}BODY{% endfor %}"
LOOP = "{% for p in OVER %}{% endfor %}"
MACRO = "{% macro show(a, b='') %}" + LOOP + "{% endmacro %}"


def each(body, over="messages"):
    return EACH.replace("messages", over).replace("BODY", body)


def loop(over):
    return LOOP.replace("OVER", over)


@pytest.mark.parametrize(
    ("source", "wants_parts"),
    [
        (each("{% set x = m.content %}"), False),
        (each(loop("m['content']")), True),
        (each(loop("m.content[1:] | list"), over="messages[1:] | reverse"), True),
        (each(loop("m.tool_calls")), False),
        (loop("messages[0].content"), False),
        (
            "{% set a = messages[1:] %}{% set b = a %}{% set a = b %}" + each(loop("m.content"), over="b"),
            True,
        ),
        ("{% set ns = namespace(rest=messages) %}" + each(loop("m.content"), over="ns.rest"), True),
        ("{% set ns = namespace() %}{% set ns.a = messages %}" + each(loop("m.content"), over="ns.a"), True),
        ("{% set a = [] + messages %}" + each(loop("m.content"), over="a"), False),
        (loop("content"), True),
        (loop("content | list"), False),
        (MACRO.replace("OVER", "content"), False),
        (MACRO.replace("OVER", "a") + each("{{ show(m.content) }}"), True),
        (MACRO.replace("OVER", "b") + each("{{ show(m.content) }}"), False),
        (MACRO.replace("OVER", "b") + each("{{ show(1, b=m.content) }}"), True),
        ("{% for a, b in messages %}{% endfor %}" + each(loop("m.content")), False),
    ],
)
def test_the_content_format_is_read_off_the_template(source, wants_parts):
    rendered = render(source + "{{ messages[0].content is string }}", {"messages": HELLO})
    assert rendered == str(not wants_parts)


@pytest.mark.parametrize(
    ("request_fields", "expected"),
    [
        ({}, "True||None"),
        (
            {"add_generation_prompt": False, "chat_template_kwargs": {"add_generation_prompt": True}},
            "False||None",
        ),
        ({"reasoning_effort": "none"}, "True|False|None"),
        ({"reasoning_effort": "low"}, "True|True|None"),
        ({"reasoning_effort": "low", "chat_template_kwargs": {"enable_thinking": False}}, "True|False|None"),
        ({"reasoning_effort": "low", "chat_template_kwargs": {"enable_thinking": "auto"}}, "True||None"),
        ({"chat_template_kwargs": {"documents": [{"a": "b"}], "range": 0}}, "True||[{'a': 'b'}]"),
        ({"documents": [], "chat_template_kwargs": {"documents": [{"a": "b"}]}}, "True||[]"),
    ],
)
def test_variables(request_fields, expected):
    source = "{{ add_generation_prompt }}|{{ enable_thinking }}|{{ documents }}{{ range(0) | join }}"
    assert render(source, {"messages": HELLO, **request_fields}) == expected


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,"}},
        {"type": "input_audio", "input_audio": {"data": "", "format": "wav"}},
        {"video_url": "data:video/mp4;base64,"},
    ],
)
def test_media_is_refused_by_name(part):
    with pytest.raises(UnsupportedError, match=rf"messages\[0\].content\[1\].*{next(reversed(part))}"):
        render(AS_STRINGS, {"messages": [said("user", [text("Look"), part])]})
