"""Seeded requests for SGLang: those of the other suites, with the fields and forms that only it takes."""

import base64
import copy
import json
import zlib

from chat import agent_requests, generate, oddities
from chat.recording import CHAT, COMPLETION, MODEL
from chat.samples import said, text

TOKENIZE, COUNT = "/v1/tokenize", "/v1/messages/count_tokens"
_TYPES = [
    "varchar(20)",
    "INT",
    "int64",
    "list[str]",
    "Dict",
    " bool",
    "float",
    ["str", "text", "null"],
    "internal",
]
_NESTED = {
    "type": "object",
    "properties": {
        "place": {
            "$defs": {"a/b": {"$ref": "#/$defs/C"}, "C": {"type": "uuid"}, "D": {}},
            "$ref": "#/$defs/a~1b",
        }
    },
}
_STRICT = {
    "description": "All",
    "title": "Dropped",
    "properties": {
        "a": {"enum": ["x"], "type": "string", "description": "Note", "minLength": 1},
        "b": {"items": {"type": "number", "maximum": 1e-7, "default": 2}, "type": "array"},
        "c": {"anyOf": [{"type": "integer", "minimum": 0}, {"type": "null"}], "description": ""},
        "d": {"type": ["string", "null"], "enum": ["x"]},
        "e": {"type": "object", "properties": {"f": {"type": "boolean"}}, "required": ["f"]},
    },
    "type": "object",
}
_THINKING = [
    {"thinking": {"type": "enabled"}},
    {"thinking": {"type": "disabled", "effort": "low"}},
    {"thinking": {}},
    {"reasoning": {"effort": "ultra"}},
    {"reasoning": {"enabled": "yes"}},
    {"reasoning": {"reasoning_effort": "off"}},
    {"reasoning_effort": 0.3},
    {"reasoning_effort": "0.5"},
    {"reasoning_effort": 1},
    *(
        {"chat_template_kwargs": {"reasoning_effort": effort, "thinking": True}}
        for effort in ("low", 30, "none")
    ),
    {"chat_template_kwargs": {"max_length": 2, "bos_token": "B", "documents": [{"title": "a", "text": "b"}]}},
    {"chat_template_kwargs": {"tools": []}},
    {"chat_template_kwargs": {"chat_template": "{{ messages | length }}"}},
]
_FORMATS = [
    {"type": "text"},
    {"type": "json_object"},
    {"type": "json_schema", "json_schema": {"name": "a", "schema": _STRICT, "strict": True}},
    {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "array"}}},
]


def _function(draw):
    function = {
        "name": "own",
        "parameters": {"type": "object", "properties": {"a": {"type": draw.choice(_TYPES)}}},
    }
    choices = [{"parameters": _NESTED}, {"description": None, "strict": None}, {"defer_loading": False}, {}]
    return copy.deepcopy(dict(draw.sample([*(function | draw.choice(choices)).items()], 2)) | function)


def _reshape(draw, message, tokens):
    if message["role"] == "assistant":
        parts = [
            {"type": "thinking", "thinking": generate.words(draw, tokens)},
            text(generate.words(draw, tokens)),
        ]
        message |= draw.choice(
            [{"content": parts}, {"phase": "commentary"}, {"prefix": True}, {"role": "Assistant"}]
        )
    for call in message.get("tool_calls", []):
        number = draw.random() * 10.0 ** draw.randrange(-12, 25)
        values = {"a": [number, 10**25, 1e-5]}
        call["function"]["arguments"] = draw.choice([values, json.dumps(values)])


