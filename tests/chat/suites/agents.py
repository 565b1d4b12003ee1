"""Messages and Responses requests, for templates and for each format that is written in code."""

import functools
import json

import support
from chat import agent_requests, generate, samples
from chat.recording import Suite
from chat.suites import deepseek, harmony, jinja, mistral, pictures

# Shows all that a template is given, in its order.
_MIRROR = "{{ messages | tojson }}{{ tools | tojson }}"
_MIRROR += "{{ [add_generation_prompt, reasoning_effort ~ enable_thinking] }}"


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


_EXCLUDING = {"exclude_tools_when_tool_choice_none": True}
_MODELS = {
    "mirror": (mirror, 120, {}),
    "mirror_of_parts": (mirror_of_parts, 60, {"settings": _EXCLUDING}),
    "qwen3": (jinja.qwen, 60, {}),
    "qwen3_5": (pictures.qwen3_5, 40, {}),
    "gemma4": (pictures.gemma4, 40, {}),
    "llama": (llama, 40, {}),
    "lfm3": (lfm3, 40, {}),
    "harmony": (harmony.gpt_oss, 100, {"engine_flags": harmony.SUITES[0].engine_flags}),
    "mistral_v13": (_mistral("mistral_tekken_v13"), 200, {"engine_flags": ()}),
    "mistral_v15": (_mistral("mistral_tekken_v15"), 200, {"engine_flags": ()}),
    **{
        mode: (deepseek.deepseek, 40, {"settings": {"tokenizer_mode": mode}})
        for mode in ("deepseek_v32", "deepseek_v4", "deepseek_v41")
    },
}
SUITES = [
    Suite(f"{draw.__name__}_{name}", folder, functools.partial(draw, tokens=jinja.CHATML), count, **more)
    for draw in (agent_requests.messages, agent_requests.responses)
    for name, (folder, count, more) in _MODELS.items()
]
