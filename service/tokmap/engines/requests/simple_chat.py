"""A request to the chat render route whose messages are only a role and a string, with no options.

Most of a router's chats are like that. The parser checks their shape, so they need no walking or rewriting.
"""

from typing import Annotated, Any

import msgspec
from msgspec import Struct

from tokmap._kernels import are_strings_under
from tokmap.engines.requests.chat import BILLING_HEADER
from tokmap.engines.requests.render import Positive, RenderChat


class _User(Struct, tag_field="role", tag="user", forbid_unknown_fields=True, gc=False):
    content: str


class _Assistant(_User, tag="assistant"):
    pass


class _System(_User, tag="system"):
    def __post_init__(self) -> None:
        if self.content.startswith(BILLING_HEADER):
            raise ValueError("it has to be rewritten")


_KEPT = {"model", "request_id", "cache_salt", "ignore_eos", "priority", "stream", "return_token_ids"}
# Any other field of a chat must be left out, so one that is added later cannot be overlooked.
SimpleChat: Any = msgspec.defstruct(
    "SimpleChat",
    [
        ("messages", Annotated[list[_User | _Assistant | _System], msgspec.Meta(min_length=1)]),
        *(
            (field.name, field.type, field.default)
            if field.name in _KEPT
            else (field.name, Positive | None if field.name.startswith("max_") else msgspec.UnsetType, None)
            for field in msgspec.structs.fields(RenderChat)
            if field.name != "messages"
        ),
    ],
    gc=False,
)
read = msgspec.json.Decoder(SimpleChat).decode


def convert(fields: dict[str, Any]) -> Any:
    """None if these parsed fields are not simple. Use their `messages`, and not the result's."""
    messages = fields.get("messages")
    if type(messages) is not list or not are_strings_under(messages, ("role", "content")):
        return None
    # The schema checks the other fields, and the messages whose role is neither of the usual two.
    unusual = [each for each in messages if each["role"] != "user" and each["role"] != "assistant"]
    try:
        return msgspec.convert(fields | {"messages": unusual or messages[:1]}, SimpleChat)
    except msgspec.ValidationError:
        return None
