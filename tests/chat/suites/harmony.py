"""gpt-oss, whose vocabulary is o200k_base and Harmony's control tokens."""

import json

import support
from chat import generate, oddities
from chat.recording import Suite

_NAMED = {
    **{199998: "startoftext", 199999: "endoftext", 200002: "return", 200003: "constrain", 200005: "channel"},
    **{200006: "start", 200007: "end", 200008: "message", 200012: "call", 200018: "endofprompt"},
}
TOKENS = [f"<|{name}|>" for name in _NAMED.values()]
_EFFORTS = {"reasoning_effort_map": {"minimal": "low", "none": "low", "xhigh": "high", "high": "medium"}}
AS_GPT_OSS = {
    "engine_flags": ("--enable-auto-tool-choice", "--tool-call-parser=openai"),
    "crashes": ("'str' object has no attribute 'get'", "Tools should have a name"),
}


def gpt_oss(folder):
    tokenizer = json.loads(support.tokenizer_json("o200k_base").read_bytes())
    model, like = tokenizer["model"], tokenizer["added_tokens"][0]
    model["vocab"] = {token: rank for token, rank in model["vocab"].items() if rank < 199998}
    tokenizer["added_tokens"] = [
        like | {"id": at, "content": f"<|{_NAMED.get(at, f'reserved_{at}')}|>"}
        for at in range(199998, 200019)
    ]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": TOKENS[0], "eos_token": TOKENS[2]}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    generate.write_config(folder, "GptOssForCausalLM", "gpt_oss")


def chat(draw):
    body = oddities.chat(draw, TOKENS, wrong=0.04)
    if "reasoning_effort" in body and draw.random() < 0.8:
        body["reasoning_effort"] = draw.choice(["low", "medium", "high"])
    return generate.request(draw, TOKENS, body)


def responses(draw):
    body = {"input": _words(draw)}
    if draw.random() < 0.85:
        body["input"] = [item for _ in range(draw.randrange(1, 7)) for item in _items(draw)]
    if draw.random() < 0.4:
        body["instructions"] = _words(draw)
    if draw.random() < 0.3:
        body["reasoning"] = {
            "effort": draw.choices(["low", "medium", "high", None, "minimal"], [4, 2, 4, 2, 1])[0]
        }
    if draw.random() < 0.5:
        body["tools"] = [_tool(draw) for _ in range(draw.randrange(4))]
        body["tool_choice"] = draw.choice(["auto", "auto", "none"])
    if draw.random() < 0.25:
        body["previous_input_messages"] = [_earlier(draw) for _ in range(draw.randrange(4))]
    return "/v1/responses/render", body


def _words(draw):
    return generate.words(draw, TOKENS)


def _parts(draw, kind):
    return [{"type": kind, "text": _words(draw)} for _ in range(draw.choice([0, 1, 1, 1, 2]))]


def _items(draw):
    kind = draw.choices(
        ["user", "assistant", "system", "developer", "reasoning", "calls"], [3, 2, 1, 1, 2, 2]
    )[0]
    if kind == "reasoning":
        content = draw.choice([{}, *3 * [{"content": _parts(draw, "reasoning_text")}]])
        return [{"type": kind, "id": "rs_1", "summary": _parts(draw, "summary_text"), **content}]
    if kind == "calls":
        return _calls(draw)
    parts = _parts(draw, "output_text" if kind == "assistant" else "input_text")
    if kind == "assistant" and draw.random() < 0.1:
        parts.append({"type": "refusal", "refusal": "No"})
    more = draw.choice([{}, {"type": "message"}, {"type": "message", "status": "incomplete"}])
    return [{"role": kind, "content": draw.choice([_words(draw), parts]), **more}]


def _calls(draw):
    ids = draw.choices("abcdef", k=draw.choice([1, 1, 2, 3]))
    calls = [
        {
            "type": "function_call",
            "call_id": each,
            "name": draw.choice(["f", "a.b", ""]),
            "arguments": _words(draw),
        }
        for each in ids
    ]
    outputs = [
        {"type": "function_call_output", "call_id": each, "output": _words(draw)} for each in ids[::-1]
    ]
    if draw.random() < 0.06:
        outputs[0] |= draw.choice([{"call_id": "z"}, {"output": _parts(draw, "input_text")}])
    return calls + outputs


def _tool(draw):
    others = [
        {"type": "web_search_preview"},
        {"type": "code_interpreter", "container": {"type": "auto"}},
        {"type": "mcp", "server_label": "container"},
        {"type": "custom", "name": "patch"},
    ]
    function = {"type": "function", **oddities.function(draw, wrong=0.04)}
    return draw.choices([function, *others], [12, 2, 2, 1, 0.5])[0]


def _earlier(draw):
    role = draw.choice(["user", "assistant", "assistant", "assistant", "tool", "system"])
    content = draw.choice([_words(draw), _parts(draw, "text")])
    name = draw.choice(["functions.f", "f", "f", ""]) if role == "tool" else draw.choice(["", "", "", "al"])
    if draw.random() < 0.3:
        calls = draw.choice([[], [{"function": {"name": "f", "arguments": _words(draw)}}]])
        return {"role": role, "content": content, "name": name, "tool_calls": calls}
    return {
        "author": {"role": role, "name": name},
        "content": content,
        "channel": draw.choice([None, "analysis", "commentary", "commentary", "final"]),
        "recipient": draw.choice([None, "all", "functions.f", "python"]),
        "content_type": draw.choice([None, "json", "<|constrain|>json", "<|constrain|>"]),
    }


SUITES = [
    Suite("harmony", gpt_oss, chat, 400, **AS_GPT_OSS),
    Suite("harmony_responses", gpt_oss, responses, 300, **AS_GPT_OSS),
    Suite("harmony_efforts", gpt_oss, chat, 60, _EFFORTS, **AS_GPT_OSS),
    Suite("harmony_responses_efforts", gpt_oss, responses, 60, _EFFORTS, **AS_GPT_OSS),
]
