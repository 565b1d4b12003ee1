"""The options that bring encodings to a length, checked: truncation with its windows, and padding."""

from typing import Literal, NamedTuple, get_args

from tokmap.errors import InputError
from tokmap.runtime.arguments import integer
from tokmap.runtime.model import CompiledModel
from tokmap.spec import MAX_IDS

Side = Literal["left", "right"]
Strategy = Literal["longest_first", "only_first", "only_second"]

_STRATEGIES = get_args(Strategy)
_MAX_PADDED_LENGTH = 1 << 24


class Truncation(NamedTuple):
    # The tokens of the text and its pair together, or None for all.
    room: int | None
    keeps_last: bool
    strategy: Strategy
    stride: int

    def kept(self, lengths: list[int]) -> list[int]:
        """How many tokens of each text stay."""
        room = self.room
        if room is None or sum(lengths) <= room:
            return lengths
        if room == 0:
            return [0] * len(lengths)
        kept = _longest_first(lengths, room) if self.strategy == "longest_first" else self._one(lengths, room)
        for length, size in zip(lengths, kept, strict=True):
            if 0 < size <= self.stride and size < length:
                raise InputError(
                    f"stride must be less than the {size} tokens that a cut text keeps", "stride"
                )
        return kept

    def window_starts(self, length: int, size: int) -> range:
        """The windows after the first, of `size` tokens each. The last may pass the text's edge."""
        if size == length:
            return range(0)
        if size == 0:
            # The reference then makes one window of the whole text.
            return range(1)
        step = size - self.stride
        if self.keeps_last:
            return range(length - size - step, -step, -step)
        return range(step, length - size + step, step)

    def _one(self, lengths: list[int], room: int) -> list[int]:
        cut = int(self.strategy == "only_second")
        if cut == len(lengths):
            raise InputError("the text is too long, and only_second cuts only a pair", "truncate_strategy")
        kept = lengths.copy()
        kept[cut] -= sum(lengths) - room
        if kept[cut] <= 0:
            message = f"the text that {self.strategy} leaves whole fills all the room, {room} tokens"
            raise InputError(message, "truncate_strategy")
        return kept


def truncation(
    model: CompiledModel,
    pair: bool,
    add_special_tokens: bool,
    truncate: int | bool | None = None,
    truncate_side: Side = "right",
    truncate_strategy: Strategy = "longest_first",
    stride: int = 0,
) -> Truncation:
    keeps_last = _is_left(truncate_side, "truncate_side")
    if truncate_strategy not in _STRATEGIES:
        raise InputError(f"truncate_strategy must be one of {', '.join(_STRATEGIES)}", "truncate_strategy")
    if (stride := integer(stride, "stride")) < 0:
        raise InputError("stride must not be negative", "stride")
    if truncate is None or truncate is False:
        if stride:
            raise InputError("stride needs truncate, which is the length of a window", "stride")
        return Truncation(None, keeps_last, truncate_strategy, 0)
    limit = model.info.max_length if truncate is True else integer(truncate, "truncate")
    if limit is None:
        raise InputError("this tokenizer states no maximum length; give truncate a number", "truncate")
    reserved = model.reserved_lengths[pair] if add_special_tokens else 0
    if limit < reserved:
        reason = ", the number of special tokens that are added" if reserved else ""
        raise InputError(f"truncate must be at least {reserved}{reason}", "truncate")
    return Truncation(limit - reserved, keeps_last, truncate_strategy, stride)


class PadTokens(NamedTuple):
    """What a pickled encoding keeps of its tokenizer, so that it can still be padded."""

    own: tuple[int, str] | None
    # The tokens that have a role.
    by_id: dict[int, str]

    @classmethod
    def of(cls, model: CompiledModel) -> "PadTokens":
        return cls(
            _own_pad_token(model), {id: model.id_to_token(id) or "" for id in model.role_to_id.values()}
        )

    def id_to_token(self, id: int) -> str | None:
        return self.by_id.get(id)


class Padding(NamedTuple):
    # None for the longest.
    length: int | None
    multiple: int
    is_left: bool
    # None for the tokenizer's own.
    id: int | None

    def width(self, longest: int) -> int:
        return -((longest if self.length is None else self.length) // -self.multiple) * self.multiple

    def token(self, model: CompiledModel | PadTokens) -> tuple[int, str]:
        if self.id is not None:
            return self.id, model.id_to_token(self.id) or ""
        own = model.own if isinstance(model, PadTokens) else _own_pad_token(model)
        if own is None:
            raise InputError("this tokenizer has no pad token; give a pad_id, such as that of its eos", "pad")
        return own


def padding(
    pad: int | bool | None,
    pad_side: Side = "right",
    pad_to_multiple_of: int | None = None,
    pad_id: int | None = None,
) -> Padding | None:
    """A multiple alone pads the longest up to it."""
    is_left = _is_left(pad_side, "pad_side")
    if pad is False or (pad is None and pad_to_multiple_of is None):
        return None
    return Padding(
        None if pad is True or pad is None else _within(pad, 0, _MAX_PADDED_LENGTH, "pad"),
        1
        if pad_to_multiple_of is None
        else _within(pad_to_multiple_of, 1, _MAX_PADDED_LENGTH, "pad_to_multiple_of"),
        is_left,
        None if pad_id is None else _within(pad_id, 0, MAX_IDS - 1, "pad_id"),
    )


def _own_pad_token(model: CompiledModel) -> tuple[int, str] | None:
    return (model.role_to_id["pad"], model.info.roles["pad"]) if "pad" in model.role_to_id else None


def _longest_first(lengths: list[int], room: int) -> list[int]:
    """When both must be cut, the longer keeps the odd token; if they are equal, the second."""
    if len(lengths) == 1:
        return [room]
    shorter = min(*lengths, room // 2)
    return [room - shorter, shorter] if lengths[0] > lengths[1] else [shorter, room - shorter]


def _is_left(side: Side, param: str) -> bool:
    if side not in ("left", "right"):
        raise InputError(f'{param} must be "left" or "right"', param)
    return side == "left"


def _within(value: int, low: int, high: int, param: str) -> int:
    if not low <= (value := integer(value, param)) <= high:
        raise InputError(f"{param} must be from {low} to {high}", param)
    return value
