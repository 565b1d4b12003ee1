"""A client's messages, rewritten as vLLM and then transformers rewrite them before a template sees them."""

from collections.abc import Sequence
from typing import Any

from tokmap.chat import pictures
from tokmap.chat.checks import array, json_only, optional, required
from tokmap.chat.renderer import Message
from tokmap.engines.requests.chat import BILLING_HEADER
from tokmap.engines.vllm import tools
from tokmap.engines.vllm.pictures import in_text
from tokmap.errors import InputError, UnsupportedError

Part = dict[str, Any]

_TEXT_KEY_BY_TYPE = {
    "text": "text",
    "input_text": "text",
    "output_text": "text",
    "refusal": "refusal",
    "thinking": "thinking",
}
_MEDIA = (
    *("image_url", "input_image", "image_pil", "image_embeds", "audio_url", "input_audio", "audio_embeds"),
    *("video_url", "video_embeds", "prompt_embeds", "file", "input_file"),
)
# A text part hands on to the template only the keys that no kind of part defines.
_STANDARD_PART_KEYS = frozenset(
    {
        "type",
        "text",
        "refusal",
        "thinking",
        "closed",
        "name",
        "data",
        "uuid",
        "prompt_cache_breakpoint",
        *_MEDIA,
    }
) - {"input_image", "prompt_embeds", "input_file"}


def rewritten(
    messages: object,
    *,
    as_parts: bool,
    knows_developer: bool,
    picture: str | None = None,
    sorts_calls: bool = True,
    joins_results: bool = True,
) -> list[Message]:
    """With `as_parts`, content becomes a list of parts; without, one string.

    `picture` is what stands for a picture in such a string. Without it, pictures are refused.
    `sorts_calls` puts the keys of tool calls in the order that vLLM's validation leaves.
    `joins_results` makes a tool's result one string even with `as_parts`, if it is all text.
    """
    results = []
    has_developer = False
    for message in array(messages, "messages"):
        # Most of a long chat is a role and a string, which need no rewriting.
        if type(message) is dict and len(message) == 2:
            role, content = message.get("role"), message.get("content")
            if type(content) is type(role) is str and (
                role == "user"
                or role == "assistant"
                or (role == "system" and not content.startswith(BILLING_HEADER))
            ):
                text = [{"type": "text", "text": content}] if as_parts else content
                results.append({"role": role, "content": text})
                continue
        elif type(message) is dict and len(message) == 3 and joins_results:
            # And most of an agent's is calls and their results.
            role, content = message.get("role"), message.get("content")
            if role == "tool" and type(content) is type(call_id := message.get("tool_call_id")) is str:
                results.append({"role": "tool", "content": content, "tool_call_id": call_id})
                continue
            if role == "assistant" and type(content) is str and (calls := message.get("tool_calls")):
                text = [{"type": "text", "text": content}] if as_parts else content
                calls = tools.calls(calls, f"messages[{len(results)}].tool_calls", sorts_calls)
                results.append({"role": "assistant", "content": text, "tool_calls": calls})
                continue
        results.append(_message(message, as_parts, picture, sorts_calls, f"messages[{len(results)}]"))
        if not joins_results and message["role"] == "tool":
            results[-1]["content"] = _parts(message, "tool", picture, "messages")
        has_developer |= message["role"] == "developer"
    if not results:
        raise InputError("messages must not be empty", "messages")
    return _developer_as_system(results) if has_developer and not knows_developer else results


def _message(message: Message, as_parts: bool, picture: str | None, sorts_calls: bool, param: str) -> Message:
    if type(message) is not dict or type(role := message.get("role")) is not str:
        role = required(required(message, dict, param).get("role"), str, f"{param}.role")
    result: Message = {"role": role, "content": _content(message, role, as_parts, picture, param)}
    if len(message) == 2 and "content" in message:
        return result
    if role == "assistant":
        if message.get("tool_calls"):
            result["tool_calls"] = tools.calls(message["tool_calls"], f"{param}.tool_calls", sorts_calls)
        if (reasoning := _reasoning(message, param)) is not None:
            result = {"thinking": reasoning, **result, "reasoning": reasoning, "reasoning_content": reasoning}
    elif role == "tool" and (call_id := optional(message, "tool_call_id", str, f"{param}.")) is not None:
        result["tool_call_id"] = call_id
    for key in ("name", "task"):
        if isinstance(message.get(key), str):
            result[key] = message[key]
    if role == "developer" and message.get("tools") is not None:
        result["tools"] = tools.developer_definitions(message["tools"], f"{param}.tools")
    return result


