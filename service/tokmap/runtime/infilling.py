"""CodeLlama's class in transformers turns a text with <FILL_ME> in it into a prompt to fill in the middle."""

from collections.abc import Mapping
from typing import Any

from tokmap import _kernels
from tokmap.chat.renderer import Prompt, Text
from tokmap.errors import InputError, UnsupportedError


class Infilling:
    """A `Kernels.rewrite`: BEFORE<FILL_ME>AFTER becomes <PRE> BEFORE <SUF> AFTER <MID>."""

    def __init__(self, kernels: _kernels.Kernels, marker: str, role_to_id: Mapping[str, int]) -> None:
        self._count, self._marker, self._ids = kernels.count, marker, role_to_id

    def __call__(self, text: Any, limit: int | None) -> Any:
        """`text` is whatever the kernels take, and `limit` the most ids that will be kept."""
        whole = _as_string(text)
        if whole is None or self._marker not in whole:
            return text
        before, _, after = whole.partition(self._marker)
        if self._marker in after:
            raise InputError(f"a text may hold {self._marker} only once", "text")
        if not after:
            return before
        if not {"prefix", "suffix", "middle"} <= self._ids.keys():
            raise InputError(f"the text holds {self._marker}, but the model cannot fill in a middle", "text")
        ids = self._ids
        prompt: Prompt = [
            ids["prefix"],
            Text(f" {before}", True),
            ids["suffix"],
            Text(after, True),
            ids["middle"],
        ]
        if limit is not None and self._count(prompt, True, limit) >= limit:
            raise UnsupportedError(
                f"a text with {self._marker} is too long, and cannot be cut as the engine would"
            )
        return prompt


def _as_string(text: Any) -> str | None:
    """None for a prompt with control ids or typed text, and for bytes that the kernels will refuse."""
    if isinstance(text, str):
        return text
    if isinstance(text, list):
        return "".join(text) if all(isinstance(span, str) for span in text) else None
    try:
        return str(text, "utf-8")
    except (TypeError, ValueError):
        return None
