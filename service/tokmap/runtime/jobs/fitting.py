"""Which of a chat's messages fit a context window. docs/python.md has the rules."""

import bisect
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from tokmap.chat import pictures
from tokmap.engines.requests.chat import Chat
from tokmap.errors import InputError

Message = dict[str, Any]

_INSTRUCTIONS = ("system", "developer")
# In characters of text: about what a message's markup weighs, and a picture.
_MESSAGE_WEIGHT, _PICTURE_WEIGHT = 16, 2048
# After this many guesses, every second try halves what is left.
_GUESSES = 4


class Fitted(NamedTuple):
    kept: list[int]
    tokens: int


def fit(chat: Chat, limit: int, count: Callable[[Chat], int]) -> Fitted:
    """The count is taken to fall as turns go. Each try is aimed by the tokens per character seen so far."""
    messages = chat.messages
    starts = turn_starts(messages)
    instructions = [at for at, message in enumerate(messages) if message.get("role") in _INSTRUCTIONS]

    def attempt(turn: int) -> Fitted:
        start = starts[turn]
        kept = [*instructions[: bisect.bisect_left(instructions, start)], *range(start, len(messages))]
        return Fitted(kept, count(msgspec.structs.replace(chat, messages=[messages[at] for at in kept])))

    # The whole comes first, so that a fault is named by its place in the chat as it was given.
    whole = attempt(0)
    if whole.tokens <= limit:
        return whole
    best = attempt(len(starts) - 1) if len(starts) > 1 else whole
    if best.tokens > limit:
        raise InputError(
            f"The system messages, the tools and the last turn take {best.tokens} tokens, "
            f"{best.tokens - limit} more than the limit of {limit}",
            "limit",
        )

    before = [*itertools.accumulate(map(_weight, messages), initial=0)]
    dropped = [before[start] for start in starts]
    over, fits, over_tokens = 0, len(starts) - 1, whole.tokens
    for tries in itertools.count():
        if fits - over == 1:
            break
        if tries >= _GUESSES and tries % 2:
            turn = (over + fits) // 2
        else:
            share = (over_tokens - limit - 0.5) / (over_tokens - best.tokens)
            aim = dropped[over] + share * (dropped[fits] - dropped[over])
            turn = bisect.bisect_left(dropped, aim, over + 1, fits - 1)
        tried = attempt(turn)
        if tried.tokens <= limit:
            fits, best = turn, tried
        else:
            over, over_tokens = turn, tried.tokens
    return best


def turn_starts(messages: Sequence[Message]) -> list[int]:
    """Where a chat may start: at its start, or at a user's message that is between no call and its result."""
    starts = [0]
    called: dict[str, int] = {}
    last_call, has_history = None, False
    for at, message in enumerate(messages):
        role, calls = message.get("role"), message.get("tool_calls")
        if role == "user" and has_history:
            starts.append(at)
        elif role == "assistant" and (calls or message.get("function_call")):
            last_call = at
            for call in calls if isinstance(calls, list | tuple) else ():
                if isinstance(call, dict) and isinstance(call.get("id"), str):
                    called[call["id"]] = at
        elif role in ("tool", "function", "ipython") and last_call is not None:
            name = message.get("tool_call_id")
            call_at = called.get(name, last_call) if isinstance(name, str) else last_call
            del starts[bisect.bisect_right(starts, call_at) :]
        has_history |= role not in _INSTRUCTIONS
    return starts


def _weight(message: Message) -> int:
    if message.get("role") in _INSTRUCTIONS:
        return 0
    content = message.get("content")
    parts = content if isinstance(content, list | tuple) else [content]
    return _MESSAGE_WEIGHT + sum(map(_part_weight, [*parts, message.get("tool_calls")]))


def _part_weight(part: object) -> int:
    if isinstance(part, dict) and pictures.is_picture(part):
        return _PICTURE_WEIGHT
    return len(str(part)) if part else 0
