"""DeepSeek's three formats, on V4's vocabulary with the one token that V4.1 adds to its prompts."""

import shutil

import support
from chat import generate
from chat.recording import CHAT, COMPLETION, Suite
from chat.samples import WEATHER, said, text

TOKENS = (
    "<｜User｜>",
    "<｜end▁of▁sentence｜>",
    "</think>",
    "｜DSML｜",
    "<｜System｜>",
    "<｜ref｜>",
    "<｜/box｜>",
)


def deepseek(folder):
    tokenizer = support.tokenizer_json("deepseek_v4").read_text(encoding="utf-8")
    assert "<｜begin▁sys｜>" in tokenizer
    (folder / "tokenizer.json").write_text(
        tokenizer.replace("<｜begin▁sys｜>", "<｜System｜>"), encoding="utf-8"
    )
    config = support.data_folder() / "original" / "deepseek_v4.tokenizer_config.json"
    shutil.copyfile(config, folder / "tokenizer_config.json")
    generate.write_config(folder)


def request(draw):
    if draw.random() < 0.03:
        return COMPLETION, {"prompt": ["a", generate.words(draw)], "suffix": generate.words(draw, TOKENS)}
    body = generate.chat(draw, TOKENS)
    messages = body["messages"]
    if draw.random() < 0.1:
        draw.choice(messages)["task"] = draw.choice(["action", "query", "title", "sing"])
    if draw.random() < 0.05:
        messages.insert(draw.randrange(len(messages) + 1), said("latest_reminder", "2026-03-14"))
    if draw.random() < 0.08:
        role = draw.choice(["developer", "developer", "system"])
        extra = draw.choice([{"tools": generate.tools(draw)}, {"response_format": {"type": "object"}}])
        messages.insert(draw.randrange(len(messages) + 1), said(role, "Obey.", **extra))
    if draw.random() < 0.1:
        body["tools"] = [{"function": {"name": "now"}}, {**WEATHER, "defer_loading": True}]
        body.pop("tool_choice", None)
        results = [message for message in messages if message["role"] == "tool"] or messages
        draw.choice(results)["content"] = [text("Found"), {"type": "tool_reference", "name": "weather"}]
    if draw.random() < 0.1:
        messages[-1]["content"] = ""
    if draw.random() < 0.3:
        choices = [{"drop_thinking": False}, {"thinking": True}, {"thinking": True}, {"reasoning_effort": 30}]
        body["chat_template_kwargs"] = draw.choice(choices)
    return generate.request(draw, TOKENS, body)


def v41_request(draw):
    """With a tool call, vLLM's /tokenize fails in this format, so the render route gets those."""
    path, body = request(draw)
    return CHAT if any("tool_calls" in message for message in body.get("messages", ())) else path, body


AS_V32 = {"settings": {"tokenizer_mode": "deepseek_v32"}, "crashes": ("list index out of range",)}
AS_V41 = {"settings": {"tokenizer_mode": "deepseek_v41"}, "crashes": ("Invalid task", "for role `developer`")}
SUITES = [
    Suite("deepseek_v32", deepseek, request, 320, **AS_V32),
    Suite("deepseek_v4", deepseek, request, 320, {"tokenizer_mode": "deepseek_v4"}),
    Suite("deepseek_v41", deepseek, v41_request, 320, **AS_V41),
]
