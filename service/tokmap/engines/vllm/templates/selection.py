"""Which template a model's chats go through."""

from tokmap.engines.options import ChatOptions
from tokmap.errors import InputError, UnsupportedError
from tokmap.spec import ModelInfo

_CONTENTS = "{% for turn in messages %}{{ turn.content }}{% endfor %}"
_CHATML = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}"
    "{% if add_generation_prompt or not loop.last %}<|im_end|>\n{% endif %}{% endfor %}"
    "{% if add_generation_prompt and messages[-1].role != 'assistant' %}<|im_start|>assistant\n{% endif %}"
)
_QUESTIONS = (
    "{% for turn in messages if turn.role in ('user', 'assistant') %}"
    "{{ ('Question: ' if turn.role == 'user' else 'Answer: ') + turn.content + ' ' }}{% endfor %}"
    "{% if add_generation_prompt %}Answer:{% endif %}"
)
# Up to the body of a loop over the turns after the system message.
_ALTERNATING = (
    "{% set first = 1 if messages[0].role == 'system' else 0 %}"
    "{{ bos_token + (messages[0].content if first else '') }}{% for turn in messages[first:] %}"
    "{% if (turn.role == 'user') != (loop.index is odd) %}"
    "{{ raise_exception('the user must have every other turn, starting with the first') }}{% endif %}"
)
_OCR = _ALTERNATING + "{{ turn.content }}{% endfor %}"
_DEEPSEEK_VL = _ALTERNATING + (
    "{% if turn.role == 'user' %}<|User|>: {{ turn.content + '\\n\\n' }}"
    "{% elif turn.role == 'assistant' %}<|Assistant|>: {{ turn.content + eos_token + '\\n\\n' }}{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|Assistant|>: ' }}{% endif %}"
)
# By model_type, the prompts that vLLM gives a model that has no template.
_FALLBACKS: dict[str | None, str] = {
    "blip-2": _QUESTIONS,
    "clip": "{{ bos_token }}" + _CONTENTS + "{{ eos_token }}",
    "deepseek_vl_v2": _DEEPSEEK_VL,
    **dict.fromkeys(["colpali", "paligemma"], _CONTENTS),
    **dict.fromkeys(["deepseek_ocr", "deepseek_ocr2", "unlimited-ocr", "unlimited_ocr"], _OCR),
    **dict.fromkeys(["minicpm_ocr", "minicpmv", "minicpmv4_6", "minicpmv4_7"], _CHATML),
    **dict.fromkeys(["siglip", "siglip2"], _CONTENTS + "{{ eos_token }}"),
}


def configured(info: ModelInfo, options: ChatOptions, *, has_tools: bool) -> str:
    """The template for a chat that brings none."""
    if options.chat_template is not None:
        return named_or_given(info, options.chat_template)
    return _models_own(info, options.engine_model or "", has_tools)


def named_or_given(info: ModelInfo, given: str) -> str:
    """`given` is Jinja source, or the name of one of the model's templates."""
    # A mistyped name or path would be a valid template, and the whole of every prompt.
    if given not in info.chat_templates and "{" not in given:
        raise InputError(
            f"the chat template {given[:200]!r} is neither Jinja nor one of the model's templates",
            "chat_template",
        )
    return info.chat_templates.get(given, given)


def _models_own(info: ModelInfo, engine_model: str, has_tools: bool) -> str:
    stored = info.chat_templates
    # For these, vLLM puts a template of its own in place of the model's.
    if info.model_type == "shieldgemma2":
        raise UnsupportedError("vLLM has its own template for shieldgemma2; give it with --chat-template")
    if info.model_type in ("siglip", "siglip2"):
        return _FALLBACKS["siglip"]
    if not has_tools and info.processor_template is not None:
        return info.processor_template
    if has_tools and "tool_use" in stored:
        return stored["tool_use"]
    if "default" in stored:
        return stored["default"]
    fallback = _FALLBACKS.get(info.model_type)
    # MiniCPM-V 4.5, which vLLM knows by its name, has a fallback of its own.
    if fallback and not (fallback is _CHATML and "4.5" in engine_model.replace("_", ".")):
        return fallback
    if stored:
        names = ", ".join(sorted(stored))
        raise InputError(f"the model has no default chat template; choose one of {names}", "chat_template")
    raise InputError("the model has no chat template; give one with --chat-template", "chat_template")
