"""The OpenAPI document, from the routes' own schemas."""

from typing import Any, NamedTuple, get_type_hints

import msgspec

from tokmap.engines.requests.chat import TokenId
from tokmap.engines.requests.errors import ErrorReply
from tokmap.server.api.call import Route
from tokmap.server.api.native import schemas
from tokmap.server.api.routes import ROUTES
from tokmap.server.config.settings import Settings
from tokmap.server.models.snapshot import Snapshot

_ERRORS = {
    "4XX": "The request is bad, too large or unauthorized, its model is unknown, or the server is overloaded",
    "5XX": "The server is shutting down, or the request passed its deadline or killed its worker",
}
_ABOUT_ONE_MODEL = {"/info", "/tokenizer_info", "/engine"}
_TEXT = "Hello, world"
_IDS = [100, 101, 102]
# An example has the required fields and, if none of them is the input, the first of these that fits.
_INPUTS = {
    **dict.fromkeys(("text", "input", "prompt", "inputs", "content"), _TEXT),
    "texts": [_TEXT, "Goodbye"],
    "messages": [{"role": "user", "content": _TEXT}],
    "ids": _IDS,
    "tokens": _IDS,
}
_REQUIRED = _INPUTS | {"max_tokens": 64, "limit": 512}
_CHAT = [{"role": "user", "content": _TEXT}, {"role": "assistant", "content": "Hello."}]
# For the routes that this rule does not suit.
_EXAMPLES: dict[str, dict[str, Any]] = {
    "/decode/stream": {"ids": _IDS},
    "/next-turn": {"messages": _CHAT, "new_messages": [{"role": "user", "content": "Goodbye"}]},
    "/diff": {"a": {"messages": _CHAT[:1]}, "b": {"messages": [{"role": "user", "content": "Hello, all"}]}},
}


class Facts(NamedTuple):
    """What the document says of this server, all of which a reload can change."""

    needs_key: bool
    example_model: str | None


def facts_of(settings: Settings, snapshot: Snapshot | None) -> Facts:
    if snapshot is None:
        return Facts(bool(settings.api_key), None)
    # The first that takes chats, so that every example works.
    model = min(snapshot.models, key=lambda each: each.engine.refusal is not None, default=None)
    return Facts(bool(snapshot.keys), model.name if model else None)


def describe(facts: Facts) -> dict[str, Any]:
    return _Document(facts).describe()


class _Document:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._types: list[Any] = []
        # Filled in at the end, when msgspec describes all the types together.
        self._schemas: list[dict[str, Any]] = []

    def describe(self) -> dict[str, Any]:
        paths = {route.path: {route.method.lower(): self._route(route)} for route in ROUTES}
        for path in "/encode", "/count":
            paths[path]["post"]["requestBody"]["content"]["text/plain"] = {"schema": {"type": "string"}}
            paths[path]["post"]["parameters"] = [self._model_in_query("The model, for a text/plain body.")]
        for path in paths.keys() & _ABOUT_ONE_MODEL:
            paths[path]["get"]["parameters"] = [
                self._model_in_query("Needed when several models are served.")
            ]
        paths["/v1/models/{id}"]["get"]["parameters"] = [
            self._model_in_query("A served name.") | {"name": "id", "in": "path", "required": True}
        ]
        paths["/encode"]["post"]["responses"]["200"]["content"]["application/octet-stream"] = {
            "schema": {"type": "string", "format": "binary", "description": "Little-endian uint32 ids."}
        }
        paths |= self._probes()

        described, components = msgspec.json.schema_components(
            self._types, ref_template="#/components/schemas/{name}"
        )
        for schema, description in zip(self._schemas, described, strict=True):
            schema.update(description)
        document: dict[str, Any] = {"paths": paths, "components": {"schemas": components}}
        if self._facts.needs_key:
            document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            document["security"] = [{"key": []}]
        return document

    def _route(self, route: Route) -> dict[str, Any]:
        errors = self._json((ErrorReply, get_type_hints(route.error)["return"], route.other_errors))
        responses = {status: {"description": text, "content": errors} for status, text in _ERRORS.items()}
        operation = _operation(route.path, route.summary, self._json(route.reply), responses)
        if route.request is not None:
            content = self._json(route.request)
            example = _EXAMPLES.get(route.path) or _example(_flatten(route.request)[0])
            model = self._facts.example_model
            content["application/json"]["example"] = example if model is None else {"model": model, **example}
            operation["requestBody"] = {"required": True, "content": content}
        return operation

    def _model_in_query(self, description: str) -> dict[str, Any]:
        parameter = {"name": "model", "in": "query", "description": description, "schema": {"type": "string"}}
        model = self._facts.example_model
        return parameter if model is None else parameter | {"example": model}

    def _probes(self) -> dict[str, Any]:
        ok = self._json(schemas.ProbeReply)
        not_ready = {"503": {"description": "No worker, or shutting down", "content": self._json(ErrorReply)}}
        probes = [
            ("/health", "Whether the server is alive", ok, {}),
            ("/ready", "Whether the workers can answer", ok, not_ready),
            ("/metrics", "Prometheus metrics", {"text/plain": {"schema": {"type": "string"}}}, {}),
        ]
        return {probe[0]: {"get": _operation(*probe) | {"security": []}} for probe in probes}

    def _json(self, types: Any) -> dict[str, Any]:
        alternatives = []
        for alternative in dict.fromkeys(_flatten(types)):
            self._types.append(Any if alternative is None else alternative)
            self._schemas.append({})
            alternatives.append(self._schemas[-1])
        return {
            "application/json": {"schema": {"anyOf": alternatives} if alternatives[1:] else alternatives[0]}
        }


def _example(request: Any) -> dict[str, Any]:
    fields = {field.encode_name: field for field in msgspec.structs.fields(request)}
    example = {name: _REQUIRED[name] for name in _REQUIRED if name in fields and fields[name].required}
    if example.keys().isdisjoint(_INPUTS):
        example |= next(({name: _INPUTS[name]} for name in _INPUTS if name in fields), {})
    if "ids" in example and fields["ids"].type == list[list[TokenId]]:
        example["ids"] = [_IDS]
    return example


def _operation(path: str, summary: str, content: dict[str, Any], errors: dict[str, Any]) -> dict[str, Any]:
    return {
        "operationId": path[1:].replace("/", "_"),
        "summary": summary,
        "responses": {"200": {"description": "The answer", "content": content}, **errors},
    }


def _flatten(types: Any) -> list[Any]:
    return [leaf for part in types for leaf in _flatten(part)] if isinstance(types, tuple) else [types]
