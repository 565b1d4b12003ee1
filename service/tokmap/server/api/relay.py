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
from tokmap.engines.engine import Api, Request
from tokmap.engines.live import APIS, EngineServer
from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.messages import MessagesRequest
from tokmap.engines.requests.reading import bodies
from tokmap.engines.requests.render import Answered, forget
from tokmap.engines.requests.responses import ResponsesRequest
from tokmap.errors import InputError, UnsupportedError
from tokmap.runtime.chats import cutting
from tokmap.runtime.costs import rates
from tokmap.server.api import parsing, parts
from tokmap.server.api.call import Call, Reply, json_reply
from tokmap.server.api.protocols import anthropic, responses
from tokmap.server.api.protocols.vllm import render
from tokmap.server.models.catalog import Model

_SCHEMAS: dict[Api, type[Request]] = {
    "chat": Chat,
    "messages": MessagesRequest,
    "responses": ResponsesRequest,
}


class _Answered(Answered, kw_only=True):
    """These fields are of tokmap's own routes, and no engine has them."""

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
    request = parsing.as_engine(call, _SCHEMAS[api])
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
    """The caller's reply, from its request with the engine's ids."""
    path, request = call.headers.path_parameter, parsing.as_engine(call, _Answered)
    model, api = call.model(request.model), APIS[path]
    if request.details or request.by_message or request.truncate or request.return_token_offsets:
        raise UnsupportedError("it gives only the ids")
    if request.pair is not None or not request.parse_special_tokens:
        raise UnsupportedError("it takes neither `pair` nor `parse_special_tokens`")
    batch = cutting.answered(call.steps(model), api, request, checks=path.endswith("/render"))
    if path.endswith("/render"):
        return render.reply(call, model, api, request, batch)
    count = len(batch[0].ids)
    if path in ("/encode", "/count"):
        return (
            parts.ids_reply(call, batch[0].ids) if path == "/encode" else json_reply({"count": count}, count)
        )
    return anthropic.count_reply(count) if api == "messages" else responses.count_reply(count)
