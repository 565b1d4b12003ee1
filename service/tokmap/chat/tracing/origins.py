"""Matches the messages that an engine or a template has rewritten to the caller's original messages."""

import itertools
from collections.abc import Iterator, Sequence
from operator import methodcaller

from tokmap.chat.renderer import Message

# Rewriting merges messages, and changes their roles, only within a side. Any other role is on the user's.
_SIDES = {"system": "system", "developer": "system", "assistant": "assistant"}
# How far a message may have been moved among its neighbours, as results are when sorted by their calls.
_REACH = 64
_role, _call_id = methodcaller("get", "role"), methodcaller("get", "tool_call_id")


def side(message: Message) -> str:
    role = message.get("role")
    return _SIDES.get(role, "user") if isinstance(role, str) else "user"


def texts(message: Message) -> list[str]:
    """The texts of its content, without the blanks around them, which many formats drop."""
    content = message.get("content")
    if isinstance(content, str):
        return [content] if (content := content.strip()) else []
    parts = content if isinstance(content, list | tuple) else ()
    found = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return [stripped for text in found if isinstance(text, str) and (stripped := text.strip())]


def origins(rewritten: Sequence[Message], given: Sequence[Message]) -> list[int] | None:
    """For each rewritten message, the first of those that it was made of, or -1. None if all are in place."""
    return None if rewritten == given or _is_in_place(rewritten, given) else matched(rewritten, given)


def _is_in_place(rewritten: Sequence[Message], given: Sequence[Message]) -> bool:
    roles = [*map(_role, rewritten)]
    if roles != [*map(_role, given)] and [*map(side, rewritten)] != [*map(side, given)]:
        return False
    if "tool" not in roles:
        return True
    # Results that were sorted have the same ids in another order. Ids that were cut or left out tell nothing.
    ours, theirs = [*map(_call_id, rewritten)], [*map(_call_id, given)]
    return ours == theirs or {*map(str, ours)} != {*map(str, theirs)}


def matched(rewritten: Sequence[Message], given: Sequence[Message]) -> list[int]:
    """As `origins`. System messages may have been gathered; the others keep their order, or nearly."""
    sides = [*map(side, given)]
    systems = [at for at, each in enumerate(sides) if each == "system"]
    others = (at for at, each in enumerate(sides) if each != "system")
    # The neighbours of one side that are not yet matched. The lists run backwards, to be popped.
    runs = [(name, [*run][::-1]) for name, run in itertools.groupby(others, sides.__getitem__)][::-1]
    systems.reverse()
    results = []
    for message in rewritten:
        name, strings = side(message), [*_strings(message)]
        if name == "system":
            results.append(_take(systems, given, strings, surely=not texts(message)))
            continue
        if not any(each == name and run for each, run in runs[-_REACH:]):
            # It has changed sides, as a last message from the assistant may, or it is new.
            last = runs[-1][1] or (runs[-2][1] if len(runs) > 1 else []) if runs else []
            results.append(_take(last, given, strings, surely=True))
            continue
        while runs[-1][0] != name or not runs[-1][1]:
            runs.pop()
        found = _take(runs[-1][1], given, strings, surely=True)
        # What is left of this run may have been merged into an earlier message, and the next run dropped.
        if found < 0 and len(runs) > 2 and (found := _take(runs[-3][1], given, strings, surely=True)) >= 0:
            del runs[-2:]
        results.append(found if found >= 0 else runs[-1][1].pop())
    return results


def _take(candidates: list[int], given: Sequence[Message], strings: list[str], surely: bool) -> int:
    """Removes the first candidate that `strings` come from. Unless `surely`, any will do if none is."""
    for at in range(len(candidates) - 1, max(len(candidates) - _REACH, 0) - 1, -1):
        message = given[candidates[at]]
        call_id, own = message.get("tool_call_id"), texts(message)
        if call_id in strings if call_id else not own or any(own[0] in string for string in strings):
            return candidates.pop(at)
    return candidates.pop() if candidates and not surely else -1


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in ("role", "type"):
                yield from _strings(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings(item)
