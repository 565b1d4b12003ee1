"""Which template a model's chats go through."""

from tokmap.errors import InputError, UnsupportedError
from tokmap.spec import ModelInfo

# For these, vLLM puts a template of its own in place of the model's.
_TEMPLATE_REPLACED = {"shieldgemma2", "siglip"}


def check_renderable(info: ModelInfo, *, template_given: bool) -> None:
    if not template_given and info.model_type in _TEMPLATE_REPLACED:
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
    if not has_tools and info.processor_template:
        return info.processor_template
    if has_tools and "tool_use" in stored:
        return stored["tool_use"]
    if "default" in stored:
        return stored["default"]
    if stored:
        names = ", ".join(sorted(stored))
        raise InputError(f"the model has no default chat template; choose one of {names}", "chat_template")
    raise InputError("the model has no chat template; give one with --chat-template", "chat_template")
