"""POST /next-turn: the ids to append after the assistant's last turn."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from tokmap.runtime.jobs import authors
from tokmap.server.api import parts
from tokmap.server.api.call import BINARY, Call, Reply
from tokmap.server.api.chats import check_unparsed
from tokmap.server.api.native import labels
from tokmap.server.api.native.encoding import chat_of
from tokmap.server.api.native.schemas import ChatFields
from tokmap.server.failure import Malformed


class NextTurnRequest(ChatFields, kw_only=True):
    """`messages` ends with the assistant's turn that the model has just sampled."""

    new_messages: list[dict[str, Any]]


class NextTurnReply(Struct):
    ids: Annotated[list[int], Meta(description="To append after the token that ended the assistant's turn.")]
    count: int


def next_turn(call: Call) -> Reply:
    call.require_worker()
    check_unparsed(call)
    request = call.parse(NextTurnRequest)
    model = call.model(request.model)
    if request.messages is None:
        raise Malformed("Give `messages`", "messages")
    authors.check_answered(request.messages)
    chat, known = chat_of(request), len(request.messages)
    chat.messages = [*request.messages, *request.new_messages]
    with authors.naming_new_messages(known):
        _, found, pictures = labels.traced(
            call, model, "chat", chat, chat.messages, not request.parse_special_tokens
        )
    ids = found.next_turn(known, pictures)
    if call.headers.wants_binary:
        return Reply(ids.astype("<u4", copy=False).tobytes(), len(ids), content_type=BINARY)
    return Reply(parts.send(call, [b'{"ids":', *parts.of_ids(ids), b',"count":%d}' % len(ids)]), len(ids))
