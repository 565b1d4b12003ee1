"""Which template a model's chats go through, and the models whose chats go through none."""

from tokmap.errors import InputError, UnsupportedError
from tokmap.spec import ModelInfo

# By config.json's model_type. vLLM builds these models' prompts in code, whatever template they ship.
_RENDERED_BY_CODE = {
    "deepseek_v32": "DeepSeek V3.2",
    "deepseek_v4": "DeepSeek V4",
    "deepseek_v41": "DeepSeek V4.1",
    "hy_v4_vl": "HY V4 VL",
    "inkling_mm_model": "Inkling",
    "inkling_model": "Inkling",
    "inkling2": "Inkling",
    "inkling2_loop": "Inkling",
    "inkling2_model": "Inkling",
    "kimi_k3": "Kimi K3",
    "kimi_k31": "Kimi K3",
}
# For these, vLLM puts a template of its own in place of the model's.
_TEMPLATE_REPLACED = {"shieldgemma2", "siglip"}


def check_renderable(info: ModelInfo, *, template_given: bool) -> None:
    """Refuses a model whose template would not give the engine's prompt.

    Whoever gives a template says that their engine uses it, which vLLM can be set to do except for gpt-oss.
    """
    if info.model_type == "gpt_oss":
        raise UnsupportedError(
            "chats are not supported for gpt-oss: vLLM renders them with Harmony, not Jinja"
        )
    if template_given:
        return
    family = _RENDERED_BY_CODE.get(info.model_type or "")
    if info.source_format == "tekken" or info.tokenizer_config.get("mistral_format"):
        family = "models in Mistral's own format"
    if family:
        raise UnsupportedError(
            f"chats are not supported for {family}: vLLM renders them with model-specific code, not Jinja. "
            "If the engine runs with --tokenizer-mode hf, give tokmap its template with --chat-template"
        )
    if info.model_type in _TEMPLATE_REPLACED:
        raise UnsupportedError(
            f"vLLM renders {info.model_type} chats with a template of its own; give it with --chat-template"
        )


def template_source(info: ModelInfo, given: str | None, *, has_tools: bool) -> str:
    """`given` is Jinja source, or the name of one of the model's templates."""
    stored = info.chat_templates
    if given is not None:
        # A mistyped name or path would be a valid template, and the whole of every prompt.
        if given not in stored and "{" not in given:
            raise InputError(
                f"the chat template {given[:200]!r} is neither Jinja nor one of the model's templates",
                "chat_template",
            )
        return stored.get(given, given)
    if has_tools and "tool_use" in stored:
        return stored["tool_use"]
    if "default" in stored:
        return stored["default"]
    if stored:
        names = ", ".join(sorted(stored))
        raise InputError(f"the model has no default chat template; choose one of {names}", "chat_template")
    raise InputError("the model has no chat template; give one with --chat-template", "chat_template")
