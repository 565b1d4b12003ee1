"""Translates for a live engine that lacks the route that a caller asked for.

One step rewrites the request for a route that the engine has, and another puts the engine's ids into the
reply that the caller expects. Both run like operations, but have no URL of their own. The path that the
caller asked for is in `Headers.path_parameter`.
"""

import contextlib
from typing import Any

import msgspec
import numpy as np

from tokmap import engines
from tokmap.engines.engine import Api, Lengths, Request
from tokmap.engines.live import EngineServer
from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.messages import MessagesRequest
from tokmap.engines.requests.responses import ResponsesRequest
from tokmap.errors import InputError, UnsupportedError
from tokmap.runtime import prompts
from tokmap.server.api import bodies, rates
from tokmap.server.api.call import BINARY, Call, Reply, json_reply
from tokmap.server.api.chats import chat_prompt
from tokmap.server.api.protocols import anthropic, responses
from tokmap.server.api.protocols.vllm import lax, render
from tokmap.server.models.catalog import Model

# The routes that can be answered from a list of ids, and the API of each one's requests.
APIS: dict[str, Api | None] = {
    "/v1/completions/render": None,
    **dict.fromkeys(["/v1/chat/completions/render", "/v1/chat/completions/input_tokens"], "chat"),
    **dict.fromkeys(["/encode", "/count"], "chat"),
    **dict.fromkeys(["/v1/messages/render", "/v1/messages/count_tokens"], "messages"),
    **dict.fromkeys(["/v1/responses/render", "/v1/responses/input_tokens"], "responses"),
}
_SCHEMAS: dict[Api, type[Request]] = {
    "chat": Chat,
    "messages": MessagesRequest,
    "responses": ResponsesRequest,
}
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal", "thinking", "tool_reference")
_MOST_PROMPTS = 64


class _Answered(render.RenderOptions, kw_only=True):
    """A request of any of those routes, to which the engine's ids have been added."""

    engine_ids: list[list[render.Id]]
    add_special_tokens: bool | None = None  # type: ignore[assignment]
    max_output_tokens: int | None = None
    truncation: str | None = None
    # These are of tokmap's own routes, and no engine has them.
    details: Any = msgspec.field(default=None, name="return")
    by_message: Any = None
    pair: Any = None
    truncate: Any = None
    parse_special_tokens: Any = True


def restate(call: Call) -> Reply:
    """A list of bodies for the engine's /tokenize. It is empty for a prompt that is ids already."""
    # The chat is converted with no budget.
    call.require_worker()
    api, fields = APIS[call.headers.path_parameter], call.parse(dict[str, Any])
    model = call.model(fields.get("model"))
    call.expect_each(len(call.body), rates.JSON_BYTE, rates.TEXT_JSON)
    for name in _unread(call, model):
        fields.pop(name, None)
    if api is None:
        return Reply(msgspec.json.encode(_prompts(fields)))
    server = engines.server_class(model.settings.engine)()
    restated = server.restate(model.engine, api, _request(call, model, api), fields)
    for message in restated["messages"]:
        parts = message.get("content")
        if isinstance(parts, list) and any(
            type(p) is dict and p.get("type") not in _TEXT_PARTS for p in parts
        ):
            raise UnsupportedError(f"its {server.tokenize} says nothing of media")
    body = msgspec.json.encode(restated)
    _check_faithful(call, model, server, api, body)
    return Reply(b"[%b]" % body)


def _unread(call: Call, model: Model) -> tuple[str, ...]:
    return model.engine.unknown_fields if call.headers.path_parameter.endswith("/render") else ()


def _request(call: Call, model: Model, api: Api) -> Request:
    request = lax.parse(call, _SCHEMAS[api])
    render.forget(_unread(call, model), request)
    return request


def _prompts(fields: dict[str, Any]) -> list[dict[str, Any]]:
    given = fields.get("prompt")
    texts = [each for each in (given if isinstance(given, list) else [given]) if isinstance(each, str)]
    if fields.get("suffix") is not None or fields.get("prompt_embeds") or len(texts) > _MOST_PROMPTS:
        raise UnsupportedError(f"its /tokenize can stand in only for up to {_MOST_PROMPTS} bare prompts")
    return [{"prompt": text, "add_special_tokens": fields.get("add_special_tokens", True)} for text in texts]


def _check_faithful(call: Call, model: Model, server: EngineServer, api: Api, restated: bytes) -> None:
    """An engine reads a few things differently on /tokenize. So does tokmap, which shows if they matter."""
    # A chat that tokmap cannot render is left to the engine.
    with contextlib.suppress(InputError):
        if model.engine.refusal:
            return
        asked: list[tuple[Api, Request]] = [
            (api, _request(call, model, api)),
            ("tokenize", bodies.parse(restated, server.tokenize_schema)),
        ]
        whole, counted = (
            prompts.ids(model.for_engine, chat_prompt(call, model, model.engine, *each)[1]) for each in asked
        )
        if not np.array_equal(whole, counted):
            raise UnsupportedError(f"its {server.tokenize} would read this request differently")


def reword(call: Call) -> Reply:
    """The caller's reply, from its request with `engine_ids`: for each prompt, all of its ids."""
    path, request = call.headers.path_parameter, lax.parse(call, _Answered)
    model, api = call.model(request.model), APIS[path]
    if request.details or request.by_message or request.truncate or request.return_token_offsets:
        raise UnsupportedError("it gives only the ids")
    if request.pair is not None or not request.parse_special_tokens:
        raise UnsupportedError("it takes neither `pair` nor `parse_special_tokens`")
    wanted = request.max_completion_tokens or request.max_output_tokens or request.max_tokens
    keep = -1 if request.truncation == "auto" else request.truncate_prompt_tokens
    usual = render.DEFAULT_COMPLETION_TOKENS if api is None else None
    lengths = Lengths(usual if wanted is None else wanted, "max_tokens", keep, request.truncation_side)
    renders = path.endswith("/render")
    cut = model.engine.cut(api, lengths) if renders or keep is not None else None
    batch = [np.array(ids, np.uint32) for ids in request.engine_ids]
    if cut and cut.keep is not None:
        adds = api is None if request.add_special_tokens is None else request.add_special_tokens
        if adds and not cut.side and any(len(ids) > cut.keep for ids in batch):
            raise UnsupportedError("its /tokenize does not say which tokens a truncation keeps")
        batch = [ids[cut.kept] for ids in batch]
    count = sum(map(len, batch))
    call.expect_each(count, rates.ID, rates.ID_JSON)
    if renders:
        return Reply(render.of_ids(call, model, api, request, lengths, batch), count)
    if path == "/encode" and call.headers.wants_binary:
        return Reply(batch[0].astype("<u4").tobytes(), count, content_type=BINARY)
    if path in ("/encode", "/count"):
        return json_reply({"ids": batch[0], "count": count} if path == "/encode" else {"count": count}, count)
    return anthropic.count_reply(count) if api == "messages" else responses.count_reply(count)