def chat(draw, tokens, is_plain=False):
    """A plain one has no generated schemas, which few formats take."""
    if draw.random() < 0.04:
        prompt = "A" + generate.words(draw, tokens)
        if draw.random() < 0.5:
            return TOKENIZE, {
                "prompt": draw.choice([prompt, [prompt, ""]]),
                "add_special_tokens": draw.random() < 0.7,
            }
        return COMPLETION, {
            "prompt": prompt,
            **draw.choice([{"add_special_tokens": False}, {"suffix": "b"}, {}]),
        }
    body = (
        generate.chat(draw, tokens)
        if is_plain and draw.random() < 0.7
        else oddities.chat(draw, tokens, 0.004)
    )
    body = copy.deepcopy(body)
    if is_plain and "tools" in body:
        body["tools"] = [tool for tool in body["tools"] if not tool["function"].get("strict")]
    if draw.random() < 0.1:
        strict = {"name": "all", "strict": True, "parameters": _STRICT}
        body["tools"] = [{"function": draw.choice([strict, _function(draw), _function(draw)])}]
        body["tools"][0] |= draw.choice([{}, {}, {"defer_loading": True}])
        body.pop("tool_choice", None)
    if draw.random() < 0.25:
        _reshape(draw, draw.choice(body["messages"]), tokens)
    if draw.random() < 0.04:
        body["messages"].insert(draw.randrange(len(body["messages"]) + 1), said("latest_reminder", "In JSON"))
    for chance, choices in (
        (0.2, _THINKING),
        (0.06, [{"response_format": each} for each in _FORMATS]),
        (0.04, [{"task": "action"}, {"task": "title"}]),
        (0.01, [{"input_ids": [5, 6, 7]}]),
        (0.05, [{"add_special_tokens": True}, {"truncate_prompt_tokens": 5}, {"chat_template": "{{ 1 }}"}]),
    ):
        if draw.random() < chance:
            body |= draw.choice(choices)
    if draw.random() < 0.7:
        return CHAT, body | ({"max_tokens": draw.choice([0, 20, 8100])} if draw.random() < 0.1 else {})
    if body.get("continue_final_message") or is_plain:
        body.pop("add_generation_prompt", None)
    elif draw.random() < 0.3:
        body |= {"add_generation_prompt": True, "add_special_tokens": draw.random() < 0.5}
    return TOKENIZE, body


def messages(draw, tokens, loads_tools=False):
    """For a format that `loads_tools` within a conversation, tokmap refuses those, so it is sent none."""
    path, body = agent_requests.messages(draw, tokens)
    left_out = ["redacted_thinking", "tool_addition", "tool_removal"] * (draw.random() < 0.95 or loads_tools)
    left_out += ["tool_reference"] * loads_tools
    found = {"type": "search_result", "title": "T", "source": "https://a.example", "content": [text("Found")]}
    for turn in body["messages"]:
        if turn["role"] == "system" and draw.random() < 0.3:
            turn |= {"content": generate.words(draw, tokens), "clear_at": "next_user_message"}
        for holder in (turn, *(each for each in turn["content"] if isinstance(each, dict))):
            if isinstance(holder.get("content"), list):
                kept = [block for block in holder["content"] if block["type"] not in left_out]
                holder["content"] = kept + [found] * (draw.random() < 0.04)
    for tool in body.get("tools") or []:
        if loads_tools:
            tool.pop("defer_loading", None)
        if draw.random() < 0.9:
            tool.pop("strict", None)
    if draw.random() < 0.05:
        body["tools"] = [{"name": "own", "input_schema": _function(draw)["parameters"]}]
    if (thinking := body.get("thinking")) and thinking["type"] != "enabled" and draw.random() < 0.9:
        body["thinking"] = {"type": thinking["type"].replace("between_tools", "adaptive")}
    return COUNT if draw.random() < 0.15 else path, body


def responses(draw, tokens, loads_tools=False):
    path, body = agent_requests.responses(draw, tokens)
    if isinstance(body["input"], list):
        unknown = ("additional_tools", "tool_search_call", "tool_search_output")
        if draw.random() < 0.95 or loads_tools:
            body["input"] = [item for item in body["input"] if item.get("type") not in unknown]
        for item in body["input"]:
            _vary(draw, item, tokens)
    if loads_tools and "tools" in body:
        body["tools"] = [tool for tool in body["tools"] if tool["type"] not in ("namespace", "tool_search")]
    for tool in body.get("tools") or []:
        if loads_tools:
            tool.pop("defer_loading", None)
        if draw.random() < 0.9:
            tool.pop("strict", None)
            tool.setdefault("description", "Does it")
            if tool.get("parameters") == {}:
                del tool["parameters"]
    if draw.random() < 0.08:
        body["reasoning"] = draw.choice([{"summary": "auto"}, {"effort": "ultra"}])
    return path, body | {"model": MODEL}


def _vary(draw, item, tokens):
    if item.get("role") == "assistant" and draw.random() < 0.4:
        item["phase"] = draw.choice(["commentary", "final_answer", "final_answer"])
    elif item.get("type") == "reasoning" and draw.random() < 0.3:
        # Not compressed, so that every zlib gives the same bytes.
        packed = base64.urlsafe_b64encode(zlib.compress(generate.words(draw, tokens).encode(), 0)).decode()
        item |= {"encrypted_content": f"sglang-reasoning-v1.{packed}", "summary": [], "content": None}
    elif item.get("type") == "function_call" and draw.random() < 0.1:
        item["arguments"] = draw.choice(["", " ", {"a": "é"}, '{"a":'])
