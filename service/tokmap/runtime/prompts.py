"""The ids, offsets and text of a renderer's prompt."""

import itertools
from typing import Any

import numpy as np

from tokmap.chat.renderer import Prompt, Text, Typed
from tokmap.runtime.model import CompiledModel
from tokmap.spec import Ids


def ids(model: CompiledModel, prompt: Prompt, add_special_tokens: bool = False) -> Ids:
    pieces = [np.empty(0, np.uint32)]
    spans: Any
    for is_text, spans in itertools.groupby(prompt, lambda span: isinstance(span, str | Typed)):
        if is_text:
            parts = [span.text if isinstance(span, Typed) else span for span in spans]
            pieces.append(model.encode_joined(parts, add_special_tokens))
            continue
        for span in spans:
            is_id = not isinstance(span, Text)
            pieces.append(np.array([span], np.uint32) if is_id else model.encode(span[0], False, span[1]))
    return np.concatenate(pieces)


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
