"""An OpenAI-style chat in Harmony's messages."""

from typing import Any

from tokmap.chat.checks import optional
from tokmap.chat.renderers import turns
from tokmap.chat.renderers.harmony import messages as harmony
from tokmap.engines.engine import Api
from tokmap.engines.requests.chat import Chat
from tokmap.engines.vllm.readers.harmony import content
from tokmap.engines.vllm.readers.harmony.transcript import Transcript
from tokmap.engines.vllm.readers.validation import has_iterators
from tokmap.errors import InputError

Message = dict[str, Any]


def read(api: Api, chat: Chat, tools: str | None, effort: str | None) -> Transcript:
    messages, instructions = chat.messages, None
    if messages and messages[0].get("role") in ("system", "developer"):
        instructions = content.joined(_content(messages[0], api), "messages")
        messages = messages[1:]
    transcript = Transcript(instructions, tools, effort)
    calls = {index: turns.calls(message) for index, message in enumerate(messages) if "tool_calls" in message}
    # An id that is used twice names the later call, even for a result that comes before it.
    names = {call.id: call.name for group in calls.values() for call in group}

    for index, message in enumerate(messages):
        role, given = message.get("role"), message.get("content")
        # Most of a long chat is a role and a string.
        if type(given) is str and given and len(message) == 2 and (role == "user" or role == "assistant"):
            transcript.append(harmony.user(given) if role == "user" else harmony.answer(given))
            continue
        if role not in harmony.ROLES:
            raise InputError(f"a role for gpt-oss must be one of {', '.join(harmony.ROLES)}", "messages")
        if type(given) is not str:
            given = _content(message, api)
        if role == "user":
            transcript.append(harmony.user(content.separate(given or "", "messages")))
        elif role == "assistant":
            _assistant(transcript, given, turns.reasoning(message), calls.get(index))
        elif role == "tool":
            call_id = (
                optional(message, "tool_call_id", str, "messages: ") if "tool_call_id" in message else ""
            )
            name = "" if call_id is None else names.get(call_id, "")
            transcript.append(harmony.result(f"functions.{name}", content.joined(given, "messages") or ""))
        elif (text := content.joined(given, "messages")) is not None:
            transcript.instruct(role, text)
    return transcript


def _content(message: Message, api: Api) -> object:
    given, role = message.get("content"), message["role"]
    if (
        given is None
        and "content" in message
        and (role != "assistant" or message.get("tool_calls", ()) is None)
    ):
        raise InputError(
            "content may be null only in an assistant's message, and not with null tool_calls", "messages"
        )
    if not (given and isinstance(given, list) and has_iterators(message, api)):
        return given
    if api == "tokenize" or role not in ("user", "assistant"):
        return None
    for part in given:
        if not (isinstance(part, dict) and part.get("type") in ("text", "refusal") and part["type"] in part):
            raise InputError('for gpt-oss, a part of text is {"type": "text", "text": ...}', "messages")
    return given


def _assistant(
    transcript: Transcript, given: object, reasoning: str | None, calls: list[turns.ToolCall] | None
) -> None:
    if calls and (preamble := content.joined(given, "messages")):
        transcript.add("assistant", [preamble], channel="commentary")
    if reasoning:
        transcript.append(harmony.reasoning(reasoning))
    if calls:
        for call in calls:
            transcript.append(harmony.call(call.name, call.arguments))
    elif (texts := content.separate(given or "", "messages"))[0]:
        transcript.append(harmony.answer(texts))
