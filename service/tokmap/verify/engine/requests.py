"""Requests to compare with an engine when the user brings none, and the route that a request belongs to."""

from collections.abc import Iterator
from typing import Any

from tokmap.engines.requests.apis import api_of

Body = dict[str, Any]

CHAT = "/v1/chat/completions/render"
COMPLETION = "/v1/completions/render"
MESSAGES = "/v1/messages/render"
RESPONSES = "/v1/responses/render"

# Each is split in one way by some tokenizer file and in another by the class that an engine loads it with.
_TEXTS = {
    "a plain word": "Hello",
    "digits after blank lines": "Steps:\n\n1. Go\n\n22. Pay $12345.67  8 times",
    "spaces": "  two  words \n\n\tand\r\n    more ",
    "capitals and accents": "I'LL say ÉCOLE, école and e\u0301cole; it's CamelCase/ﬁne",
    "other scripts": "日本語のテキスト。नमस्ते दुनिया สวัสดี 한국어 🙂👍🏽",
}
_TOOL = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "Tomorrow's weather",
        "parameters": {
            "type": "object",
            "properties": {
                "unit": {"type": "string", "enum": ["°C", "°F"], "description": "The scale"},
                "city": {"type": "string", "description": "Where"},
            },
            "required": ["city"],
        },
    },
}


def built_in(special_tokens: list[str]) -> Iterator[tuple[str, Body]]:
    """Each with its name."""
    typed = {"typed special tokens": "".join(f"a{token}\nb {token} c" for token in special_tokens) or "<s>"}
    for name, text in (_TEXTS | typed).items():
        yield f"the prompt with {name}", {"prompt": text}
        yield f"the chat with {name}", {"messages": [_said("user", text)]}

    question, answer = _said("user", "Weather in Zürich?"), _said("assistant", "Mild, ", reasoning="Look.")
    function = {"name": "weather", "arguments": '{"unit":"°C","city":"Zürich"}'}
    call = _said("assistant", "", tool_calls=[{"id": "call00001", "type": "function", "function": function}])
    result = _said("tool", '{"high": 21.5}', tool_call_id="call00001")
    parts = _said("user", [{"type": "text", "text": "One."}, {"type": "text", "text": "Two."}])
    continued = {"add_generation_prompt": False, "continue_final_message": True}
    chats: dict[str, Body] = {
        "several turns": {"messages": [_said("system", "Be brief."), question, answer, question]},
        "content parts": {"messages": [parts]},
        "a continued turn": {"messages": [question, answer], **continued},
        "a reasoning effort": {"messages": [question], "reasoning_effort": "high"},
        # An engine without a tool parser takes tools only if they may not be called.
        "tools": {"messages": [question], "tools": [_TOOL], "tool_choice": "none"},
        "a tool's result": {"messages": [question, call, result], "tools": [_TOOL]},
    }
    yield from ((f"the chat with {name}", body) for name, body in chats.items())


def route_of(body: Body, url: object = None) -> str | None:
    """`url` is the one that a line of a batch file names."""
    if "messages" not in body:
        return COMPLETION if "prompt" in body else RESPONSES if "input" in body else None
    return MESSAGES if url == "/v1/messages" or api_of(body) == "messages" else CHAT


def _said(role: str, content: Any, **more: Any) -> Body:
    return {"role": role, "content": content, **more}
