"""The ids, offsets and text of a renderer's prompt."""

from tokmap.chat.renderer import Prompt
from tokmap.runtime.model import CompiledModel
from tokmap.spec import Ids


def ids(model: CompiledModel, prompt: Prompt, add_special_tokens: bool = False) -> Ids:
    return model.encode(prompt, add_special_tokens)


def size(prompt: Prompt) -> int:
    """At least its bytes in UTF-8."""
    texts = (
        span if isinstance(span, str) else " " if isinstance(span, int) else span.text for span in prompt
    )
    return sum(len(text) * (1 if text.isascii() else 4) for text in texts)


def text(model: CompiledModel, prompt: Prompt) -> str:
    """With each control id spelled as its token."""
    return "".join(
        span
        if isinstance(span, str)
        else model.id_to_token(span) or ""
        if isinstance(span, int)
        else span.text
        for span in prompt
    )
