"""Each version of Mistral's own format. The later files are made from those of versions 1 and 3."""

import functools
import json

import support
from chat import generate, oddities
from chat.recording import Suite
from chat.samples import text
from chat.suites import jinja

_SPECIAL = [
    *(
        "<unk>",
        "<s>",
        "</s>",
        "[INST]",
        "[/INST]",
        "[AVAILABLE_TOOLS]",
        "[/AVAILABLE_TOOLS]",
        "[TOOL_RESULTS]",
    ),
    *(
        "[/TOOL_RESULTS]",
        "[TOOL_CALLS]",
        "[IMG]",
        "<pad>",
        "[IMG_BREAK]",
        "[IMG_END]",
        "[PREFIX]",
        "[MIDDLE]",
    ),
    *("[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]", "[ARGS]", "[CALL_ID]", "[THINK]"),
    *("[/THINK]", "[MODEL_SETTINGS]", "[/MODEL_SETTINGS]"),
]
_TYPED = [*_SPECIAL[:10], "[THINK]", "[SYSTEM_PROMPT]", "[REFERENCE_DOC_1]", "<0x41>", "▁"]
_SETTINGS = {
    "reasoning_effort": {"type": "enum", "accepts_none": True, "default": "none", "values": ["none", "high"]},
    "json_schema": {"type": "json_schema", "accepts_none": False, "default": None},
}
# The first ranks of a BPE vocabulary are a vocabulary too, and compile in a moment.
_RANKS = 6000


def _as_mistral(folder):
    (folder / "consolidated.safetensors").write_bytes((2).to_bytes(8, "little") + b"{}")
    generate.write_config(folder, "MistralForCausalLM", "mistral")


def sentencepiece(version, folder):
    model = (support.data_folder() / "original" / f"mistral_v{1 if version == 1 else 3}.model").read_bytes()
    if version == 7:
        for number, name in enumerate(_SPECIAL[17:20], 14):
            model = model.replace(control_piece(f"[control_{number}]"), control_piece(name))
    (folder / f"tokenizer.model.v{version}").write_bytes(model)
    _as_mistral(folder)


def control_piece(name):
    """How its record begins. Seven bytes of score and kind follow."""
    return bytes([10, len(name) + 9, 10, len(name)]) + name.encode()


@functools.cache
def _small_tekken():
    whole = json.loads((support.data_folder() / "original" / "tekken_240718.json").read_bytes())
    sizes = {
        "num_vocab_tokens": _RANKS,
        "default_vocab_size": _RANKS + 100,
        "default_num_special_tokens": 100,
    }
    return {"config": whole["config"] | sizes, "vocab": whole["vocab"][:_RANKS]}


def tekken(version, folder):
    file = _small_tekken() | {"config": _small_tekken()["config"] | {"version": f"v{version}"}}
    if version > 7:
        listed = enumerate(_SPECIAL[: {11: 22, 13: 24, 15: 26}[version]])
        file["special_tokens"] = [
            {"rank": rank, "token_str": name, "is_control": True} for rank, name in listed
        ]
    if version == 15:
        file["model_settings_builder"] = _SETTINGS
    (folder / "tekken.json").write_text(json.dumps(file))
    _as_mistral(folder)


def request(version, draw):
    body = oddities.chat(draw, _TYPED, wrong=0.01)
    if draw.random() < 0.93:
        _keep_to(version, body, draw)
    if draw.random() < (0.3 if version >= 13 else 0.03):
        message = draw.choice(
            [each for each in body["messages"] if each["role"] != "user"] or body["messages"]
        )
        message["content"] = [_thought_or_text(draw) for _ in range(draw.randrange(1, 4))]
    if draw.random() < (0.3 if version == 15 else 0.05):
        named = {
            "name": "reply",
            "schema": {"description": "é", **oddities.function(draw, 0.01).get("parameters", {})},
        }
        formats = [{"type": "text"}, {"type": "json_object"}, {"type": "json_schema", "json_schema": named}]
        body["response_format"] = draw.choice(formats)
    return generate.request(draw, _TYPED, body)


def _thought_or_text(draw):
    words = generate.words(draw, _TYPED)
    thought = {"type": "thinking", "thinking": words}
    return draw.choice([text(words), thought, thought | {"closed": draw.random() < 0.5}])


def _keep_to(version, body, draw):
    """Takes out most of what the version refuses."""
    body.pop("chat_template_kwargs", None)
    if body.pop("reasoning_effort", None) and version == 15:
        body["reasoning_effort"] = draw.choice(["none", "high"])
    kept = []
    for message in body["messages"]:
        if version < 13:
            message.pop("reasoning", None)
            message.pop("reasoning_content", None)
        if version < 7 and message.get("tool_calls"):
            message["content"] = None
        if version > 1 or not (message["role"] == "tool" or message.get("tool_calls")):
            kept.append(message)
    if len(kept) > 1 and kept[-1]["role"] == "assistant" and not body.get("continue_final_message"):
        kept.pop()
    body["messages"] = kept


SUITES = [
    Suite(
        f"mistral_{files.__name__}_v{version}",
        functools.partial(files, version),
        functools.partial(request, version),
        360,
        engine_flags=(),
    )
    for files, versions in ((sentencepiece, (1, 2, 3, 7)), (tekken, (3, 7, 11, 13, 15)))
    for version in versions
]
SUITES.append(Suite("mistral_cut", SUITES[-2].folder, jinja.cut, 60, engine_flags=()))
