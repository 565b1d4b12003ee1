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
from tokmap.engines.live import APIS, EngineServer
from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.messages import MessagesRequest
from tokmap.engines.requests.render import DEFAULT_COMPLETION_TOKENS, Id, RenderOptions, forget
from tokmap.engines.requests.responses import ResponsesRequest
from tokmap.errors import InputError, UnsupportedError
from tokmap.runtime.chats.cutting import Runnable
from tokmap.runtime.costs import rates
from tokmap.server.api import bodies, parts
from tokmap.server.api.call import Call, Reply, json_reply
from tokmap.server.api.protocols import anthropic, responses
from tokmap.server.api.protocols.vllm import lax, render
from tokmap.server.models.catalog import Model

_SCHEMAS: dict[Api, type[Request]] = {
    "chat": Chat,
    "messages": MessagesRequest,
    "responses": ResponsesRequest,
}


class _Answered(RenderOptions, kw_only=True):
    """A request of any of those routes, to which the engine's ids have been added."""

    engine_ids: list[list[Id]]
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
    server = engines.server_class(model.settings.engine)()
    if api is None:
        return json_reply(server.restate_prompts(fields))
    restated = server.restate(model.engine, api, _request(call, model, api), fields)
    server.check_only_text(restated)
    body = msgspec.json.encode(restated)
    _check_faithful(call, model, server, api, body)
    return Reply(b"[%b]" % body)


def _unread(call: Call, model: Model) -> tuple[str, ...]:
    return model.engine.unknown_fields if call.headers.path_parameter.endswith("/render") else ()


def _request(call: Call, model: Model, api: Api) -> Request:
    request = lax.parse(call, _SCHEMAS[api])
    forget(_unread(call, model), request)
    return request


def _check_faithful(call: Call, model: Model, server: EngineServer, api: Api, restated: bytes) -> None:
    """An engine reads a few things differently on /tokenize. So does tokmap, which shows if they matter."""
    # A chat that tokmap cannot render is left to the engine.
    with contextlib.suppress(InputError):
        if model.engine.refusal:
            return
        whole = call.steps(model).ids(api, _request(call, model, api))
        counted = call.steps(model).ids("tokenize", bodies.parse(restated, server.tokenize_schema))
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
    usual = DEFAULT_COMPLETION_TOKENS if api is None else None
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
        runs = [Runnable(ids, room=model.engine.output_length(api, lengths, len(ids))) for ids in batch]
        return render.reply(call, model, api, request, runs)
    if path in ("/encode", "/count"):
        return parts.ids_reply(call, batch[0]) if path == "/encode" else json_reply({"count": count}, count)
    return anthropic.count_reply(count) if api == "messages" else responses.count_reply(count)
