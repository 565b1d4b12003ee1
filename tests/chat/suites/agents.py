"""Messages and Responses requests, for templates and for each format that is written in code."""

import functools
import itertools
import json

import support
from chat import agent_requests, generate, samples
from chat.recording import Suite
from chat.suites import deepseek, harmony, jinja, mistral, pictures

# Shows all that a template is given, in its order.
_MIRROR = "{{ messages | tojson }}{{ tools | tojson }}"
_MIRROR += "{{ [add_generation_prompt, reasoning_effort ~ enable_thinking, a | default(0)] }}"


def _with_template(folder, template):
    pictures.write_tokenizer(folder, "qwen", jinja.CHATML)
    config = {"bos_token": jinja.CHATML[0], "eos_token": jinja.CHATML[1], "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    generate.write_config(folder)


def mirror(folder):
    _with_template(folder, _MIRROR + "{{ messages[-1].content }}")


def mirror_of_parts(folder):
    _with_template(
        folder,
        _MIRROR + "{% for m in messages %}{% for tool_reference in m.content %}{% endfor %}{% endfor %}",
    )


def llama(folder):
    _with_template(folder, samples.template(samples.LLAMA))


def lfm3(folder):
    """Its template prints a tool's definition for a reference to it."""
    _with_template(folder, (support.data_folder() / "llama.cpp/templates/LFM3.jinja").read_text("utf-8"))


def _mistral(name):
    return next(suite.folder for suite in mistral.SUITES if suite.name == name)


def _for_llama(body, turns):
    """Its template takes one call in a turn."""
    for turn in turns:
        if isinstance(turn.get("content"), list):
            calls = [block for block in turn["content"] if block["type"] == "tool_use"]
            turn["content"] = [block for block in turn["content"] if block not in calls[1:]]
    for before, item in itertools.pairwise(list(turns)):
        if all(each.get("type", "").endswith("_call") for each in (before, item)):
            turns.remove(item)


def _for_mistral(body, turns):
    for name in ("chat_template_kwargs", "reasoning", "output_config", "thinking"):
        body.pop(name, None)
    turns[:] = [turn for at, turn in enumerate(turns) if at == 0 or turn.get("role") not in _INSTRUCTING]
    for turn in turns:
        turn.pop("status", None)
        for key in ("content", "output") if "input" in body and turn.get("type") != "reasoning" else ():
            if isinstance(turn.get(key), list):
                turn[key] = "".join(part.get("text", "") for part in turn[key])
        for block in turn["content"] if isinstance(turn.get("content"), list) else ():
            if isinstance(block.get("content"), list):
                block["content"] = [part for part in block["content"] if part["type"] == "text"]
    while len(turns) > 1 and (turns[-1].get("role") == "assistant" or turns[-1].get("type") == "reasoning"):
        turns.pop()


def _for_harmony(body, turns):
    if "input" in body:
        body["tools"] = [tool for tool in body.get("tools", []) if tool["type"] == "function"]
        if body.get("reasoning", {}).get("effort") not in ("low", "medium", "high"):
            body.pop("reasoning", None)
        kinds = ("message", "agent_message", "reasoning", "function_call", "function_call_output")
        turns[:] = [turn for turn in turns if turn.get("type", "message") in kinds]
        for turn in turns:
            if isinstance(turn.get("output"), list):
                turn["output"] = "".join(part["text"] for part in turn["output"])


def _request(make, narrow, draw):
    """`narrow` takes out most of what the model refuses, from most requests."""
    path, body = make(draw, jinja.CHATML)
    agent_requests.add_rarities(draw, body)
    turns = body.get("messages", body.get("input"))
    if narrow and draw.random() < 0.9:
        narrow(body, turns if isinstance(turns, list) else [])
    return path, body


_INSTRUCTING = ("system", "developer")
_EXCLUDING = {"exclude_tools_when_tool_choice_none": True}
_EFFORTS = {
    "reasoning_effort_map": {"medium": "low", "xhigh": "very high", "minimal": "none", "none": "minimal"},
    "default_chat_template_kwargs": {"enable_thinking": False},
}
_MODELS = {
    "mirror": (mirror, 200, None, {}),
    "mirror_of_parts": (mirror_of_parts, 60, None, {"settings": _EXCLUDING}),
    "mapped_efforts": (mirror, 60, None, {"settings": _EFFORTS}),
    "low_effort": (mirror, 40, None, {"settings": {"anthropic_disabled_thinking_effort": "low"}}),
    "qwen3": (jinja.qwen, 60, None, {}),
    "qwen3_5": (pictures.qwen3_5, 40, None, {}),
    "gemma4": (pictures.gemma4, 40, None, {}),
    "llama": (llama, 40, _for_llama, {}),
    "lfm3": (lfm3, 40, None, {}),
    "harmony": (harmony.gpt_oss, 200, _for_harmony, harmony.AS_GPT_OSS),
    "mistral_v13": (_mistral("mistral_tekken_v13"), 200, _for_mistral, {"engine_flags": ()}),
    "mistral_v15": (_mistral("mistral_tekken_v15"), 200, _for_mistral, {"engine_flags": ()}),
    "deepseek_v32": (deepseek.deepseek, 200, None, deepseek.AS_V32),
    "deepseek_v4": (deepseek.deepseek, 200, None, {"settings": {"tokenizer_mode": "deepseek_v4"}}),
    "deepseek_v41": (deepseek.deepseek, 200, None, deepseek.AS_V41),
}


def suites_for(name, folder, count, narrow, more):
    return [
        Suite(f"{make.__name__}_{name}", folder, functools.partial(_request, make, narrow), count, **more)
        for make in (agent_requests.messages, agent_requests.responses)
    ]


SUITES = [suite for name, model in _MODELS.items() for suite in suites_for(name, *model)]
