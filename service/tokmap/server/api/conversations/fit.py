"""POST /fit: the messages of a chat that fit a limit."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from tokmap.engines.engine import Request
from tokmap.engines.requests.apis import WholeApi
from tokmap.engines.requests.errors import Failure, Malformed
from tokmap.engines.requests.render import RenderOptions
from tokmap.runtime.chats import cutting
from tokmap.runtime.chats.steps import Steps
from tokmap.runtime.costs import rates
from tokmap.server.api import limits, parsing
from tokmap.server.api.call import Call, Reply, json_reply
from tokmap.server.api.conversations.whole import SCHEMAS, Whole, api_of, within
from tokmap.server.api.native.encoding import chat_of
from tokmap.server.api.native.schemas import ChatFields, Length

_NO_FIELDS = ChatFields()


class FitRequest(ChatFields, kw_only=True):
    """Give either a chat's own fields, or a whole `request` and its `api`."""

    limit: Annotated[Length | None, Meta(description="The most tokens; by default the model's.")] = None
    api: Annotated[WholeApi | None, Meta(description="By default, the one whose fields it has.")] = None
    request: Whole = msgspec.field(default_factory=Raw)


class FitReply(Struct):
    kept: Annotated[list[int], Meta(description="The indices of the `messages`, or the `input`, that fit.")]
    count: int


def fit(call: Call) -> Reply:
    """Find the messages of a chat that fit a limit"""
    limits.check_unparsed_chat(call)
    spent = call.seconds, call.memory
    fields = call.parse(FitRequest)
    if not len(fields.request):
        if fields.messages is None or fields.api not in (None, "chat"):
            raise Malformed("Give `messages`, or a whole `request`", "messages")
        steps = call.steps(call.model(fields.model), not fields.parse_special_tokens)
        count = partial(steps.count, add_special_tokens=fields.add_special_tokens is True)
        return _fit(call, steps, "chat", chat_of(fields), fields.limit, count)

    for name in ChatFields.__struct_fields__:
        if name != "model" and getattr(fields, name) != getattr(_NO_FIELDS, name):
            raise Malformed(f"With `request`, `{name}` belongs in it", name)
    # Nothing was built of the body.
    call.seconds, call.memory = spent
    with within(call, "request", fields.request):
        api = fields.api or api_of(call) or "chat"
        request = parsing.as_engine(call, SCHEMAS[api])
        steps = call.steps(call.model(fields.model or request.model))
        options = request if api == "chat" else RenderOptions()
        # Cutting the prompt to the model's length is what fitting is there to avoid.
        if options.truncate_prompt_tokens == -1:
            options.truncate_prompt_tokens = None
        return _fit(
            call, steps, api, request, fields.limit, partial(cutting.count, steps, api, options=options)
        )


def _fit(
    call: Call, steps: Steps, api: WholeApi, request: Request, limit: int | None, count: Callable[[Any], int]
) -> Reply:
    limit = steps.model.max_length if limit is None else limit
    if limit is None:
        raise Failure(400, "This model states no maximum length; give `limit`", "limit")
    # Every message and block is an object.
    call.expect_each(call.body.count(b"{"), rates.ITEM, rates.ID_JSON)
    call.expect_each(len(call.body), rates.TEXT_BYTE)
    kept, tokens = steps.fit(api, request, limit, count)
    return json_reply(FitReply(kept, tokens), tokens)
