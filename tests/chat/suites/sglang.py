"""SGLang's answers, for templates, for DeepSeek's formats and for gpt-oss, in all three APIs."""

import dataclasses
import datetime
import json
from functools import partial
from unittest import mock

import support
from chat import generate, oddities, recording, samples, sglang_requests
from chat.suites import agents, deepseek, harmony, jinja, mistral, pictures

# Shows all that a template is given, in its order.
_MIRROR = "{{ messages | tojson }}{{ tools | tojson }}{{ [bos_token, documents, add_generation_prompt] }}"
_MIRROR += "{{ reasoning_effort ~ enable_thinking ~ thinking ~ low_effort ~ max_length }}"
_NOW = datetime.datetime.fromisoformat(f"{recording.DATE}T09:26:53")


@dataclasses.dataclass(frozen=True)
class Suite(recording.Suite):
    engine_flags: tuple[str, ...] = ()
    engine: str = "sglang"
    # A template's own errors are 400s, but not Python's within it, and not those of DeepSeek V3.2's code.
    crashes: tuple[str, ...] = (
        "Unknown role",
        ": 'tools'",
        "ndex .*out of range",
        "^Internal Server Error$",
        '"type":"api_error"',
    )

    def engine_arguments(self, folder):
        return [
            each.replace("--max-model-len", "--context-length") for each in super().engine_arguments(folder)
        ]

    def answerer(self, file, engine_model):
        answer = super().answerer(file, engine_model)

        def at_a_fixed_time(path, body):
            with (
                mock.patch("tokmap.chat.renderers.jinja.sandbox.datetime", _Stopped),
                mock.patch("tokmap.engines.sglang.responses.harmony.datetime", _Stopped),
            ):
                reply = answer(path, body)
            # SGLang has no render route, so its host gives no sampling_params.
            reply.body = bytes(reply.body).replace(b'"sampling_params"', b'"unrecorded"')
            return reply

        return at_a_fixed_time


class _Stopped(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return _NOW


def with_template(source, model_type="qwen3", **config):
    def fill(folder):
        pictures.write_tokenizer(folder, "qwen", jinja.CHATML)
        template = (
            source
            if "{" in source
            else (support.data_folder() / f"llama.cpp/templates/{source}.jinja").read_text("utf-8")
        )
        roles = {"bos_token": jinja.CHATML[0], "eos_token": jinja.CHATML[1]}
        (folder / "tokenizer_config.json").write_text(
            json.dumps({**roles, "chat_template": template, **config})
        )
        generate.write_config(
            folder, "GptOssForCausalLM" if model_type == "gpt_oss" else "Qwen3ForCausalLM", model_type
        )

    return fill


def any_api(draw, tokens):
    return draw.choice([*_APIS.values()])(draw, tokens)


def gpt_oss_responses(draw):
    path, body = sglang_requests.responses(draw, harmony.TOKENS)
    if draw.random() < 0.5:
        functions = (oddities.function(draw, wrong=0.02) for _ in range(draw.randrange(1, 3)))
        body["tools"] = [{"type": "function", "description": "Does it", **each} for each in functions]
    if draw.random() < 0.9:
        body.pop("tool_choice", None)
    return path, body


def typed_markers(draw):
    words = ["[IMG]", "[IMG_BREAK]", "[IMG_END]", "[IMG", "[INST]", "<s>", " a", "b ", "\n"]
    body = {"model": recording.MODEL, "prompt": "".join(draw.choices(words, k=draw.randrange(1, 6)))}
    path = draw.choice(["/v1/completions/render", "/v1/tokenize"])
    return path, body | {"add_special_tokens": draw.random() < 0.7}


_APIS = {
    "chat": sglang_requests.chat,
    "messages": sglang_requests.messages,
    "responses": sglang_requests.responses,
}
_mirror = with_template(_MIRROR)
_mirror_of_parts = with_template(
    _MIRROR + "{% for m in messages %}{% for _ in m.content %}{% endfor %}{% endfor %}"
)
_DEFAULTS = {"enable_thinking": False, "reasoning_effort": "low"}
# By name: the folder, its tokens, the number of requests, and the server's settings.
_TEMPLATES = {
    "mirror_of_parts": (_mirror_of_parts, jinja.CHATML, 150, {"trust_request_chat_template": True}),
    "defaults": (_mirror, jinja.CHATML, 60, {"default_chat_template_kwargs": _DEFAULTS}),
    "truncating": (_mirror, jinja.CHATML, 60, {"max_model_len": 300, "allow_auto_truncate": True}),
    "qwen3": (jinja.qwen, jinja.CHATML, 100, {"reasoning_parser": "qwen3"}),
    "smollm2": (jinja.smollm2, jinja.CHATML, 60, {}),
    "llama2": (jinja.llama2, jinja.PHI, 100, {}),
    "llama3": (agents.llama, jinja.CHATML, 60, {}),
    "qwen3_5": (pictures.qwen3_5, jinja.CHATML, 60, {"reasoning_parser": "qwen3"}),
    "gemma4": (pictures.gemma4, jinja.CHATML, 60, {"reasoning_parser": "gemma4"}),
    "gpt_oss": (with_template(samples.GPT_OSS), jinja.CHATML, 60, {"reasoning_parser": "gpt-oss"}),
    "hunyuan": (with_template("tencent-Hy3"), jinja.CHATML, 60, {"reasoning_parser": "hunyuan"}),
    "bare_tools": (
        with_template("{{ messages[0].content }}{{ tools[0].name.upper() if tools }}"),
        (),
        30,
        {},
    ),
}
_DEEPSEEK = {"v32": "deepseek-v3", "v4": "deepseek-v4", "v41": "deepseek-v41"}
SUITES = [
    *(
        Suite(
            f"sglang_{api}_mirror",
            _mirror,
            partial(draw, tokens=jinja.CHATML),
            230,
            {"reasoning_parser": "kimi_k2"},
        )
        for api, draw in _APIS.items()
    ),
    *(
        Suite(f"sglang_{name}", folder, partial(any_api, tokens=tokens), count, settings)
        for name, (folder, tokens, count, settings) in _TEMPLATES.items()
    ),
    *(
        Suite(
            f"sglang_{api}_deepseek_{version}",
            deepseek.deepseek,
            partial(
                draw,
                tokens=deepseek.TOKENS,
                **({"is_plain": True} if api == "chat" else {"loads_tools": version == "v41"}),
            ),
            230,
            {"tool_call_parser": f"deepseek{version}", "reasoning_parser": parser},
        )
        for version, parser in _DEEPSEEK.items()
        for api, draw in _APIS.items()
    ),
    Suite("sglang_tekken", partial(mistral.tekken, 13), typed_markers, 40),
    Suite(
        "sglang_sentencepiece",
        partial(mistral.sentencepiece, 3),
        typed_markers,
        40,
        {"tokenizer_mode": "mistral"},
    ),
    Suite("sglang_responses_harmony", harmony.gpt_oss, gpt_oss_responses, 250),
]
