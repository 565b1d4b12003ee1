"""Which format a model's chats have, decided as vLLM decides it."""

import importlib

from tokmap.chat.options import TOKENIZER_MODES, ChatOptions
from tokmap.chat.renderer import Budget, Chat, ChatModel, Prompt, Renderer
from tokmap.errors import InputError, UnsupportedError
from tokmap.spec import ModelInfo

# By mode, the module under `renderers` and its class.
_RENDERERS = {
    "hf": ("jinja.renderer", "JinjaRenderer"),
    "glm5_next": ("jinja.renderer", "JinjaRenderer"),
    "llama.cpp": ("llama_cpp.renderer", "LlamaCppRenderer"),
    "harmony": ("harmony.renderer", "HarmonyRenderer"),
    "mistral": ("mistral.renderer", "MistralRenderer"),
    "deepseek_v32": ("deepseek.v32", "V32Renderer"),
    "deepseek_v4": ("deepseek.v4", "V4Renderer"),
    "deepseek_v41": ("deepseek.v41", "V41Renderer"),
}
_MODE_BY_ARCHITECTURE = {
    "Alpamayo2Super": "alpamayo2_super",
    "DeepseekV32ForCausalLM": "deepseek_v32",
    "DeepseekV4ForCausalLM": "deepseek_v4",
    "DeepseekV4ForConditionalGeneration": "deepseek_v4",
    "DeepseekV41ForCausalLM": "deepseek_v41",
    "HYV4VLForConditionalGeneration": "hy_v4",
    "InklingForCausalLM": "inkling",
    "InklingForConditionalGeneration": "inkling",
    "Inkling2ForConditionalGeneration": "inkling",
    "Inkling2LoopForConditionalGeneration": "inkling",
    "KimiK3ForConditionalGeneration": "kimi_k3",
    "KimiK31ForConditionalGeneration": "kimi_k3",
    "MoonshotKimiaForCausalLM": "kimi_audio",
}
# Where there are no architectures to go by: how the model's type begins.
_MODES_OF_TYPES = ("deepseek_v32", "deepseek_v41", "deepseek_v4", "hy_v4_vl", "inkling", "kimi_k3")


class Refusal(Renderer):
    """Stands in for a format that tokmap cannot reproduce, so that the model's other routes still work."""

    name = "refused"

    def __init__(self, model: ChatModel, options: ChatOptions, reason: str) -> None:
        super().__init__(model, options)
        self.refusal = reason

    def render(self, chat: Chat, untrusted: bool = False, budget: Budget | None = None) -> Prompt:
        raise UnsupportedError(self.refusal)


def choose(model: ChatModel, options: ChatOptions) -> Renderer:
    """`model` is the engine's pipeline of a compiled model."""
    if options.tokenizer_mode not in TOKENIZER_MODES:
        raise InputError(f"tokenizer_mode must be one of {', '.join(TOKENIZER_MODES)}", "tokenizer_mode")
    mode = _mode(model.info, options)
    if mode not in _RENDERERS:
        advice = "If the engine has --tokenizer-mode hf, give tokmap that too"
        return Refusal(
            model, options, f"vLLM renders chats in its {mode} format, which tokmap lacks. {advice}"
        )
    module, name = _RENDERERS[mode]
    renderer: type[Renderer] = getattr(importlib.import_module(f"tokmap.chat.renderers.{module}"), name)
    try:
        return renderer(model, options)
    except UnsupportedError as error:
        return Refusal(model, options, str(error))


def describe(renderer: Renderer) -> str:
    """The renderer's name, or "refused: " and the reason."""
    return f"refused: {renderer.refusal}" if renderer.refusal else renderer.name


def format_passed_over(info: ModelInfo, options: ChatOptions) -> str | None:
    """The format that vLLM would choose under these options, if a given template takes its place here."""
    own = _mode(info, ChatOptions(tokenizer_mode=options.tokenizer_mode))
    return None if own == _mode(info, options) else own


def _mode(info: ModelInfo, options: ChatOptions) -> str:
    if info.source_format == "gguf" and options.tokenizer_mode == "auto":
        return "llama.cpp"
    if info.model_type == "gpt_oss":
        return "harmony"
    if options.mode != "auto":
        return options.mode
    if info.architectures and info.architectures[0] in _MODE_BY_ARCHITECTURE:
        return _MODE_BY_ARCHITECTURE[info.architectures[0]]
    if info.mistral and info.mistral.weights:
        return "mistral"
    # A file of the first release says only that a Mistral file was there, so its chats stay refused.
    if not info.engine and (info.source_format == "tekken" or info.tokenizer_config.get("mistral_format")):
        return "mistral"
    model_type = "" if info.architectures else info.model_type or ""
    return next((mode.removesuffix("_vl") for mode in _MODES_OF_TYPES if model_type.startswith(mode)), "hf")
