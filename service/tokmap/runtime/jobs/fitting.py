"""Which of a request's messages fit a context window.

The oldest turns go first, and then the oldest steps of the last turn. A turn starts at a user's message, and
a step at an assistant's; neither starts between a call and its result. Instructions always stay, as do the
user's message that starts the last turn, and its newest step.
"""

import bisect
import contextlib
import itertools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import msgspec

from tokmap.chat import pictures
from tokmap.chat.renderer import Message, OverLimit
from tokmap.engines.engine import Request
from tokmap.errors import InputError
from tokmap.runtime.jobs.outlines import Outline, outline

R = TypeVar("R", bound=Request)

_INSTRUCTIONS = ("system", "developer")
_RESULTS = ("tool", "function", "ipython")
# In characters of text: about what a message's markup weighs, and a picture.
_MESSAGE_WEIGHT, _PICTURE_WEIGHT = 16, 2048
# The first try has at most this many characters for each token of the limit, which nearly any text exceeds.
_CHARACTERS_PER_TOKEN = 16
# After this many guesses, every second try halves what is left.
_GUESSES = 4


class Fitted(NamedTuple):
    kept: list[int]
    tokens: int


class Cuts:
    """The ways to shorten a request, numbered from 0, which keeps everything."""

    def __init__(self, outline: Outline) -> None:
        turns, steps = _starts(outline)
        self._size = len(outline.items)
        instructions = {
            at
            for at, each in zip(outline.origins, outline.messages, strict=True)
            if each.get("role") in _INSTRUCTIONS
        }
        self._instructions = sorted(instructions - {-1})
        steps = steps[bisect.bisect_left(steps, turns[-1]) :]
        self._starts, self._last_turn = turns + steps[1:], len(turns) - 1
        # The items of the last turn that come before its first step.
        self._question = range(turns[-1], steps[0]) if steps else range(0)
        weights = [0] * self._size
        for at, message in zip(outline.origins, outline.messages, strict=True):
            if at not in instructions:
                weights[at] += _weight(message)
        before = [*itertools.accumulate(weights, initial=0)]
        # For each cut, about how many characters it drops, of those that are not instructions.
        question = before[self._question.stop] - before[self._question.start]
        self.dropped = [
            before[start] - question * (cut > self._last_turn) for cut, start in enumerate(self._starts)
        ]
        self.weight = before[-1]

    def __len__(self) -> int:
        return len(self._starts)

    def kept(self, cut: int) -> list[int]:
        start = self._starts[cut]
        earlier = self._instructions[: bisect.bisect_left(self._instructions, start)]
        if cut > self._last_turn:
            earlier = sorted({*earlier, *self._question})
        return [*earlier, *range(start, self._size)]


def fit(request: R, limit: int, count: Callable[[R], int], check: Callable[[R], object]) -> Fitted:
    """The count is taken to fall as more is cut. Each try is aimed by the tokens per character seen so far.

    A request that is far too long is never counted whole, but only given to `check`, which finds most faults.
    """
    whole = outline(request)
    cuts = Cuts(whole)

    def shortened(cut: int) -> R:
        items = [whole.items[at] for at in cuts.kept(cut)]
        return msgspec.structs.replace(request, **{whole.field: items}) if cut else request

    def attempt(cut: int) -> int | None:
        """None if it is over some other limit."""
        try:
            return count(shortened(cut))
        except OverLimit:
            if cut == len(cuts) - 1:
                raise
            return None
        except InputError:
            # So that a fault is named by its place in the request as it was given.
            if cut:
                attempt(0)
            raise

    fits, tokens, most = len(cuts), 0, _CHARACTERS_PER_TOKEN * (limit + 1)
    if cuts.weight > most:
        with contextlib.suppress(OverLimit):
            check(request)
    # First find a cut that is too long, but not by far.
    while True:
        over = min(bisect.bisect_left(cuts.dropped, cuts.weight - most), fits - 1)
        over_tokens = attempt(over)
        if over_tokens is None or over_tokens > limit:
            break
        if not over:
            return Fitted(cuts.kept(0), over_tokens)
        fits, tokens, most = over, over_tokens, 4 * most
    if fits == len(cuts):
        fits -= 1
        tokens = (over_tokens if over == fits else attempt(fits)) or 0
    if tokens > limit:
        raise InputError(
            f"The system messages, the tools and what must stay of the last turn take {tokens} tokens, "
            f"{tokens - limit} more than the limit of {limit}",
            "limit",
        )

    for tries in itertools.count():
        if fits - over == 1:
            break
        if over_tokens is None or (tries >= _GUESSES and tries % 2):
            cut = (over + fits) // 2
        else:
            share = (over_tokens - limit - 0.5) / (over_tokens - tokens)
            aim = cuts.dropped[over] + share * (cuts.dropped[fits] - cuts.dropped[over])
            cut = bisect.bisect_left(cuts.dropped, aim, over + 1, fits - 1)
        if (tried := attempt(cut)) is not None and tried <= limit:
            fits, tokens = cut, tried
        else:
            over, over_tokens = cut, tried
    return Fitted(cuts.kept(fits), tokens)


def _starts(outline: Outline) -> tuple[list[int], list[int]]:
    """The items at which a turn starts, the first being 0, and those at which a step does."""
    turns, steps = [0], []
    called: dict[str, int] = {}
    last_call, last_role, last_item = None, None, -1
    for at, message in zip(outline.origins, outline.messages, strict=True):
        role, calls = message.get("role"), message.get("tool_calls")
        if role in _INSTRUCTIONS:
            continue
        # An item is kept or dropped whole.
        if role == "user" and last_role and at != last_item:
            turns.append(at)
        elif role == "assistant":
            # Neighbouring reasoning, text and calls are one step.
            if last_role != "assistant":
                steps.append(at)
            if calls or message.get("function_call"):
                last_call = at
            for call in calls if isinstance(calls, list | tuple) else ():
                if isinstance(call, dict) and isinstance(call.get("id"), str):
                    called[call["id"]] = at
        elif role in _RESULTS and last_call is not None:
            name = message.get("tool_call_id")
            call_at = called.get(name, last_call) if isinstance(name, str) else last_call
            for starts in (turns, steps):
                del starts[bisect.bisect_right(starts, call_at) :]
        last_role, last_item = role or "unknown", at
    return turns, steps


def _weight(message: Message) -> int:
    content = message.get("content")
    parts = content if isinstance(content, list | tuple) else [content]
    return _MESSAGE_WEIGHT + sum(map(_part_weight, [*parts, message.get("tool_calls")]))


def _part_weight(part: object) -> int:
    if isinstance(part, dict) and pictures.is_picture(part):
        return _PICTURE_WEIGHT
    return len(str(part)) if part else 0
