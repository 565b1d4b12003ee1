"""The full result of encoding: ids, and whatever else is asked for."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from tokmap.runtime import lengths
from tokmap.runtime.arguments import integer
from tokmap.runtime.lengths import Padding, Side, Truncation
from tokmap.runtime.model import CompiledModel
from tokmap.runtime.postprocess import Part, check_windows, joined
from tokmap.spec import Ids

if TYPE_CHECKING:
    from tokmap.chat.renderer import Prompt

_Window = TypeVar("_Window")


class Passage:
    """One encoded text, and the ids that truncation keeps: its first or its last."""

    def __init__(
        self, model: CompiledModel, text: "str | Prompt", parse: bool, ids: Ids, keeps_last: bool = False
    ) -> None:
        self.model, self.text, self.parse, self.ids, self.keeps_last = model, text, parse, ids, keeps_last

    @cached_property
    def located(self) -> tuple[Ids, dict[int, str]]:
        """The offsets, and by index the tokens whose text is not their name."""
        if type(self.text) is str and (placed := self.model.kernels.place(self.text, self.ids)) is not None:
            return placed.reshape(-1, 2), {}
        offsets, spellings = self.model.kernels.locate(self.text, self.parse, len(self.ids), self.keeps_last)
        if len(offsets) != 2 * len(self.ids):
            raise self.model.file.damaged("its tables contradict one another")
        return offsets.reshape(-1, 2), spellings

    @cached_property
    def whole(self) -> "Passage":
        return Passage(
            self.model, self.text, self.parse, self.model.kernels.encode(self.text, False, self.parse)
        )


class _LaterWindow(Passage):
    def __init__(self, whole: Passage, start: int, size: int) -> None:
        self._of, self._places = whole, range(max(start, 0), min(start + size, len(whole.ids)))
        super().__init__(
            whole.model, whole.text, whole.parse, whole.ids[self._places.start : self._places.stop]
        )

    @cached_property
    def located(self) -> tuple[Ids, dict[int, str]]:
        (offsets, spellings), places = self._of.located, self._places
        own = {at - places.start: spellings[at] for at in places if at in spellings} if spellings else {}
        return offsets[places.start : places.stop], own


def window_order(windows: Sequence[Sequence[_Window]]) -> Iterator[tuple[_Window, ...]]:
    """Each window of a text with each of its pair, as the reference lists them. The first is no overflow."""
    firsts = [each[:1] for each in windows]
    yield from itertools.product(*firsts)
    for at, each in enumerate(windows):
        yield from itertools.product(*firsts[:at], each[1:], *windows[at + 1 :])


class Overflow(NamedTuple):
    """The windows that follow a truncated encoding."""

    model: CompiledModel
    passages: list[Passage]
    parts: list[Part]
    truncation: Truncation

    def size(self) -> tuple[int, int]:
        """How many there are, and the most tokens that one has."""
        texts = [self.passages[part.text] for part in self.parts if part.text is not None]
        count = math.prod(1 + len(self._starts(each)) for each in texts) - 1
        return count, len(self.parts) - len(texts) + sum(
            len(each.ids) or len(each.whole.ids) for each in texts
        )

    def encodings(self) -> Iterator["Encoding"]:
        check_windows(self.parts)
        places = [at for at, part in enumerate(self.parts) if part.text is not None]
        windows = [self._windows(self.parts[at], number) for number, at in enumerate(places)]
        for chosen in itertools.islice(window_order(windows), 1, None):
            parts = self.parts.copy()
            for at, (part, _) in zip(places, chosen, strict=True):
                parts[at] = part
            yield Encoding(self.model, [passage for _, passage in chosen], parts)

    def _starts(self, passage: Passage) -> range:
        return self.truncation.window_starts(len(passage.whole.ids), len(passage.ids))

    def _windows(self, part: Part, number: int) -> list[tuple[Part, Passage]]:
        assert part.text is not None
        first, later = self.passages[part.text], replace(part, text=number, type_id=part.overflow_type_id)
        size = len(first.ids) or len(first.whole.ids)
        return [
            (replace(part, text=number), first),
            *((later, _LaterWindow(first.whole, start, size)) for start in self._starts(first)),
        ]


class Encoding:
    """Each field has one entry per token and is computed when it is first read."""

    def __init__(
        self,
        model: CompiledModel,
        passages: list[Passage],
        parts: list[Part],
        overflow: Overflow | None = None,
        paddings: tuple[tuple[Padding, int], ...] = (),
    ) -> None:
        self._model, self._passages, self._parts = model, passages, parts
        self._overflow, self._paddings = overflow, paddings
        self.ids: Ids = joined(parts, [passage.ids for passage in passages])

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Encoding of {len(self)} tokens>"

    def padded(self, length: int, *, pad_side: Side = "right", pad_id: int | None = None) -> "Encoding":
        """The same with pad tokens beside it, up to `length`."""
        length = max(integer(length, "length"), 0)
        padding = lengths.padding(True, pad_side, None, pad_id)
        assert padding is not None
        return padded(self, padding, length)

    @cached_property
    def type_ids(self) -> Ids:
        return self._repeated([part.type_id for part in self._parts])

    @cached_property
    def attention_mask(self) -> Ids:
        return self._repeated([not part.pads for part in self._parts])

    @cached_property
    def special_tokens_mask(self) -> Ids:
        """1 for what the template and padding added; a special token typed in the text is 0."""
        return self._repeated([part.special for part in self._parts])

    @cached_property
    def tokens(self) -> list[str]:
        tokens = []
        for part in self._parts:
            tokens += [part.token] * part.copies if part.text is None else self._tokens(part.text)
        return tokens

    @cached_property
    def offsets(self) -> Ids:
        """A row of start and end for each token, in code points of its own text; zeros for added ones."""
        rows = [
            np.zeros((part.copies, 2), np.uint32) if part.text is None else self._offsets(part, part.text)
            for part in self._parts
        ]
        return np.concatenate(rows) if rows else np.zeros((0, 2), np.uint32)

    @cached_property
    def overflowing(self) -> list["Encoding"]:
        """What truncation cut off, in windows that each repeat `stride` tokens of the one before."""
        return list(windows_after(self))

    def _repeated(self, values: list[int]) -> Ids:
        passages = self._passages
        sizes = [part.copies if part.text is None else len(passages[part.text].ids) for part in self._parts]
        return np.repeat(np.array(values, np.uint32), np.array(sizes, np.intp))

    def _tokens(self, text: int) -> list[str]:
        passage = self._passages[text]
        tokens = self._model.kernels.ids_to_tokens(passage.ids)
        for index, spelling in passage.located[1].items():
            tokens[index] = spelling
        return tokens

    def _offsets(self, part: Part, text: int) -> Ids:
        offsets, spellings = self._passages[text].located
        offsets = offsets.copy() if part.trims else offsets
        for trim in part.trims:
            self._model.kernels.trim_offsets(self._passages[text].ids, offsets, spellings, *trim)
        return offsets


def padded(encoding: Encoding, padding: Padding, width: int) -> Encoding:
    id, token = padding.token(encoding._model)
    pad = Part(0, None, id, token, special=True, pads=True, copies=max(width - len(encoding), 0))
    parts = [pad, *encoding._parts] if padding.is_left else [*encoding._parts, pad]
    paddings = (*encoding._paddings, (padding, width))
    return Encoding(encoding._model, encoding._passages, parts, encoding._overflow, paddings)


def kinds(encoding: Encoding) -> list[str]:
    known = encoding._model.unusual_kinds
    return [known.get(id, "plain") for id in encoding.ids.tolist()]


def first_text(encoding: Encoding) -> str:
    """Of a chat's prompt, without its control ids."""
    text = encoding._passages[0].text
    if isinstance(text, str):
        return text
    return "".join(span if isinstance(span, str) else span.text for span in text if not isinstance(span, int))


def overflow_size(encoding: Encoding) -> tuple[int, int]:
    """As Overflow.size, before padding."""
    return encoding._overflow.size() if encoding._overflow else (0, 0)


def windows_after(encoding: Encoding) -> Iterator[Encoding]:
    for window in encoding._overflow.encodings() if encoding._overflow else ():
        for padding in encoding._paddings:
            window = padded(window, *padding)
        yield window