def _reasoning(message: Message, param: str) -> str | None:
    key = "reasoning" if message.get("reasoning") is not None else "reasoning_content"
    return optional(message, key, str, f"{param}.") if key in message else None


def _content(
    message: Message, role: str, as_parts: bool, picture: str | None, param: str
) -> str | list[Part]:
    content = message.get("content")
    if type(content) is str and role == "tool":
        return content
    parts = _parts(message, role, picture, param)
    if as_parts:
        return _joined(parts) if role == "tool" and all(part["type"] == "text" for part in parts) else parts
    text = "\n".join([each for part in parts if (each := part.get("text", part.get("name")))])
    if picture and (count := sum(part["type"] == "image" for part in parts)):
        return in_text(text, picture, count, param)
    return text


def _parts(message: Message, role: str, picture: str | None, param: str) -> list[Part]:
    content = message.get("content")
    refusal = message.get("refusal")
    if role == "assistant" and not content and refusal and isinstance(refusal, str):
        content = refusal
    if content is None:
        return []
    if isinstance(content, str):
        content = [content]
    elif not isinstance(content, list | tuple):
        raise InputError(f"{param}.content must be a string or a list of parts", f"{param}.content")
    parts = []
    for index, given in enumerate(content):
        text = (
            given.get("text")
            if type(given) is dict and len(given) == 2 and given.get("type") == "text"
            else given
        )
        if type(text) is str and role != "system":
            parts.append({"type": "text", "text": text})
        elif part := _part(given, role, picture, f"{param}.content[{index}]"):
            parts.append(part)
    return parts


def _part(given: str | Part, role: str, picture: str | None, param: str) -> Part | None:
    if isinstance(given, str):
        given = {"type": "text", "text": given}
    kind = optional(required(given, dict, param), "type", str, f"{param}.")
    if kind == "tool_reference":
        return {"type": kind, "name": required(given.get("name"), str, f"{param}.name")}
    if kind not in _TEXT_KEY_BY_TYPE:
        if picture and pictures.is_picture(given):
            return {"type": "image"} | _further_keys(given, param)
        raise _not_text(given, param)

    key = _TEXT_KEY_BY_TYPE[kind]
    text = optional(given, key, str, f"{param}.")
    if text is None:
        return None
    if role == "system" and kind == "text" and text.startswith(BILLING_HEADER):
        text = text.partition("\n")[2]
        if not text:
            return None
    part = {"type": "text", "text": text}
    if len(given) > 2:
        part |= _further_keys(given, param)
    return part


def _further_keys(part: Part, param: str) -> Part:
    return json_only({key: value for key, value in part.items() if key not in _STANDARD_PART_KEYS}, param)


def _not_text(part: Part, param: str) -> InputError | UnsupportedError:
    # A media part may leave its type out and be known by its key.
    kind = part.get("type") or next((key for key in _MEDIA if key in part), None)
    if kind in _MEDIA:
        return pictures.refusal(kind, param)
    known = ", ".join([*_TEXT_KEY_BY_TYPE, "tool_reference"])
    return InputError(f"{param}.type must be one of {known}", f"{param}.type")


def _joined(content: str | Sequence[Part]) -> str:
    return (
        content if isinstance(content, str) else "\n".join(part["text"] for part in content if "text" in part)
    )


def _developer_as_system(messages: list[Message]) -> list[Message]:
    for message in messages:
        if message["role"] == "developer":
            message["role"] = "system"
            message.pop("tools", None)
    if all(message["role"] != "system" for message in messages[1:]):
        return messages
    texts = [_joined(message["content"]) for message in messages if message["role"] == "system"]
    system = {"role": "system", "content": "\n\n".join(filter(None, texts))}
    return [system, *(message for message in messages if message["role"] != "system")]
