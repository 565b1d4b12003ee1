"""The size and text of a renderer's prompt."""

from tokmap import _kernels
from tokmap.chat.renderer import Prompt
from tokmap.runtime.model import CompiledModel

# At least a prompt's bytes in UTF-8.
size = _kernels.spans_size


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
