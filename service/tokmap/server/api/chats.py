"""Renders and encodes a request's chat, after adding each step's cost to the request's estimate."""

import gc
import itertools
import math
from time import perf_counter
from typing import Any

import msgspec

from tokmap.chat.renderer import Budget, Conversation, OverBudget, Prompt
from tokmap.engines.engine import Api, Engine, Request
from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.kept_tools import derived
from tokmap.engines.requests.responses import ResponsesRequest
from tokmap.runtime import encode, prompts
from tokmap.server.api import rates
from tokmap.server.api.bodies import MAX_DEPTH, TOO_DEEP
from tokmap.server.api.call import Call, Exceeded
from tokmap.server.api.pictures import read_pictures
from tokmap.server.failure import Failure
from tokmap.server.models.catalog import Model
from tokmap.spec import Ids

# The shortest message takes about this much, as it is parsed, rewritten, rendered and encoded.
_MESSAGE_MEMORY = 1024
TEMPLATE_BYTES = 2 << 20
SHORT_CHAT, _LONG_CHAT = 4 << 10, 128 << 10


class _Skipped:
    pass


class _Messages(msgspec.Struct):
    messages: list[_Skipped] = []
    input: list[_Skipped] = []


def check_unparsed(call: Call) -> None:
    """Refuses more messages than the memory could hold, before any is kept."""
    most = call.settings.max_memory // _MESSAGE_MEMORY
    if len(call.body) <= 3 * most or call.body.count(b"{") <= most:
        return
    call.require_worker()
    places = itertools.repeat(_Skipped(), most)
    try:
        msgspec.json.decode(call.body, type=_Messages, dec_hook=lambda *_: next(places))
    except StopIteration:
        message = f"The chat has more than {most} messages, too many for the memory (--max-memory)"
        raise Failure(413, message, "messages") from None
    except (msgspec.DecodeError, UnicodeDecodeError):
        pass  # The parser says what is wrong.


def chat_ids(
    call: Call,
    model: Model,
    chat: Chat,
    untrusted: bool = False,
    add_special_tokens: bool = False,
    *,
    api: Api = "chat",
) -> Ids:
    """With the tokens of its pictures."""
    engine = model.engine
    conversation, prompt = chat_prompt(call, model, engine, api, chat, untrusted)
    ids = prompts.ids(model.for_engine, prompt, add_special_tokens and engine.makes_text)
    pictures = read_pictures(call, model, conversation)
    return pictures.expand(ids) if pictures else ids


def chat_count(
    call: Call, model: Model, chat: Chat, untrusted: bool, add_special_tokens: bool, pair: str | None = None
) -> int:
    """How many ids `chat_ids` gives. Only a chat with pictures has them listed."""
    conversation, prompt = chat_prompt(call, model, model.engine, "chat", chat, untrusted)
    adds, pictures = add_special_tokens and model.engine.makes_text, read_pictures(call, model, conversation)
    if pair is not None:
        check_pair(model, untrusted or bool(pictures))
        call.expect_encoding(model.for_engine, len(call.body))
    if pictures:
        return len(pictures.expand(prompts.ids(model.for_engine, prompt, adds)))
    return encode.count(model.for_engine, prompt, adds, pair=pair)


def check_pair(model: Model, is_unusual: bool) -> None:
    if is_unusual or not model.engine.makes_text:
        raise Failure(400, "`pair` goes only with a trusted chat of text that a template renders", "pair")


def chat_prompt(
    call: Call, model: Model, engine: Engine, api: Api, request: Request, untrusted: bool = False
) -> tuple[Conversation, Prompt]:
    """Its encoding is in the estimate too. With `untrusted`, what was typed in the chat stays text."""
    call.as_engine = True
    # A long chat leaves for a worker before it is rendered, not after.
    foreseen = min(len(call.body), _LONG_CHAT) if len(call.body) > SHORT_CHAT else 0
    if foreseen:
        call.expect_encoding(model.for_engine, foreseen)
    conversation = conversation_of(call, engine, api, request, untrusted)
    started = perf_counter()
    try:
        prompt = engine.renderer.render(conversation, _budget(call))
    except OverBudget:
        raise Exceeded from None
    size = prompts.size(prompt)
    call.expect(perf_counter() - started, 4 * size)
    if size > foreseen:
        call.expect_encoding(model.for_engine, size - foreseen)
    return conversation, prompt


def conversation_of(
    call: Call, engine: Engine, api: Api, request: Request, untrusted: bool = False
) -> Conversation:
    call.as_engine = True
    values = sum(count_values([value], name) for name, value in request.values().items())
    values += derived(request.tools, count_tools) if request.tools else 0
    # A request of another API becomes a chat first, which has more values.
    is_chat = isinstance(request, Chat)
    call.expect_each(values if is_chat else 3 * values, rates.VALUE)
    call.expect_each(len(call.body) if is_chat else 2 * len(call.body), rates.TEXT_BYTE)
    # A call's arguments are parsed, and written again.
    call.expect_each(2 * _arguments_length(request, values), rates.JSON_BYTE)
    try:
        return engine.conversation(api, request, untrusted, _budget(call))
    except OverBudget:
        raise Exceeded from None


def _budget(call: Call) -> Budget | None:
    if (seconds := call.seconds_left()) == math.inf:
        return None
    # A template notices that its time is up within one pass over its bytes, so those are kept few.
    return Budget(seconds, int(min(call.memory_left(), TEMPLATE_BYTES + 16 * len(call.body))))


def count_tools(tools: list[Any]) -> int:
    return count_values(
        [each if type(each) is dict else msgspec.structs.astuple(each) for each in tools], "tools"
    )


def count_values(level: list[Any], param: str) -> int:
    """Refuses what is nested too deeply. The collector lists a level's children faster than any loop."""
    count = 0
    for _ in range(MAX_DEPTH + 1):
        count += len(level)
        if not (level := gc.get_referents(*level)):
            return count
    raise Failure(400, TOO_DEEP, param)


def _arguments_length(request: Request, values: int) -> int:
    """At least the characters of the tool calls' arguments that are JSON in a string."""
    if isinstance(request, ResponsesRequest) and not isinstance(request.input, str):
        return sum(len(text) for item in request.input if type(text := item.get("arguments")) is str)
    # Only a message of more than a role and a string can hold a call.
    if not isinstance(request, Chat) or values <= 3 * len(request.messages) + 1:
        return 0
    calls = [message["tool_calls"] for message in request.messages if "tool_calls" in message]
    functions = gc.get_referents(*gc.get_referents(*calls))
    return sum(len(value) for value in gc.get_referents(*functions) if type(value) is str)
