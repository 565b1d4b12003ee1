"""POST /fit: the messages of a chat that fit a limit."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from tokmap.engines.engine import Request
from tokmap.runtime.jobs import fitting
from tokmap.server.api import rates
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.chats import chat_count, check_unparsed, conversation_of
from tokmap.server.api.conversations.whole import SCHEMAS, Whole, WholeApi, api_of, within
from tokmap.server.api.native.encoding import chat_of
from tokmap.server.api.native.schemas import ChatFields, Length
from tokmap.server.api.protocols.vllm import lax, render
from tokmap.server.failure import Failure, Malformed
from tokmap.server.models.catalog import Model

_NO_FIELDS = ChatFields()


class FitRequest(ChatFields, kw_only=True):
    """Give either a chat's own fields, or a whole `request` and its `api`."""

    limit: Annotated[Length | None, Meta(description="The most tokens; by default the model's length.")] = (
        None
    )
    api: Annotated[WholeApi | None, Meta(description="By default, the one whose fields the request has.")] = (
        None
    )
    request: Whole = msgspec.field(default_factory=Raw)


class FitReply(Struct):
    kept: Annotated[list[int], Meta(description="The indices of the `messages`, or the `input`, that fit.")]
    count: int


def fit(call: Call) -> Reply:
    check_unparsed(call)
    spent = call.seconds, call.memory
    fields = call.parse(FitRequest)
    if not len(fields.request):
        if fields.messages is None or fields.api not in (None, "chat"):
            raise Malformed("Give `messages`, or a whole `request`", "messages")
        model = call.model(fields.model)
        untrusted, adds = not fields.parse_special_tokens, fields.add_special_tokens is True
        return _fit(
            call, model, "chat", chat_of(fields), fields.limit,
            lambda chat: chat_count(call, model, chat, untrusted, adds),
        )  # fmt: skip

    for name in set(ChatFields.__struct_fields__) - {"model"}:
        if getattr(fields, name) != getattr(_NO_FIELDS, name):
            raise Malformed(f"With `request`, `{name}` belongs in it", name)
    # Nothing was built of the body.
    call.seconds, call.memory = spent
    with within(call, "request", fields.request):
        api = fields.api or api_of(call) or "chat"
        request = lax.parse(call, SCHEMAS[api])
        model = call.model(fields.model or request.model)
        options = request if api == "chat" else render.RenderOptions()
        # Cutting the prompt to the model's length is what fitting is there to avoid.
        if options.truncate_prompt_tokens == -1:
            options.truncate_prompt_tokens = None
        return _fit(
            call, model, api, request, fields.limit,
            lambda part: render.count_chat(call, model, api, part, options),
        )  # fmt: skip


def _fit(
    call: Call, model: Model, api: WholeApi, request: Request, limit: int | None, count: Callable[[Any], int]
) -> Reply:
    limit = model.max_length if limit is None else limit
    if limit is None:
        raise Failure(400, "This model states no maximum length; give `limit`", "limit")
    # Every message and block is an object.
    call.expect_each(call.body.count(b"{"), rates.ITEM, rates.ID_JSON)
    call.expect_each(len(call.body), rates.TEXT_BYTE)
    before = most = call.memory

    @contextlib.contextmanager
    def alone() -> Iterator[None]:
        """Each try has given its memory back before the next."""
        nonlocal most
        call.memory = before
        try:
            yield
        finally:
            call.memory = most = max(most, call.memory)

    def check(whole: Request) -> None:
        conversation_of(call, model.engine, api, whole)

    kept, tokens = fitting.fit(request, limit, alone()(count), alone()(check))
    return Reply(msgspec.json.encode(FitReply(kept, tokens)), tokens)
