"""Qwen4's format, which vLLM leaves to the tokenizer class in the model's folder.

vLLM ran the class below, which stands in for Qwen's by asking `vllm-rs`, vLLM's port of it to Rust.
So vLLM's Python reads each request, and its Rust writes the prompt.
"""

import contextlib
import dataclasses
import functools
import json
import re

from chat import generate, oddities, peers
from chat.recording import Suite
from chat.suites import agents, pictures

TOKENS = ("<|im_start|>", "<|im_end|>", "<think>", "</think>", "<tool_call>", "</tool_call>")
_UNGUIDED = re.compile(r'"tool_name"|"additional_tools"|"custom", "name": "now"|\d{12}|e-0|(word ){99}')
_CLASS = """
import copy
import json
from pathlib import Path

import httpx
from transformers import PreTrainedTokenizerFast


class Qwen4Tokenizer(PreTrainedTokenizerFast):
    def apply_chat_template(
        self, conversation, tools=None, add_generation_prompt=False, tokenize=True,
        enable_thinking=None, reasoning_effort=None, preserve_thinking=None,
    ):
        kept = ("role", "content", "reasoning", "tool_calls", "tool_call_id")
        messages = [{key: each[key] for key in kept if key in each} for each in copy.deepcopy(conversation)]
        for message in messages:
            message["content"] = message["content"] or ""
            if message["role"] == "tool":
                message.setdefault("tool_call_id", "none")
            for call in message.get("tool_calls", ()):
                call |= {"type": "function", "id": call.get("id", "absent")}
                call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
        kwargs = dict(enable_thinking=enable_thinking, reasoning_effort=reasoning_effort)
        kwargs["preserve_thinking"] = preserve_thinking
        body = dict(messages=messages, tools=tools or None, add_generation_prompt=add_generation_prompt)
        body["chat_template_kwargs"] = {name: value for name, value in kwargs.items() if value is not None}
        url = Path(self.name_or_path, "vllm-rs.url").read_text()
        reply = httpx.post(f"{url}/v1/chat/completions/render", json=body, trust_env=False)
        if not reply.is_success:
            raise ValueError(reply.text)
        return reply.json()["token_ids"]
"""


def qwen4(folder):
    pictures.write_tokenizer(folder, "qwen", TOKENS)
    file = json.loads((folder / "tokenizer.json").read_bytes())
    for token in file["added_tokens"]:
        token["special"] = token["content"].startswith("<|")
    (folder / "tokenizer.json").write_text(json.dumps(file))
    (folder / "tokenization_qwen4.py").write_text(_CLASS)
    config = {
        "tokenizer_class": "Qwen4Tokenizer",
        "auto_map": {"AutoTokenizer": [None, "tokenization_qwen4.Qwen4Tokenizer"]},
        "eos_token": "<|im_end|>",
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    generate.write_config(folder)


@contextlib.contextmanager
def _vllm_rs(folder):
    with peers.vllm_rs(folder, "--tokenizer-mode=qwen4") as client:
        (folder / "vllm-rs.url").write_text(str(client.base_url))
        yield


def request(draw):
    body = oddities.valid_chat(draw, TOKENS, wrong=0)
    if "reasoning_effort" in body and draw.random() < 0.8:
        body["reasoning_effort"] = draw.choice(["none", "low", "high", "xhigh"])
    if draw.random() < 0.8:
        body.pop("continue_final_message", None)
    if draw.random() < 0.3:
        body.setdefault("chat_template_kwargs", {})["preserve_thinking"] = draw.random() < 0.2
    return generate.request(draw, TOKENS, body)


def _for_vllm_rs(make, draw):
    """Leaves out where vllm-rs is no guide: it refuses two tools of one name, and has its own ways with
    references to tools, with long and tiny numbers, and with prompts that are too long."""
    while True:
        path, body = make(draw)
        tools = body.get("tools") or []
        if "input" in body:
            body["tools"] = tools[:1]
        names = [tool.get("function", tool).get("name") for tool in tools]
        if len(set(names)) == len(names) and not _UNGUIDED.search(json.dumps(body)):
            return path, body


_AS_QWEN4 = {
    "settings": {"tokenizer_mode": "qwen4"},
    "engine_flags": (*Suite.engine_flags, "--trust-remote-code"),
    "beside": _vllm_rs,
}
SUITES = [
    dataclasses.replace(suite, request=functools.partial(_for_vllm_rs, suite.request))
    for suite in (
        Suite("qwen4", qwen4, request, 240, **_AS_QWEN4),
        *agents.suites_for("qwen4", qwen4, 200, None, _AS_QWEN4),
    )
]
