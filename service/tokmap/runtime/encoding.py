"""The full result of encoding: ids, and whatever else is asked for."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tokmap._kernels import join_arrays
from tokmap.lazy import cached_property
from tokmap.runtime import lengths
from tokmap.runtime.arguments import integer
from tokmap.runtime.lengths import Padding, PadTokens, Side, Truncation
from tokmap.runtime.model import CompiledModel
from tokmap.runtime.passage import Passage, PickledPassage, Window
from tokmap.runtime.postprocess import Part, check_windows, joined
from tokmap.spec import Ids

_Window = TypeVar("_Window")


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
        first = self.passages[part.text]
        later = replace(part, text=number, type_id=part.overflow_type_id, sequence=part.overflow_sequence)
        size = len(first.ids) or len(first.whole.ids)
        return [
            (replace(part, text=number), first),
            *((later, Window(first.whole, start, size)) for start in self._starts(first)),
        ]


class Encoding:
    """Each field has one entry per token and is computed when it is first read."""

    def __init__(
        self,
        model: CompiledModel | PadTokens,
        passages: Sequence[Passage | PickledPassage],
        parts: list[Part],
        overflow: "Overflow | list[Encoding] | None" = None,
        paddings: tuple[tuple[Padding, int], ...] = (),
    ) -> None:
        self._model, self._passages, self._parts = model, passages, parts
        self._overflow, self._paddings = overflow, paddings
        self.ids: Ids = joined(parts, [passage.ids for passage in passages])

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Encoding of {len(self)} tokens>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Every field is computed now, so that the copy needs neither the text nor the tokenizer's file."""
        parts, passages = self._parts.copy(), list[PickledPassage]()
        for at, part in enumerate(parts):
            if part.text is not None:
                each, parts[at] = self._passages[part.text], replace(part, text=len(passages))
                passages.append(
                    PickledPassage(each.ids, each.word_ids, each.tokens(), each.offsets(part.trims))
                )
        pad_tokens = self._model if isinstance(self._model, PadTokens) else PadTokens.of(self._model)
        return Encoding, (pad_tokens, passages, parts, self.overflowing)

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
            tokens += [part.token] * part.copies if part.text is None else self._passages[part.text].tokens()
        return tokens

    @cached_property
    def offsets(self) -> Ids:
        """A row of start and end for each token, in code points of its own text; zeros for added ones."""
        rows = [
            (0, 2 * part.copies) if part.text is None else self._passages[part.text].offsets(part.trims)
            for part in self._parts
        ]
        return join_arrays(rows).reshape(-1, 2)

    @cached_property
    def word_ids(self) -> list[int | None]:
        """Which word of its own text each token is part of; None for what the template and padding added."""
        words: list[int | None] = []
        for part in self._parts:
            words += (
                [None] * part.copies if part.text is None else self._passages[part.text].word_ids.tolist()
            )
        return words

    @cached_property
    def sequence_ids(self) -> list[int | None]:
        """0 for a token of the text, 1 for one of its pair, and None for the others."""
        if all(part.sequence != 0 for part in self._parts):
            # With no record of where the text is, the reference takes every token for part of it.
            return [0] * len(self)
        sequences: list[int | None] = []
        for part, size in zip(self._parts, self._sizes(), strict=True):
            sequences += [part.sequence] * size
        return sequences

    @cached_property
    def overflowing(self) -> list["Encoding"]:
        """What truncation cut off, in windows that each repeat `stride` tokens of the one before."""
        return list(windows_after(self))

    def _sizes(self) -> list[int]:
        passages = self._passages
        return [part.copies if part.text is None else len(passages[part.text].ids) for part in self._parts]

    def _repeated(self, values: list[int]) -> Ids:
        return np.repeat(np.array(values, np.uint32), np.array(self._sizes(), np.intp))


class LocatedEncoding(Encoding):
    """One whole text, with ids and offsets straight from the kernels. Only other fields need its passage."""

    _overflow, _paddings = None, ()

    def __init__(self, model: CompiledModel, text: str, add_special_tokens: bool, parts: list[Part]) -> None:
        self.ids, self._offsets = model.kernels.encode_with_rows(text, add_special_tokens)
        self._model, self._parts = model, parts
        # A copy, since the caller may change the array.
        self._source = model, text, self.ids.tobytes()

    @property
    def offsets(self) -> Ids:
        self._source[0].kernels.were_offsets_read = True
        return self._offsets

    @cached_property
    def _passages(self) -> list[Passage]:  # type: ignore[override]
        model, text, ids = self._source
        start = next(at for at, part in enumerate(self._parts) if part.text is not None)
        size = len(self) + 1 - len(self._parts)
        return [Passage(model, text, True, np.frombuffer(ids, np.uint32)[start : start + size])]


def padded(encoding: Encoding, padding: Padding, width: int) -> Encoding:
    id, token = padding.token(encoding._model)
    pad = Part(0, None, id, token, special=True, pads=True, copies=max(width - len(encoding), 0))
    parts = [pad, *encoding._parts] if padding.is_left else [*encoding._parts, pad]
    paddings = (*encoding._paddings, (padding, width))
    return Encoding(encoding._model, encoding._passages, parts, encoding._overflow, paddings)


def kinds(encoding: Encoding) -> list[str]:
    assert isinstance(encoding._model, CompiledModel)
    known = encoding._model.unusual_kinds
    return [known.get(id, "plain") for id in encoding.ids.tolist()]


def first_text(encoding: Encoding) -> str:
    """Of a chat's prompt, without its control ids."""
    assert isinstance(encoding._passages[0], Passage)
    text = encoding._passages[0].text
    if isinstance(text, str):
        return text
    return "".join(span if isinstance(span, str) else span.text for span in text if not isinstance(span, int))


def overflow_size(encoding: Encoding) -> tuple[int, int]:
    """As Overflow.size, before padding."""
    return encoding._overflow.size() if isinstance(encoding._overflow, Overflow) else (0, 0)


def windows_after(encoding: Encoding) -> Iterator[Encoding]:
    overflow = encoding._overflow
    for window in overflow.encodings() if isinstance(overflow, Overflow) else overflow or ():
        for padding in encoding._paddings:
            window = padded(window, *padding)
        yield window
