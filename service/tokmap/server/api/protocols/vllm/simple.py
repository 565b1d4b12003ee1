"""A fast path for the chat render route, for messages that are only a role and a string, with no options.

Most of a router's chats are like that. The parser has already checked their shape, so they need no walking or
rewriting. Calling few functions also matters, since a process that has just woken has cold CPU caches. The
reply equals that of `render.chat`.
"""

import math
from time import perf_counter
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from tokmap._kernels import are_strings_under, spans_size
from tokmap.chat.renderer import Budget, OverBudget
from tokmap.engines.engine import Lengths
from tokmap.engines.requests.chat import BILLING_HEADER
from tokmap.engines.requests.render import Positive, RenderChat, RenderOptions
from tokmap.runtime.chats.steps import SHORT_CHAT, TEMPLATE_BYTES
from tokmap.runtime.costs import rates
from tokmap.runtime.costs.estimate import Exceeded
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.protocols.vllm import long_bodies, render
from tokmap.server.models.catalog import Model

_LONGEST_BODY = 1 << 20
# For each byte of the body: parsing it, and the copies of its text, at up to four bytes a character.
_BYTE_MEMORY = 2 * rates.TEXT_BYTE.memory
# A message is three JSON values.
_MESSAGE_SECONDS, _MESSAGE_MEMORY = 3 * rates.VALUE.seconds, 3 * rates.VALUE.memory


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
_SimpleChat: Any = msgspec.defstruct(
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
_read = msgspec.json.Decoder(_SimpleChat).decode


def chat(call: Call) -> Reply:
    """The ids that a vLLM engine would run for a chat request"""
    size = len(call.body)
    if size > SHORT_CHAT:
        return _long_chat(call) if size <= _LONGEST_BODY else render.chat(call)
    try:
        request = _read(call.body)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return render.chat(call)
    model = call.model(request.model)
    return answer(call, model, request, msgspec.to_builtins(request.messages)) or render.chat(call)


def _long_chat(call: Call) -> Reply:
    fields = long_bodies.read(call)
    messages = fields.get("messages") if fields else None
    if not fields or type(messages) is not list or not are_strings_under(messages, ("role", "content")):
        return render.chat(call, fields)
    # The schema checks the other fields, and the messages whose role is neither of the usual two.
    unusual = [each for each in messages if each["role"] != "user" and each["role"] != "assistant"]
    try:
        request = msgspec.convert(fields | {"messages": unusual or messages[:1]}, _SimpleChat)
    except msgspec.ValidationError:
        return render.chat(call, fields)
    return answer(call, call.model(request.model), request, messages) or render.chat(call, fields)


def answer(call: Call, model: Model, request: RenderOptions, messages: list[dict[str, Any]]) -> Reply | None:
    """For simple messages, and no other fields than those kept. None if this way does not suit."""
    wanted, most, engine = (
        request.max_completion_tokens or request.max_tokens,
        model.max_length,
        model.engine,
    )
    if engine.refusal or engine.cuts_unasked or (wanted and most and wanted > most):
        return None
    size, compiled, call.as_engine = len(call.body), model.for_engine, True
    if request.cache_salt:
        call.keep_apart(request.cache_salt)
    seconds, memory = len(messages) * _MESSAGE_SECONDS, len(messages) * _MESSAGE_MEMORY
    if size > SHORT_CHAT:
        call.expect_encoding(compiled, foreseen := size, seconds=seconds, memory=memory)
        seconds = memory = 0
    else:
        # What a short body costs before it is rendered is within any allowance, and is added afterwards.
        foreseen, memory = 0, memory + size * _BYTE_MEMORY
    left, budget = call.seconds_left(), None
    if left != math.inf:
        budget = Budget(left, TEMPLATE_BYTES + 16 * size)
    started = perf_counter()
    try:
        prompt = engine.renderer.render(engine.simple_conversation(messages, budget), budget)
    except OverBudget:
        raise Exceeded from None
    prompt_size = spans_size(prompt)
    request_id = render.new_id("chatcmpl", call, request)
    call.expect_encoding(
        compiled,
        prompt_size - foreseen if prompt_size > foreseen else 0,
        seconds=seconds + perf_counter() - started,
        memory=memory + 4 * prompt_size,
        reply=6 * (len(request_id) + len(request.model or "") + len(request.cache_salt or "")),
    )

    ids = compiled.encode(prompt, False)
    room = engine.output_length("chat", Lengths(wanted), len(ids))
    return Reply(render.result(request, request_id, ids, room), len(ids))
