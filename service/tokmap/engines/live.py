"""What tokmap asks of an engine's server while it runs: its settings, and the routes that give ids."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, ClassVar

import msgspec

from tokmap.engines.engine import Api, Engine, Request
from tokmap.engines.requests.chat import Chat

# Gives the JSON object at a path of the server, or an empty one if it has no such route.
Get = Callable[[str], Awaitable[dict[str, Any]]]


class Card(msgspec.Struct):
    """An entry of /v1/models."""

    id: str
    owned_by: str | None = None
    root: str | None = None
    # An adapter has one.
    parent: str | None = None
    max_model_len: int | None = None


class Published(msgspec.Struct):
    version: str | None
    # The model's Hub id or folder.
    source: str | None
    # By tokmap's names for them. None stands for a setting that the engine was not given.
    settings: dict[str, Any]
    # Anything else whose change may change the ids.
    fingerprint: object = None


class EngineServer:
    name: ClassVar[str]
    # Those of tokmap's routes that such a server may have too, with the same requests and replies.
    routes: ClassVar[frozenset[str]]
    # Its route for the ids of a prompt or a chat, which it always has.
    tokenize: ClassVar[str]
    # What that route reads of a chat.
    tokenize_schema: ClassVar[type[Chat]] = Chat
    # The routes, if it may have any, that give the ids of a whole request. A completion has no API.
    renders: ClassVar[Mapping[Api | None, str]] = {}

    async def read(self, get: Get, model: Card | None) -> Published:
        raise NotImplementedError

    def restate(self, engine: Engine, api: Api, request: Request, fields: dict[str, Any]) -> dict[str, Any]:
        """The body for `tokenize` that asks what this request does. `fields` is the request as it was sent.

        Raises UnsupportedError if there is none.
        """
        raise NotImplementedError
