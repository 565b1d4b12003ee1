"""The operations on a whole conversation: fitting it to a limit, its next turn, and comparing two."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from tokmap.engines.engine import Request
from tokmap.engines.requests.messages import MessagesRequest
from tokmap.errors import InputError
from tokmap.runtime.jobs import authors, diffing, fitting
from tokmap.runtime.jobs.outlines import outline
from tokmap.server.api import bodies, parts, rates
from tokmap.server.api.call import BINARY, Call, Reply, Route
from tokmap.server.api.chats import chat_count, check_unparsed, conversation_of
from tokmap.server.api.native import labels
from tokmap.server.api.native.encoding import chat_of
from tokmap.server.api.native.schemas import ChatFields, Length, _Request
from tokmap.server.api.responses import RenderResponses
from tokmap.server.api.vllm import lax, render
from tokmap.server.failure import Failure, Malformed
from tokmap.server.models.catalog import Model

Api = Literal["chat", "messages", "responses"]
_Whole = Annotated[Raw, Meta(description="A whole request.", extra_json_schema={"type": "object"})]
_SCHEMAS: dict[Api, Any] = {
    "chat": render.RenderChat,
    "messages": MessagesRequest,
    "responses": RenderResponses,
}
# The kinds of content that only Anthropic's API has.
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "image", "redacted_thinking", "tool_addition", "tool_removal")


class FitRequest(ChatFields, kw_only=True):
    """Give either a chat's own fields, or a whole `request` and its `api`."""

    limit: Annotated[Length | None, Meta(description="The most tokens; by default the model's length.")] = (
        None
    )
    api: Annotated[Api | None, Meta(description="By default, the one whose fields the request has.")] = None
    request: _Whole = Raw()


class FitReply(Struct):
    kept: Annotated[list[int], Meta(description="The indices of the `messages`, or the `input`, that fit.")]
    count: int


class NextTurnRequest(ChatFields, kw_only=True):
    """`messages` ends with the assistant's turn that the model has just sampled."""

    new_messages: list[dict[str, Any]]


class NextTurnReply(Struct):
    ids: Annotated[list[int], Meta(description="To append after the token that ended the assistant's turn.")]
    count: int


class DiffRequest(_Request, kw_only=True):
    a: _Whole
    b: _Whole
    api: Annotated[Api | None, Meta(description="By default, the one whose fields each request has.")] = None


class _Shape(Struct):
    """What tells the APIs apart."""

    messages: Any = None
    input: Raw = Raw()
    system: Raw = Raw()
    tools: Any = None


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
    with _within(call, "request", fields.request):
        api = fields.api or _api_of(call) or "chat"
        request = lax.parse(call, _SCHEMAS[api])
        model = call.model(fields.model or request.model)
        options = request if api == "chat" else render.RenderOptions()
        # Cutting the prompt to the model's length is what fitting is there to avoid.
        if options.truncate_prompt_tokens == -1:
            options.truncate_prompt_tokens = None
        return _fit(
            call, model, api, request, fields.limit,
            lambda part: render.count_chat(call, model, api, part, options),
        )  # fmt: skip


_NO_FIELDS = ChatFields()


def _fit(
    call: Call, model: Model, api: Api, request: Request, limit: int | None, count: Callable[[Any], int]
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


def diff(call: Call) -> Reply:
    call.require_worker()
    fields = bodies.parse(call.body, DiffRequest)
    given = {"a": fields.a, "b": fields.b}
    apis: dict[str, Api | None] = {}
    for name, body in given.items():
        with _within(call, name, body):
            apis[name] = fields.api or _api_of(call)
    sides, models = [], []
    for name, body in given.items():
        # Plain messages could be of either API, and are taken to be of the other request's.
        api: Api = apis[name] or ("messages" if "messages" in apis.values() else "chat")
        with _within(call, name, body):
            request = lax.parse(call, _SCHEMAS[api])
            models.append(call.model(fields.model or request.model))
            whole = outline(request)
            sides.append(
                diffing.Rendered(
                    request, whole, *labels.traced(call, models[-1], api, request, whole.messages)
                )
            )
    if models[0] is not models[1]:
        raise Failure(400, "The requests name different models, which share no cache; give `model`", "model")
    call.expect_each(len(call.body), rates.JSON_BYTE)
    difference = diffing.diff(*sides)
    return Reply(msgspec.json.encode(difference), difference.a.count + difference.b.count)


@contextlib.contextmanager
def _within(call: Call, name: str, body: Raw) -> Iterator[None]:
    """The call's body is, for a while, the request that is its field `name`."""
    outer, call.body = call.body, bytes(body)
    call.expect(memory=len(body))
    try:
        yield
    except (Failure, InputError) as error:
        if error.param != "limit":
            error.param = f"{name}.{error.param}" if error.param else name
        raise
    finally:
        call.body = outer


def _api_of(call: Call) -> Api | None:
    """None if the request could be OpenAI's or Anthropic's."""
    check_unparsed(call)
    before = call.memory
    shape = call.parse(_Shape)
    call.memory = before
    if len(shape.input):
        return "responses"
    tools, messages = _objects(shape.tools), _objects(shape.messages)
    blocks = [block for message in messages for block in _objects(message.get("content"))]
    if any("function" in tool for tool in tools) or any(
        message.get("role") in ("tool", "developer") or "tool_calls" in message for message in messages
    ):
        return "chat"
    is_anthropic = (
        len(shape.system)
        or any("input_schema" in tool for tool in tools)
        or any(block.get("type") in _ANTHROPIC_BLOCKS or "signature" in block for block in blocks)
    )
    return "messages" if is_anthropic else None


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


ROUTES = [
    Route("POST", "/fit", fit, "Find the messages of a chat that fit a limit", FitRequest, FitReply),
    Route(
        "POST",
        "/next-turn",
        next_turn,
        "The ids that follow the assistant's last turn",
        NextTurnRequest,
        NextTurnReply,
    ),
    Route(
        "POST",
        "/diff",
        diff,
        "Find where the prompts of two requests part, and why",
        DiffRequest,
        diffing.Difference,
    ),
]
