"""Which format a model's chats have, decided as vLLM decides it."""

import importlib

from tokmap.chat.options import TOKENIZER_MODES, ChatOptions
from tokmap.chat.renderer import Budget, Chat, Prompt, Renderer, Vocabulary
from tokmap.errors import InputError, UnsupportedError
from tokmap.spec import ModelInfo

# By mode, the module under `renderers` and its class.
_RENDERERS = {
    "hf": ("jinja.renderer", "JinjaRenderer"),
    "glm5_next": ("jinja.renderer", "JinjaRenderer"),
    "harmony": ("harmony.renderer", "HarmonyRenderer"),
    "mistral": ("mistral.renderer", "MistralRenderer"),
}
_MODE_BY_MODEL_TYPE = {
    "deepseek_v32": "deepseek_v32",
    "deepseek_v4": "deepseek_v4",
    "deepseek_v41": "deepseek_v41",
    "hy_v4_vl": "hy_v4",
    "inkling_mm_model": "inkling",
    "inkling_model": "inkling",
    "inkling2": "inkling",
    "inkling2_loop": "inkling",
    "inkling2_model": "inkling",
    "kimi_k3": "kimi_k3",
    "kimi_k31": "kimi_k3",
}


class Refusal(Renderer):
    """Stands in for a format that tokmap cannot reproduce, so that the model's other routes still work."""

    name = "refused"

    def __init__(self, model: Vocabulary, options: ChatOptions, reason: str) -> None:
        super().__init__(model, options)
        self.reason = reason

    def render(self, chat: Chat, untrusted: bool = False, budget: Budget | None = None) -> Prompt:
        raise UnsupportedError(self.reason)


def choose(model: Vocabulary, options: ChatOptions) -> Renderer:
    """`model` is the engine's side of a compiled model."""
    if options.tokenizer_mode not in TOKENIZER_MODES:
        raise InputError(f"tokenizer_mode must be one of {', '.join(TOKENIZER_MODES)}", "tokenizer_mode")
    mode = _mode(model.info, options)
    if mode not in _RENDERERS:
        advice = "" if mode == "harmony" else ". If the engine has --tokenizer-mode hf, give tokmap that too"
        return Refusal(model, options, f"vLLM renders chats in its {mode} format, which tokmap lacks{advice}")
    module, name = _RENDERERS[mode]
    renderer: type[Renderer] = getattr(importlib.import_module(f"tokmap.chat.renderers.{module}"), name)
    try:
        return renderer(model, options)
    except UnsupportedError as error:
        return Refusal(model, options, str(error))


def describe(renderer: Renderer) -> str:
    """The renderer's name, or "refused: " and the reason."""
    return f"refused: {renderer.reason}" if isinstance(renderer, Refusal) else renderer.name


def _mode(info: ModelInfo, options: ChatOptions) -> str:
    if info.model_type == "gpt_oss":
        return "harmony"
    if options.tokenizer_mode != "auto":
        return options.tokenizer_mode
    if info.mistral is not None and info.mistral.weights:
        return "mistral"
    if options.template is not None:
        return "hf"
    # A released file says only that a Mistral file was there, so its chats stay refused.
    if info.engine is None and (info.source_format == "tekken" or "mistral_format" in info.tokenizer_config):
        return "mistral"
    return _MODE_BY_MODEL_TYPE.get(info.model_type or "", "hf")
