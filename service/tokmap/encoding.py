"""The full result of encoding: ids, and whatever else is asked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .postprocess import Part, trim_spaces

if TYPE_CHECKING:
    from .tokenizer import Tokenizer

Ids = NDArray[np.uint32]


@dataclass(frozen=True)
class Passage:
    """One encoded text, and the part of it that truncation keeps."""

    text: str
    parse_special_tokens: bool
    ids: Ids
    kept: slice


class Encoding:
    """Each field has one entry per token and is computed when it is first read."""

    def __init__(
        self, tokenizer: "Tokenizer", passages: list[Passage], parts: list[Part], padding: int = 0
    ) -> None:
        self._tokenizer, self._passages, self._parts, self._padding = tokenizer, passages, parts, padding
        pieces = [
            np.array([part.id], np.uint32)
            if part.text is None
            else passages[part.text].ids[passages[part.text].kept]
            for part in parts
        ]
        self._lengths = [*map(len, pieces), padding]
        self.ids: Ids = np.concatenate(
            [*pieces, np.full(padding, self._pad_id() if padding else 0, np.uint32)]
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Encoding of {len(self)} tokens>"

    def padded(self, length: int) -> "Encoding":
        """The same with pad tokens after it, up to `length`."""
        self._pad_id()
        return Encoding(
            self._tokenizer, self._passages, self._parts, self._padding + max(length - len(self), 0)
        )

    @cached_property
    def type_ids(self) -> Ids:
        return self._spread([part.type_id for part in self._parts], 0)

    @cached_property
    def attention_mask(self) -> Ids:
        return self._spread([1] * len(self._parts), 0)

    @cached_property
    def special_tokens_mask(self) -> Ids:
        """1 for what the template and padding added; a special token typed in the text is 0."""
        return self._spread([part.special for part in self._parts], 1)

    @cached_property
    def tokens(self) -> list[str]:
        tokens = []
        for part in self._parts:
            tokens += [part.token] if part.text is None else self._text_tokens[part.text]
        return tokens + [self._tokenizer.role_to_token.get("pad", "")] * self._padding

    @cached_property
    def offsets(self) -> Ids:
        """A row of start and end for each token, in code points of its own text; zeros for added ones."""
        rows = [
            np.zeros((1, 2), np.uint32) if part.text is None else self._offsets(part, part.text)
            for part in self._parts
        ]
        return np.concatenate([*rows, np.zeros((self._padding, 2), np.uint32)])

    def _pad_id(self) -> int:
        if "pad" not in self._tokenizer.role_to_id:
            raise InputError("this tokenizer has no pad token", "pad")
        return self._tokenizer.role_to_id["pad"]

    def _spread(self, values: list[int], for_padding: int) -> Ids:
        return np.repeat(np.array([*values, for_padding], np.uint32), self._lengths)

    @cached_property
    def _located(self) -> list[tuple[Ids, dict[int, str]]]:
        engine = self._tokenizer._engine
        located = [engine.locate(each.text, each.parse_special_tokens) for each in self._passages]
        if [len(offsets) for offsets, _ in located] != [2 * len(each.ids) for each in self._passages]:
            raise self._tokenizer._file.damaged("its tables contradict one another")
        return located

    @cached_property
    def _text_tokens(self) -> list[list[str]]:
        results = []
        for passage, (_, spellings) in zip(self._passages, self._located, strict=True):
            tokens = self._tokenizer._engine.ids_to_tokens(passage.ids)
            for index, spelling in spellings.items():
                tokens[index] = spelling
            results.append(tokens[passage.kept])
        return results

    def _offsets(self, part: Part, text: int) -> Ids:
        offsets = self._located[text][0].reshape(-1, 2)[self._passages[text].kept]
        for spares_prefix, comes_first in part.trims:
            trimmed = [
                trim_spaces(token, start, end, spares_prefix and (start == 0 or (comes_first and at == 0)))
                for at, (token, (start, end)) in enumerate(
                    zip(self._text_tokens[text], offsets.tolist(), strict=True)
                )
            ]
            offsets = np.array(trimmed, np.uint32).reshape(-1, 2)
        return offsets
