"""Requests as clients send them, through a template that shows all that it is given."""

from chat.recording import CHAT, COMPLETION, Suite
from chat.samples import HELLO, WEATHER, call, said, text
from chat.suites.jinja import smollm2

_SHOW = "{{ [messages, tools, documents, add_generation_prompt, a, enable_thinking] | map('string') | join }}"
_LENGTH = 2048
_TRUE = [True, 1, 1.0, "1", "true", "True", "yes", "ON", "t", "y"]
_FALSE = [False, 0, 0.0, "0", "false", "FALSE", "no", "off", "f", "n"]
_FLAGS = [*_TRUE, *_FALSE, 2, "maybe", " true", []]
_NUMBERS = [
    50,
    50.0,
    "50",
    " 50 ",
    "+50",
    "050",
    "5_0",
    "50.00",
    True,
    1e2,
    0,
    -1,
    "-1",
    5.5,
    "5.",
    "1e2",
    "",
]
_FIELDS = {
    **dict.fromkeys(
        ["stream", "add_special_tokens", "return_token_offsets", "return_token_ids"], (*_FLAGS, None)
    ),
    **dict.fromkeys(["ignore_eos", "use_beam_search", "echo"], _FLAGS),
    **dict.fromkeys(["max_tokens", "truncate_prompt_tokens"], (*_NUMBERS, None, _LENGTH, _LENGTH + 1)),
    "priority": _NUMBERS,
    "request_id": ["", "r" * 2000],
    "temperature": [1, "0.5", None],
    "stop": ["a", ["a"], None],
    "metadata": [float("nan"), [float("inf")], 10**400, {"messages": 1}],
    "kv_transfer_params": [None, {}, {"do_remote_decode": True, "prompt_token_ids": None}],
    "model": ["m", "", None],
}
_CHAT_FIELDS = {
    "add_generation_prompt": _FLAGS,
    "continue_final_message": [False, 0, 0.0],
    "max_completion_tokens": [*_NUMBERS, None],
    "documents": [None, [], [{"title": "a"}], [{"title": 1}]],
    "chat_template_kwargs": [
        None,
        {},
        {"a": float("inf")},
        {"a": [10**30, 1.0]},
        {"a": "auto"},
        {"padding": 1},
    ],
    "response_format": [None, {"type": "text"}, {"type": "json_object"}],
    "tool_choice": [None, "none", "auto"],
    "tools": [
        *(
            None,
            [],
            [{**WEATHER, "defer_loading": "true", "x": 1}],
            [{"function": {"name": "f", "strict": 0}}],
        ),
        [{"function": {"name": "f", "description": None, "parameters": {"maximum": float("inf")}}}],
    ],
}
_CALLS = [
    call("f", '{"b": 1, "a": NaN}'),
    call("f", ""),
    call("f", "[1]"),
    call("f", "{broken"),
    {"index": 0, **call("f", "{}")},
    {"type": "function", "function": {"name": "f", "x": 1, "arguments": "null"}, "id": "1"},
]
_MESSAGES = [
    *(said("assistant", draft, tool_calls=[each]) for each in _CALLS for draft in (None, "So")),
    {"content": "a", "role": "user"},
    {"role": "assistant"},
    said("assistant", None, refusal="No"),
    said("assistant", "a", refusal=None, annotations=[], audio=None, function_call=None, tool_calls=None),
    said("assistant", "a", tool_calls=[], reasoning=None, reasoning_content="r"),
    said("assistant", [{"type": "thinking", "thinking": "t"}, {"type": "refusal", "refusal": "r"}]),
    said("user", [text("a", cache_control={"type": "ephemeral"}), text(""), "b"], name="Ann"),
    said("user", []),
    said("system", "x-anthropic-billing-header: 1\nBe brief."),
    said("system", [text("x-anthropic-billing-header: 1"), text("b")]),
    said("developer", "d", tools=[WEATHER]),
    said("tool", "r"),
    said("tool", "r", tool_call_id="1", name="f"),
    said("tool", [text("r"), {"type": "tool_reference", "name": "f"}], tool_call_id="1"),
    said("function", "r", name="f"),
    said("narrator", "n", mood="calm"),
]


def request(draw):
    path, body, choices = CHAT, {"messages": [*HELLO, *draw.sample(_MESSAGES, 2)]}, _FIELDS | _CHAT_FIELDS
    route = draw.random()
    if route < 0.25:
        prompts = [
            "a b c",
            ["a", "b"],
            [1.0, "2", True],
            [[1, 2.0], ["3"]],
            [1] * (_LENGTH - 1),
            [1] * _LENGTH,
        ]
        path, body, choices = COMPLETION, {"prompt": draw.choice(prompts)}, _FIELDS
    elif route < 0.4:
        path = "/tokenize"
    for name in draw.sample(sorted(choices), 2):
        body[name] = draw.choice(choices[name])
    return path, body


def _passing_ids(draw):
    path, body = request(draw)
    return path.replace("/tokenize", CHAT), body | {
        "kv_transfer_params": {"prompt_token_ids": draw.choices(range(9), k=3)}
    }


def _suite(name, content_format, draw_request, count, **more):
    settings = more | {
        "chat_template": _SHOW,
        "chat_template_content_format": content_format,
        "max_model_len": _LENGTH,
    }
    return Suite(f"as_sent_{name}", smollm2, draw_request, count, settings)


SUITES = [
    _suite("openai", "openai", request, 500),
    _suite("string", "string", request, 200),
    _suite("ids_ignored", "string", _passing_ids, 30),
    _suite("ids_reused", "string", _passing_ids, 30, enable_prompt_token_ids=True),
]
