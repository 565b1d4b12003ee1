"""Decides which of a request's strings count as typed by its sender, and so may not spell a special token."""

import secrets
from typing import Any

from tokmap.chat.renderer import Message
from tokmap.chat.renderers.jinja.untrusted.strings import concatenate, map_strings, typed

# Templates spell tokens with these, as in '<|' + role + '|>'. Any other role could spell any other token.
_ROLES = frozenset({"system", "developer", "user", "assistant", "tool", "function", "ipython", "observation"})


# Holds a picture's place in a message's text until that is marked, since the real placeholder can be typed.
PICTURE = secrets.token_hex(16)


def typed_value(value: Any) -> Any:
    return map_strings(typed, value)


def typed_messages(messages: list[Message], picture: str | None) -> list[Message]:
    results = typed_value(messages)
    for message, result in zip(messages, results, strict=True):
        if message["role"] in _ROLES:
            result["role"] = message["role"]
        if picture and isinstance(message["content"], str) and PICTURE in message["content"]:
            pieces = [piece for text in message["content"].split(PICTURE) for piece in (picture, typed(text))]
            result["content"] = concatenate(pieces[1:])
    return results  # type: ignore[no-any-return]
