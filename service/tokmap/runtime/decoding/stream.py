"""Decoding a few ids at a time.

The new text is what the new ids add to the bytes of the last few ids. Those ids, and how many of their
bytes wait for the rest of a character, are the whole state, so every step costs the same.
"""

import binascii
import codecs
import operator
from collections.abc import Iterable
from typing import SupportsIndex

import numpy as np

from tokmap.errors import InputError, UnsupportedError
from tokmap.format import spec_sections
from tokmap.runtime.model import CompiledModel

_STATE_VERSION = 1
_LONGEST_STATE = 4096


class DecodeStream:
    """Made by `Tokenizer.decode_stream`. For valid text, its pieces join to the whole decode."""

    def __init__(
        self, model: CompiledModel, skip_special_tokens: bool, state: str | None, prompt: Iterable[int] | None
    ) -> None:
        with spec_sections.trusting(model.file, "tables"):
            self._context_size = operator.index(model.plan["decoder"]["stream_context"])
        if self._context_size <= 0:
            raise UnsupportedError(
                "this tokenizer cannot stream: with its decoder, later ids may change earlier text"
            )
        self._kernels, self._skip = model.kernels, skip_special_tokens
        self._context = np.empty(0, np.uint32)
        self._waiting = 0
        if state and prompt is not None:
            raise InputError("give prompt to start a stream, or state to go on with one, not both", "prompt")
        if state:
            self._restore(state)
        elif prompt is not None:
            self._start_after(prompt)

    @property
    def state(self) -> str:
        """An opaque string from which another stream, in any process, can go on."""
        packed = bytes([_STATE_VERSION, self._waiting]) + self._context.tobytes()
        return binascii.b2a_base64(packed, newline=False).decode()

    def step(self, ids: SupportsIndex | Iterable[int]) -> str:
        """The whole characters that one id, or several, add."""
        new = self._kernels.without_skipped(ids if isinstance(ids, Iterable) else [ids], self._skip)
        both = np.concatenate([self._context, new])
        start = max(len(self._kernels.decode(self._context, False, True)) - self._waiting, 0)
        added = self._kernels.decode(both, False, True)[start:]
        text, used = codecs.utf_8_decode(added, "replace", False)
        self._context, self._waiting = both[-self._context_size :].copy(), len(added) - used
        return text

    def finish(self) -> str:
        """U+FFFD if the ids ended inside a character, else nothing."""
        waiting, self._waiting = self._waiting, 0
        if not waiting:
            return ""
        # The start of a surrogate waits too, and counts as two broken sequences.
        return self._kernels.decode(self._context, False, True)[-waiting:].decode(errors="replace")

    def _start_after(self, prompt: Iterable[int]) -> None:
        """Has a new stream give what later ids add to the prompt's text, such as the space before a word."""
        try:
            ids = self._kernels.without_skipped(prompt, self._skip)
        except InputError as error:
            raise InputError(f"prompt: {error}", "prompt") from None
        self.step(ids[-self._context_size :])

    def _restore(self, state: str) -> None:
        try:
            packed = binascii.a2b_base64(state[: _LONGEST_STATE + 1], strict_mode=True)
            version, self._waiting = packed[:2]
            self._context = self._kernels.without_skipped(np.frombuffer(packed[2:], np.uint32), False)
            if version != _STATE_VERSION or self._waiting > 3 or len(self._context) > self._context_size:
                raise ValueError
        except (ValueError, TypeError):
            raise InputError("state is not one that a stream of this tokenizer gave", "state") from None
