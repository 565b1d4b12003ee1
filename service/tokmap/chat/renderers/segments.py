"""Helpers for the formats that put control ids between texts, and encode each text by itself."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping

from tokmap.chat.renderer import ChatModel, Message, Span, Text, Verbatim
from tokmap.errors import UnsupportedError

# A Text joins nothing around it, so an empty one parts two texts.
_PARTING = Text("")

spaced_json = json.JSONEncoder(ensure_ascii=False).encode
compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def apart(*texts: str) -> list[Span]:
    """Each text is encoded by itself, and no added token is read from it."""
    return [span for text in texts if text for span in (Verbatim(text), _PARTING)]


def control_ids(model: ChatModel, format_name: str, tokens: Iterable[str]) -> list[int]:
    ids = []
    for token in tokens:
        if (token_id := model.token_to_id(token)) is None:
            raise UnsupportedError(f"the {format_name} format needs the token {token}")
        ids.append(token_id)
    return ids


def in_call_order(messages: list[Message]) -> Iterator[tuple[int, int | None]]:
    """The messages' indices, with each run of tools' results sorted as the latest calls were.

    Beside a result's index is the place of its call: its `call_place`, or that of the call with its id.
    A run that names an unknown call is left as it is.
    """
    places: Mapping[str | None, int] = {}
    for role, group in itertools.groupby(range(len(messages)), lambda at: messages[at]["role"]):
        run = list(group)
        if role == "assistant":
            calls = list(enumerate(messages[run[-1]].get("tool_calls", ())))
            places = {str(call["id"]): place for place, call in calls[::-1] if call.get("id") is not None}
        elif role == "tool":
            results = (messages[at] for at in run)
            found = [each.get("call_place", places.get(each.get("tool_call_id"), -1)) for each in results]
            if -1 not in found:
                yield from ((at, place) for place, at in sorted(zip(found, run, strict=True)))
                continue
        yield from ((at, None) for at in run)
