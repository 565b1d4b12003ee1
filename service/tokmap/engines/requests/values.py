"""Chats that are given as Python values, which unlike a request's could be anything."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from tokmap.chat.checks import json_only
from tokmap.engines.requests.chat import Chat
from tokmap.errors import InputError

_FIELD = re.compile(r"at `\$\.([^`]*)`$|field `(\w+)`")
# The keys of a message whose values reach a format with whatever is in them.
_READ_WHOLE = {"tool_calls", "tools", "response_format"}


def as_chat(fields: Mapping[str, Any]) -> Chat:
    """A field that is None has its default."""
    try:
        chat = msgspec.convert({name: value for name, value in fields.items() if value is not None}, Chat)
    except msgspec.ValidationError as error:
        named = _FIELD.search(str(error))
        raise InputError(str(error), named and (named[1] or named[2])) from None
    json_only(chat.chat_template_kwargs, "chat_template_kwargs")
    json_only(chat.tools, "tools")
    for index, message in enumerate(chat.messages):
        for key in message.keys() & _READ_WHOLE:
            json_only(message[key], f"messages[{index}].{key}")
    return chat
