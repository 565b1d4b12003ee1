"""The full result of encoding: ids, and whatever else is asked for."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tokmap.errors import InputError
from tokmap.runtime.model import CompiledModel
from tokmap.runtime.postprocess import Part, joined
from tokmap.spec import Ids

if TYPE_CHECKING:
    from tokmap.chat.renderer import Prompt


class Passage(NamedTuple):
    """One encoded text, and the ids that truncation keeps: its first or its last."""

    text: "str | Prompt"
    parse_special_tokens: bool
    ids: Ids
    keeps_last: bool


class Encoding:
    """Each field has one entry per token and is computed when it is first read."""

    def __init__(
        self, model: CompiledModel, passages: list[Passage], parts: list[Part], padding: int = 0
    ) -> None:
        self._model, self._passages, self._parts, self._padding = model, passages, parts, padding
        texts = [passage.ids for passage in passages]
        self._lengths = [*(1 if part.text is None else len(texts[part.text]) for part in parts), padding]
        self.ids: Ids = joined(parts, texts)
        if padding:
            self.ids = np.append(self.ids, np.full(padding, self._pad_id(), np.uint32))

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Encoding of {len(self)} tokens>"

    def padded(self, length: int) -> "Encoding":
        """The same with pad tokens after it, up to `length`."""
        self._pad_id()
        return Encoding(self._model, self._passages, self._parts, self._padding + max(length - len(self), 0))

    @cached_property
    def type_ids(self) -> Ids:
        return self._repeated([part.type_id for part in self._parts], 0)

    @cached_property
    def attention_mask(self) -> Ids:
        return self._repeated([1] * len(self._parts), 0)

    @cached_property
    def special_tokens_mask(self) -> Ids:
        """1 for what the template and padding added; a special token typed in the text is 0."""
        return self._repeated([part.special for part in self._parts], 1)

    @cached_property
    def tokens(self) -> list[str]:
        tokens = []
        for part in self._parts:
            tokens += [part.token] if part.text is None else self._text_tokens[part.text]
        return tokens + [self._model.info.roles.get("pad", "")] * self._padding

    @cached_property
    def offsets(self) -> Ids:
        """A row of start and end for each token, in code points of its own text; zeros for added ones."""
        rows = [
            np.zeros((1, 2), np.uint32) if part.text is None else self._offsets(part, part.text)
            for part in self._parts
        ]
        return np.concatenate([*rows, np.zeros((self._padding, 2), np.uint32)])

    def _pad_id(self) -> int:
        if "pad" not in self._model.role_to_id:
            raise InputError("this tokenizer has no pad token", "pad")
        return self._model.role_to_id["pad"]

    def _repeated(self, values: list[int], for_padding: int) -> Ids:
        return np.repeat(np.array([*values, for_padding], np.uint32), self._lengths)

    @cached_property
    def _located(self) -> list[tuple[Ids, dict[int, str]]]:
        engine = self._model.kernels
        located = [
            engine.locate(each.text, each.parse_special_tokens, len(each.ids), each.keeps_last)
            for each in self._passages
        ]
        if [len(offsets) for offsets, _ in located] != [2 * len(each.ids) for each in self._passages]:
            raise self._model.file.damaged("its tables contradict one another")
        return located

    @cached_property
    def _text_tokens(self) -> list[list[str]]:
        results = []
        for passage, (_, spellings) in zip(self._passages, self._located, strict=True):
            tokens = self._model.kernels.ids_to_tokens(passage.ids)
            for index, spelling in spellings.items():
                tokens[index] = spelling
            results.append(tokens)
        return results

    def _offsets(self, part: Part, text: int) -> Ids:
        flat, spellings = self._located[text]
        offsets = flat.reshape(-1, 2).copy() if part.trims else flat.reshape(-1, 2)
        for trim in part.trims:
            self._model.kernels.trim_offsets(self._passages[text].ids, offsets, spellings, *trim)
        return offsets
