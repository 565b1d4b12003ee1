"""A Responses request for gpt-oss, which SGLang writes with the openai-harmony library, not the template."""

import re
from datetime import datetime

from tokmap.chat.checks import array, required
from tokmap.chat.renderer import Budget, ChatModel, Conversation, Text
from tokmap.chat.renderers.harmony import messages, rust_json, typescript
from tokmap.chat.renderers.harmony.messages import HarmonyMessage
from tokmap.chat.renderers.harmony.renderer import HarmonyRenderer
from tokmap.engines.sglang.chats import Completion, Object
from tokmap.engines.sglang.readers.reader import framed
from tokmap.engines.sglang.responses import items
from tokmap.errors import InputError

_EFFORTS = {"minimal": "low", "low": "low", "high": "high", "xhigh": "high", "max": "high"}
_STRING_OR_PLUS = re.compile(r'("(?:[^"\\]|\\.)*+")|\+')


def read(
    model: ChatModel,
    instructions: str | None,
    given: list[Object],
    declared: list[Object],
    completion: Completion,
    budget: Budget | None,
) -> Conversation:
    if completion.tool_choice != "auto":
        raise InputError('for gpt-oss, SGLang takes only the tool_choice "auto"', "tool_choice")
    if any(tool["type"] in ("web_search", "web_search_preview") for tool in declared):
        raise InputError("a web search needs SGLang's tool server, whose tools tokmap does not know", "tools")
    functions = [tool for tool in declared if tool["type"] == "function"]
    if any(function.get("description") is None for function in functions):
        raise InputError("for gpt-oss, SGLang needs a description of each function", "tools")
    effort = _EFFORTS.get(completion.effort)
    opening = [
        messages.system(f"{datetime.now():%Y-%m-%d}", effort, None, bool(functions)),
        messages.developer(instructions, typescript.namespace(functions, _as_json) if functions else None),
    ]
    names: dict[str, str] = {}
    said = [_message(item, names, budget) for item in given]
    made = framed(Conversation([*opening, *_without_old_reasoning(said)]))
    made.format = HarmonyRenderer(model)
    return made


def _as_json(value: object) -> str:
    """SGLang's older release of the library writes no plus sign in an exponent."""
    return _STRING_OR_PLUS.sub(r"\1", rust_json.text(value))


def _message(item: Object, names: dict[str, str], budget: Budget | None) -> HarmonyMessage:
    kind = item.get("type", "message")
    if kind == "message":
        return _said(item)
    if kind == "reasoning":
        texts = ("\n".join(items.texts(item.get(key))) for key in ("summary", "content"))
        return messages.reasoning(next(filter(None, texts), "") or items.packed_reasoning(item, budget))
    if kind in items.CALLS:
        name = names[str(item.get("call_id"))] = required(item.get("name"), str, "input.name")
        return messages.call(name, items.arguments(item))
    if kind not in items.OUTPUTS:
        raise InputError("gpt-oss takes only messages, reasoning, calls and their outputs", "input")
    if (call_id := required(item.get("call_id"), str, "input.call_id")) not in names:
        raise InputError(f"a {kind} must follow the call with its call_id", "input")
    result = messages.result(
        f"functions.{names[call_id]}", required(items.output_text(item), str, "input.output")
    )
    # SGLang gives a result neither a channel nor a recipient.
    result.header = result.header[:1]
    return result


def _said(item: Object) -> HarmonyMessage:
    role, content = item.get("role"), item.get("content")
    if role not in ("user", "assistant", "system", "developer"):
        raise InputError("a message's role must be user, assistant, system or developer", "input")
    if isinstance(content, str):
        texts = [content]
    else:
        parts = (required(part, dict, "input.content") for part in array(content, "input.content"))
        texts = items.texts(
            [part for part in parts if part.get("type") in ("text", "input_text", "output_text")]
        )
    if role == "system":
        role, texts[:1] = "developer", [f"Instructions:\n{text}" for text in texts[:1]]
    if role == "assistant" and (phase := item.get("phase")) is not None:
        return messages.of_any_kind(role, texts, channel="final" if phase == "final_answer" else "commentary")
    return HarmonyMessage((Text(role),), texts)


def _without_old_reasoning(said: list[HarmonyMessage]) -> list[HarmonyMessage]:
    """The library drops reasoning only before the first answer, and only if the assistant last answered."""
    spoken = [message for message in said if _is_assistants(message)]
    has_ended = bool(spoken) and spoken[-1].is_answer
    first = next(at for at, message in enumerate(said) if message.is_answer) if has_ended else 0
    kept = [message for at, message in enumerate(said) if at >= first or not message.is_reasoning]
    for message in kept:
        message.is_reasoning = False
    return kept


def _is_assistants(message: HarmonyMessage) -> bool:
    author = message.header[0]
    return author == messages.ASSISTANT or (isinstance(author, Text) and author.text.startswith("assistant"))
