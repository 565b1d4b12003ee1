"""Which format a model's chats have, decided as vLLM decides it."""

import importlib
from pathlib import Path

from tokmap.chat.renderer import ChatModel
from tokmap.engines.options import ChatOptions
from tokmap.engines.vllm.readers.reader import Reader, Refusal
from tokmap.errors import UnsupportedError
from tokmap.spec import ModelInfo

# The release whose answers are recorded in the tests. architectures.txt lists what its registry knows.
VERSION = "0.36.0"
# By mode, the module under `readers` and its class.
_READERS = {
    "hf": ("jinja", "JinjaReader"),
    "glm5_next": ("jinja", "JinjaReader"),
    "harmony": ("harmony", "HarmonyReader"),
    "mistral": ("mistral", "MistralReader"),
    "deepseek_v32": ("deepseek", "V32Reader"),
    "deepseek_v4": ("deepseek", "V4Reader"),
    "deepseek_v41": ("deepseek", "V41Reader"),
    "ergo": ("ergo", "ErgoReader"),
    "kimi_k3": ("kimi_k3", "K3Reader"),
    "qwen4": ("qwen4", "Qwen4Reader"),
}
_MODE_BY_ARCHITECTURE = {
    "Alpamayo2Super": "alpamayo2_super",
    "DeepseekV32ForCausalLM": "deepseek_v32",
    "DeepseekV4ForCausalLM": "deepseek_v4",
    "DeepseekV4ForConditionalGeneration": "deepseek_v4",
    "DeepseekV41ForCausalLM": "deepseek_v41",
    "ErgoForCausalLM": "ergo",
    "HYV4VLForConditionalGeneration": "hy_v4",
    "InklingForCausalLM": "inkling",
    "InklingForConditionalGeneration": "inkling",
    "Inkling2ForConditionalGeneration": "inkling",
    "Inkling2LoopForConditionalGeneration": "inkling",
    "KimiK3ForConditionalGeneration": "kimi_k3",
    "KimiK31ForConditionalGeneration": "kimi_k3",
    "MoonshotKimiaForCausalLM": "kimi_audio",
    "Qwen4MoeForConditionalGeneration": "qwen4",
}
# Where there are no architectures to go by: how the model's type begins.
_MODES_OF_TYPES = ("deepseek_v32", "deepseek_v41", "deepseek_v4", "hy_v4_vl", "inkling", "kimi_k3")


def reader_of(model: ChatModel, options: ChatOptions) -> Reader:
    mode = _mode(model.info, options.tokenizer_mode)
    if mode not in _READERS:
        advice = "If the engine has --tokenizer-mode hf, give tokmap that too"
        return Refusal(
            model, options, f"vLLM renders chats in its {mode} format, which tokmap lacks. {advice}"
        )
    module, name = _READERS[mode]
    reader: type[Reader] = getattr(importlib.import_module(f"tokmap.engines.vllm.readers.{module}"), name)
    try:
        return reader(model, options)
    except UnsupportedError as error:
        return Refusal(model, options, str(error))


def unchecked(reader: Reader) -> str | None:
    """A later vLLM may give an architecture that this one does not know a format in code."""
    names = reader.model.info.architectures[:1]
    if names and reader.renderer.runs_templates and reader.options.tokenizer_mode == "auto":
        known = Path(__file__).with_name("architectures.txt").read_text(encoding="ascii").split()
        if names[0] not in known:
            return (
                f"vLLM {VERSION} does not know the architecture {names[0][:100]!a}, so its template is used"
            )
    return reader.unchecked


def _mode(info: ModelInfo, given: str) -> str:
    """A template that the operator gives changes nothing here: a format in code passes over it."""
    if info.model_type == "gpt_oss":
        return "harmony"
    if given != "auto":
        return given
    if info.architectures and info.architectures[0] in _MODE_BY_ARCHITECTURE:
        return _MODE_BY_ARCHITECTURE[info.architectures[0]]
    if info.mistral and info.mistral.weights:
        return "mistral"
    model_type = "" if info.architectures else info.model_type or ""
    return next((mode.removesuffix("_vl") for mode in _MODES_OF_TYPES if model_type.startswith(mode)), "hf")
