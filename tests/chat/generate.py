"""Seeded chats for the suites. Any change to what a seed draws means recording every suite again."""

import json

from chat.recording import CHAT, COMPLETION
from chat.samples import WEATHER, call, said, text

_TEXTS = [
    *(
        "Hi",
        "What is 12345 + 678?",
        " two  words ",
        "line\nbreak\n",
        "\n\nSteps:\n\n1. Go\n2. Stop",
        "\tx = 1\r\n",
    ),
    *(
        "é😀中文",
        "cafe\u0301 नमस्ते สวัสดี",
        "I'LL say it's fine.",
        "{{ x }} {% y %}",
        '"\\<&>',
        "a/b\n/c",
        " ",
        "",
    ),
    *("<think>a</think>b", "def f(x):\n    return x  # 10%", "日本語のテキスト。", "Привет, мир!", "..."),
]
_TOOLS = [
    WEATHER,
    {"type": "function", "function": {"name": "now"}},
    {"function": {"strict": True, "parameters": {}, "description": "", "name": "ping"}, "type": "function"},
    {
        "type": "function",
        "function": {
            "name": "search",
            "description": "Finds pages.\nSlowly.",
            "parameters": {
                "type": "object",
                "properties": {
                    "query": {"type": "string", "description": "Words"},
                    "sites": {"type": "array", "items": {"type": "string"}, "description": "Where"},
                    "near": {
                        "type": "object",
                        "properties": {"x": {"type": "number"}},
                        "description": "At",
                    },
                },
                "required": ["query", "sites"],
            },
        },
    },
]
_VALUES = [3, -1.5, 1e21, True, None, [1, "é"], {"b": {"a": []}}]
_EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"]


def words(draw, tokens=()):
    """`tokens` are the model's control tokens, which are now and then typed."""
    pieces = draw.choices(_TEXTS, k=draw.choice([1, 1, 2, 3]))
    if tokens and draw.random() < 0.2:
        pieces.insert(draw.randrange(len(pieces) + 1), draw.choice(tokens))
    return draw.choice(["", " "]).join(pieces)


def content(draw, tokens=()):
    if draw.random() < 0.75:
        return words(draw, tokens)
    return [text(words(draw, tokens)) for _ in range(draw.randrange(1, 4))]


def tools(draw):
    return draw.sample(_TOOLS, draw.randrange(1, 4))


def tool_round(draw, tokens=()):
    """An assistant's calls, and their results in any order."""
    calls = []
    for _ in range(draw.choice([1, 1, 2, 3])):
        arguments = {"city": words(draw, tokens), "x": draw.choice(_VALUES)} if draw.random() < 0.9 else {}
        spelled = json.dumps(arguments, ensure_ascii=draw.random() < 0.5)
        calls.append(call(draw.choice(_TOOLS)["function"]["name"], spelled, f"c{draw.randrange(10**8):08}"))
    results = [said("tool", content(draw, tokens), tool_call_id=each["id"]) for each in calls]
    draw.shuffle(results)
    aside = draw.choice([None, "", words(draw, tokens)])
    return [said("assistant", aside, tool_calls=calls, **_reasoning(draw, tokens)), *results]


def _reasoning(draw, tokens):
    key = draw.choice([None, None, "reasoning", "reasoning_content"])
    return {key: words(draw, tokens)} if key else {}


def messages(draw, tokens=()):
    """Ends with the assistant's turn. Now and then the roles are out of order."""
    results = []
    if role := draw.choice([None, None, "system", "system", "developer"]):
        results.append(said(role, content(draw, tokens)))
    for _ in range(draw.choice([1, 1, 2, 3])):
        results.append(said("user", content(draw, tokens)))
        if draw.random() < 0.12:
            results.append(said(draw.choice(["user", "system", "developer"]), content(draw, tokens)))
        while draw.random() < 0.3:
            results += tool_round(draw, tokens)
        results.append(said("assistant", content(draw, tokens), **_reasoning(draw, tokens)))
    return results


def chat(draw, tokens=()):
    body = {"messages": messages(draw, tokens)}
    ending = draw.random()
    if ending < 0.12:
        body |= {"add_generation_prompt": False, "continue_final_message": True}
    elif ending < 0.22:
        body["add_generation_prompt"] = False
    elif ending < 0.95:
        body["messages"].pop()
    if draw.random() < 0.4:
        body["tools"] = tools(draw)
        if draw.random() < 0.3:
            named = {"type": "function", "function": {"name": body["tools"][0]["function"]["name"]}}
            body["tool_choice"] = draw.choice(["none", "auto", "required", named])
    if draw.random() < 0.25:
        body["reasoning_effort"] = draw.choice(_EFFORTS)
    if draw.random() < 0.2:
        body["chat_template_kwargs"] = {draw.choice(["thinking", "enable_thinking"]): draw.random() < 0.5}
    return body


def request(draw, tokens=(), body=None):
    """A path and a body: mostly a chat to render (`body`, if given), at times a cut one or a prompt."""
    body = body or chat(draw, tokens)
    route = draw.random()
    if route < 0.06:
        body = {"prompt": "A" + words(draw, tokens)}
    if draw.random() < 0.1:
        body["add_special_tokens"] = draw.random() < 0.6
    if route < 0.03 or route > 0.88:
        return "/tokenize", body
    if draw.random() < 0.08:
        body["truncate_prompt_tokens"] = draw.choice([-1, 5, 30])
        body["truncation_side"] = draw.choice([None, "left", "right"])
    if draw.random() < 0.08:
        body["return_token_offsets"] = True
    return COMPLETION if "prompt" in body else CHAT, body


def write_config(folder, architecture="Qwen3ForCausalLM", model_type="qwen3", **more):
    """A config.json that vLLM accepts."""
    config = {"architectures": [architecture], "model_type": model_type, "max_position_embeddings": 8192}
    (folder / "config.json").write_text(json.dumps({**config, "vocab_size": 262144, **more}))
