"""One text of an encoding, before the template's tokens go around it."""

from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from tokmap.lazy import cached_property
from tokmap.runtime.model import CompiledModel
from tokmap.runtime.postprocess import Trims
from tokmap.spec import Ids

if TYPE_CHECKING:
    from tokmap.chat.renderer import Prompt

# A text, a chat's prompt, or the words that a text is already split into.
Input: TypeAlias = "str | Prompt | tuple[str, ...]"


def foresees_offsets(model: CompiledModel) -> bool:
    """Whether any offsets were read since this was last asked, in which case the next will likely be too.

    Finding them along with the ids spares a second pass. A wrong guess only costs one call some time.
    """
    were_read, model.kernels.were_offsets_read = model.kernels.were_offsets_read, False
    return were_read


class Passage:
    """One encoded text, and the ids that truncation keeps: its first or its last."""

    def __init__(
        self, model: CompiledModel, text: Input, parse: bool, ids: Ids, keeps_last: bool = False
    ) -> None:
        self.model, self.text, self.parse, self.ids, self.keeps_last = model, text, parse, ids, keeps_last

    @classmethod
    def encode(
        cls,
        model: CompiledModel,
        text: Input,
        parse: bool,
        limit: int | None,
        keeps_last: bool,
        locates: bool,
    ) -> "Passage":
        """With `locates` the offsets are found in the same pass, unless the ids alone will tell them."""
        if not locates or model.kernels.places_ids:
            return cls(
                model, text, parse, model.kernels.encode(text, False, parse, limit, keeps_last), keeps_last
            )
        ids, offsets, spellings = model.kernels.encode_and_locate(text, parse, limit, keeps_last)
        passage = cls(model, text, parse, ids, keeps_last)
        passage.located = offsets.reshape(-1, 2), spellings
        return passage

    def shortened(self, size: int) -> "Passage":
        if size == len(self.ids):
            return self
        start = len(self.ids) - size if self.keeps_last else 0
        if "located" in vars(self):
            return Window(self, start, size)
        return Passage(self.model, self.text, self.parse, self.ids[start : start + size], self.keeps_last)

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
    def word_ids(self) -> Ids:
        return self.model.kernels.word_ids(self.text, self.parse, len(self.ids), self.keeps_last)

    @cached_property
    def whole(self) -> "Passage":
        return Passage(
            self.model, self.text, self.parse, self.model.kernels.encode(self.text, False, self.parse)
        )

    def tokens(self) -> list[str]:
        tokens, may_differ = self.model.kernels.ids_to_tokens(self.ids)
        for index, spelling in self.located[1].items() if may_differ else ():
            tokens[index] = spelling
        return tokens

    def offsets(self, trims: Trims) -> Ids:
        self.model.kernels.were_offsets_read = True
        offsets, spellings = self.located
        offsets = offsets.copy() if trims else offsets
        for trim in trims:
            self.model.kernels.trim_offsets(self.ids, offsets, spellings, *trim)
        return offsets


class Window(Passage):
    """Some neighbouring tokens of a passage. `start` and `size` may reach past either of its ends."""

    def __init__(self, whole: Passage, start: int, size: int) -> None:
        self._of, self._places = whole, slice(max(start, 0), start + size)
        super().__init__(whole.model, whole.text, whole.parse, whole.ids[self._places])

    @cached_property
    def located(self) -> tuple[Ids, dict[int, str]]:
        (offsets, spellings), start = self._of.located, self._places.start
        indices = range(len(self.ids) if spellings else 0)
        return offsets[self._places], {at: spellings[start + at] for at in indices if start + at in spellings}

    @cached_property
    def word_ids(self) -> Ids:
        return self._of.word_ids[self._places]


class PickledPassage(NamedTuple):
    """All that a passage can tell, with no need of its tokenizer."""

    ids: Ids
    word_ids: Ids
    spelled: list[str]
    trimmed_offsets: Ids

    def tokens(self) -> list[str]:
        return self.spelled

    def offsets(self, trims: Trims) -> Ids:
        return self.trimmed_offsets
