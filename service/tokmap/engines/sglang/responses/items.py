"""The parts of a Responses request's items that SGLang reads alike for every model."""

import base64
import json
import zlib
from typing import Any

import orjson

from tokmap.chat.checks import array, required
from tokmap.chat.renderer import Budget, OverBudget
from tokmap.engines.sglang.chats import Object, json_object, reread
from tokmap.errors import InputError

CALLS = ("function_call", "custom_tool_call")
OUTPUTS = ("function_call_output", "custom_tool_call_output")
# SGLang's `encrypted_content` is the reasoning, compressed, after this.
_PACKED = "sglang-reasoning-v1."
# Prose compresses about threefold, and a model that repeats itself far more.
_MOST_EXPANSION = 200


def check_arguments(items: list[Object]) -> None:
    """Those of a call that was cut short may be anything."""
    for at, item in enumerate(items):
        given = item.get("arguments")
        if item.get("type") != "function_call" or isinstance(given, dict | None):
            continue
        is_cut = item.get("status") in ("incomplete", "in_progress")
        if not isinstance(given, str) or not (is_cut or not given.strip() or json_object(given) is not None):
            raise InputError(f"input[{at}]: a function_call's arguments must be a JSON object", "input")


def arguments(call: Object) -> str:
    if call["type"] == "custom_tool_call":
        return json.dumps({"input": call.get("input") or ""}, ensure_ascii=False)
    given = call.get("arguments")
    return orjson.dumps(reread(given)).decode() if isinstance(given, dict) else given or "{}"


def texts(parts: Any) -> list[str]:
    objects = (part for part in array(parts or [], "input") if isinstance(part, dict))
    return [required(part.get("text", ""), str, "input.text") for part in objects]


def output_text(item: Object) -> Any:
    output = item.get("output", "")
    return "".join(texts(output)) if isinstance(output, list) else output


def packed_reasoning(item: Object, budget: Budget | None) -> str:
    """Empty if SGLang did not write it."""
    if not isinstance(blob := item.get("encrypted_content"), str) or not blob.startswith(_PACKED):
        return ""
    if budget:
        raise OverBudget
    unpacker = zlib.decompressobj()
    try:
        text = unpacker.decompress(
            base64.urlsafe_b64decode(blob[len(_PACKED) :]), _MOST_EXPANSION * len(blob)
        )
        if not unpacker.unconsumed_tail:
            return text.decode() if unpacker.eof else ""
    except (ValueError, zlib.error):
        return ""
    raise InputError(f"an encrypted_content unpacks to over {_MOST_EXPANSION} times its size", "input")
