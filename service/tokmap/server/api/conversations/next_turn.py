"""POST /next-turn: the ids to append after the assistant's last turn."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from tokmap.engines.requests.errors import Malformed
from tokmap.server.api import limits, parts
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.native.encoding import chat_of
from tokmap.server.api.native.schemas import ChatFields


class NextTurnRequest(ChatFields, kw_only=True):
    """`messages` ends with the assistant's turn that the model has just sampled."""

    new_messages: list[dict[str, Any]]


class NextTurnReply(Struct):
    ids: Annotated[list[int], Meta(description="To append after the token that ended the assistant's turn.")]
    count: int


def next_turn(call: Call) -> Reply:
    """The ids that follow the assistant's last turn"""
    call.require_worker()
    limits.check_unparsed_chat(call)
    request = call.parse(NextTurnRequest)
    model = call.model(request.model)
    if request.messages is None:
        raise Malformed("Give `messages`", "messages")
    chat, steps = chat_of(request), call.steps(model, not request.parse_special_tokens)
    chat.messages = [*request.messages, *request.new_messages]
    return parts.ids_reply(call, steps.next_turn(chat, len(request.messages)))
