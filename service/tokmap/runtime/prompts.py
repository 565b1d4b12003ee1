"""The ids, size and text of a renderer's prompt."""

from tokmap import _kernels
from tokmap.chat.renderer import Prompt
from tokmap.runtime.model import CompiledModel
from tokmap.spec import Ids

# At least a prompt's bytes in UTF-8.
size = _kernels.spans_size


def ids(model: CompiledModel, prompt: Prompt, add_special_tokens: bool = False) -> Ids:
    return model.encode(prompt, add_special_tokens)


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
