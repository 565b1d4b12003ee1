"""Choosing the template, the operator's options, and requests that are refused."""

import contextlib
import copy
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chat.samples import HELLO, REQUESTS, WEATHER, call, render, said, text
from tokmap.errors import InputError, TokmapError, UnsupportedError
from tokmap.runtime.chats.from_python import Chats
from tokmap.spec import ModelInfo

NAMED = ModelInfo(chat_templates={"default": "plain", "tool_use": "with tools", "rag": "with documents"})
CONTINUE = {"add_generation_prompt": False, "continue_final_message": True}


class Described:
    """A model of which only the facts are needed."""

    is_fixed = True

    def __init__(self, info):
        self.info, self.engine_pipeline = info, self

    def pipeline(self, *_):
        return self


def prompt_of(info, messages, **options):
    return Chats(Described(info)).text(messages, **options)


def test_named_templates():
    assert prompt_of(NAMED, HELLO) == "plain"
    assert prompt_of(NAMED, HELLO, tools=[]) == "plain"
    assert prompt_of(NAMED, HELLO, tools=[WEATHER]) == "with tools"
    assert prompt_of(NAMED, HELLO, tools=[WEATHER], chat_template="rag") == "with documents"
    assert prompt_of(NAMED, HELLO, chat_template="{{ 1 + 1 }}") == "2"


def test_a_mistyped_name_is_not_taken_for_a_template():
    with pytest.raises(InputError, match="neither Jinja nor"):
        prompt_of(NAMED, HELLO, chat_template="templates/rag.jinja")


@pytest.mark.parametrize(("templates", "cause"), [({}, "no chat template"), ({"rag": ""}, "one of rag")])
def test_no_template_to_use(templates, cause):
    with pytest.raises(InputError, match=cause):
        prompt_of(ModelInfo(chat_templates=templates), HELLO)


@pytest.mark.parametrize(
    "fields", [{"chat_template": "{{ 1 }}"}, {"chat_template_kwargs": {"chat_template": "{{ 1 }}"}}]
)
def test_a_template_in_a_request_needs_trust(fields):
    with pytest.raises(InputError, match="--trust-request-chat-template"):
        render("stored", {"messages": HELLO, **fields})
    assert render("stored", {"messages": HELLO, **fields}, trust_request_chat_template=True) == "1"


def test_a_request_overrides_default_kwargs_unless_it_leaves_them_unset():
    request = {"messages": HELLO, "chat_template_kwargs": {"a": "request", "b": None, "c": "auto"}}
    defaults = dict.fromkeys(["a", "b", "c", "bos_token"], "default")
    rendered = render(
        "{{ [a, b, c, bos_token, eos_token] | join(' ') }}", request, default_chat_template_kwargs=defaults
    )
    assert rendered == "request default default default </s>"


def test_the_operator_can_set_the_content_format():
    assert (
        render(
            "{{ messages[0].content[0].text }}", {"messages": HELLO}, chat_template_content_format="openai"
        )
        == "Hello"
    )
    assert (
        render(
            "{% for p in content %}{% endfor %}{{ messages[0].content }}",
            {"messages": HELLO},
            chat_template_content_format="string",
        )
        == "Hello"
    )


def test_the_operator_can_leave_out_tools_that_may_not_be_used():
    request = {"messages": HELLO, "tools": [WEATHER], "tool_choice": "none"}
    assert render("{{ tools is none }}", request) == "False"
    assert render("{{ tools is none }}", request, exclude_tools_when_tool_choice_none=True) == "True"


@pytest.mark.parametrize("model_type", ["inkling", "shieldgemma2"])
def test_models_that_vllm_renders_its_own_way_need_an_explicit_template(model_type):
    info = ModelInfo(chat_templates={"default": "stored"}, model_type=model_type)
    with pytest.raises(UnsupportedError, match=model_type):
        prompt_of(info, HELLO)
    assert prompt_of(info, HELLO, chat_template="default") == "stored"


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"messages": []}, "messages"),
        ({"messages": "Hello"}, "messages"),
        ({"messages": ["Hello"]}, "messages[0]"),
        ({"messages": [*HELLO, {"content": "a"}]}, "messages[1].role"),
        ({"messages": [said("user", 1)]}, "messages[0].content"),
        ({"messages": [said("user", [text(1)])]}, "messages[0].content[0].text"),
        ({"messages": [said("user", [{"type": "poem"}])]}, "messages[0].content[0].type"),
        ({"messages": [said("assistant", "", reasoning=[])]}, "messages[0].reasoning"),
        (
            {"messages": [said("assistant", "", tool_calls=[{"type": "custom"}])]},
            "messages[0].tool_calls[0].type",
        ),
        (
            {"messages": [said("assistant", "", tool_calls=[call("f", "[" * 10**5)])]},
            "messages[0].tool_calls",
        ),
        ({"tools": [{"function": {}}]}, "tools[0].function.name"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tools": [WEATHER], "tool_choice": {"function": {"name": "other"}}}, "tool_choice"),
        ({"documents": [{"title": 1}]}, "documents[0][...]"),
        ({"reasoning_effort": "heroic"}, "reasoning_effort"),
        ({"chat_template_kwargs": {"tokenize": True}}, "chat_template_kwargs"),
        ({"chat_template_kwargs": {"files": [Path()]}}, "chat_template_kwargs"),
        ({"continue_final_message": True}, "continue_final_message"),
        (CONTINUE, "continue_final_message"),
    ],
)
def test_bad_requests_name_the_field(fields, param):
    with pytest.raises(InputError) as raised:
        render("{# drops all content #}", {"messages": HELLO, **fields})
    assert raised.value.param == param


def test_the_callers_messages_are_not_changed():
    request = {**REQUESTS["tool result in parts"], **CONTINUE}
    request["messages"] = [said("developer", "a"), *request["messages"], said("assistant", [text("b")])]
    before = copy.deepcopy(request)
    render("{% for m in messages %}{% for p in m.content %}{{ p.text }}{% endfor %}{% endfor %}", request)
    assert request == before


WORDS = st.sampled_from(
    [
        "role",
        "content",
        "type",
        "text",
        "user",
        "assistant",
        "system",
        "developer",
        "tool",
        "tool_calls",
        "function",
        "name",
        "arguments",
        "reasoning",
        "refusal",
        "tools",
        "tool_reference",
        "image_url",
    ]
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


@given(st.sampled_from(list(REQUESTS.values())), st.data())
def test_any_value_in_any_place_gives_a_prompt_or_our_error(request_fields, draw):
    damaged = copy.deepcopy(request_fields)
    holder, key = draw.draw(st.sampled_from(list(places(damaged))))
    holder[key] = draw.draw(ANY_JSON)
    with contextlib.suppress(TokmapError):
        assert "role" in render("{{ messages | tojson }}{# content #}", damaged)


def test_jinja_is_not_imported_before_a_chat_is_rendered():
    script = "import sys, tokmap.chat.renderers.jinja.renderer; assert 'jinja2' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
