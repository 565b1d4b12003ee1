"""Which of a request's strings count as typed."""

from typing import Any

from tokmap.chat.messages import Message
from tokmap.chat.renderers.jinja.untrusted.traced import map_strings, typed

# Templates spell tokens with these, as in '<|' + role + '|>'. Any other role could spell any other token.
_ROLES = frozenset({"system", "developer", "user", "assistant", "tool", "function", "ipython", "observation"})


def typed_value(value: Any) -> Any:
    return map_strings(typed, value)


def typed_messages(messages: list[Message]) -> list[Message]:
    return [
        typed_value(message) | ({"role": message["role"]} if message["role"] in _ROLES else {})
        for message in messages
    ]
