"""What tokmap asks of an engine's server while it runs: its settings, and the routes that give ids."""

import contextlib
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, ClassVar

import msgspec

from tokmap.engines.engine import Api, Engine, Request
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.errors import UnsupportedError

# The routes that can be answered from a list of ids, and the API of each one's requests.
APIS: dict[str, Api | None] = {
    "/v1/completions/render": None,
    **dict.fromkeys(["/v1/chat/completions/render", "/v1/chat/completions/input_tokens"], "chat"),
    **dict.fromkeys(["/encode", "/count"], "chat"),
    **dict.fromkeys(["/v1/messages/render", "/v1/messages/count_tokens"], "messages"),
    **dict.fromkeys(["/v1/responses/render", "/v1/responses/input_tokens"], "responses"),
}
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal", "thinking", "tool_reference")
_MOST_PROMPTS = 64
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)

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


class Published(msgspec.Struct, frozen=True):
    """What a running engine says of itself. Two are equal until it is started in another way."""

    version: str | None
    # The model's Hub id or folder, if that can be read from here.
    source: str | None
    # By tokmap's names for them. None stands for a setting that the engine was not given.
    settings: Mapping[str, Any]
    # Anything else whose change may change the ids.
    fingerprint: object = None
    # The model's first, then its other names and its adapters'.
    names: tuple[str, ...] = ()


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
        """As the engine gives it, unchecked and without names."""
        raise NotImplementedError

    async def published(self, get: Get, model: Card | None, cards: list[Card]) -> Published:
        """With only what tokmap can use, and every setting's real value."""
        read = await self.read(get, model)
        settings = {**read.settings, "engine": self.name}
        if model and model.max_model_len:
            settings["max_model_len"] = model.max_model_len
        # A name with a wildcard would take requests that the engine does not.
        names = [card.id for card in ([model] if model else []) + cards if card.id and not is_glob(card.id)]
        version = read.version[:100] if isinstance(read.version, str) else None
        return Published(
            version, _usable(read.source), _known(settings), read.fingerprint, (*dict.fromkeys(names),)
        )

    def restate(self, engine: Engine, api: Api, request: Request, fields: dict[str, Any]) -> dict[str, Any]:
        """The body for `tokenize` that asks what this request does. `fields` is the request as it was sent.

        Raises UnsupportedError if there is none.
        """
        raise NotImplementedError

    def restate_prompts(self, fields: dict[str, Any]) -> list[dict[str, Any]]:
        """For a completion, one body for each of its prompts that is not ids already."""
        given = fields.get("prompt")
        texts = [each for each in (given if isinstance(given, list) else [given]) if isinstance(each, str)]
        if fields.get("suffix") is not None or fields.get("prompt_embeds") or len(texts) > _MOST_PROMPTS:
            raise UnsupportedError(f"its /tokenize can stand in only for up to {_MOST_PROMPTS} bare prompts")
        return [
            {"prompt": text, "add_special_tokens": fields.get("add_special_tokens", True)} for text in texts
        ]

    def check_only_text(self, restated: dict[str, Any]) -> None:
        for message in restated["messages"]:
            parts = message.get("content")
            if isinstance(parts, list) and any(
                type(p) is dict and p.get("type") not in _TEXT_PARTS for p in parts
            ):
                raise UnsupportedError(f"its {self.tokenize} says nothing of media")


def is_glob(alias: str) -> bool:
    return "*" in alias or "?" in alias


def _known(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A value that tokmap's flag does not take is left out, and the probes show whether it matters."""
    known = {}
    for name, value in settings.items():
        with contextlib.suppress(msgspec.ValidationError):
            known[name] = getattr(msgspec.convert({} if value is None else {name: value}, ChatOptions), name)
    return known


def _usable(source: object) -> str | None:
    if not isinstance(source, str):
        return None
    # The engine's working directory is not tokmap's, so only a whole path can be the same folder.
    is_folder = source.startswith("/") and os.path.isdir(source)  # noqa: PTH112 - never raises
    return source if is_folder or _HUB_ID.fullmatch(source) else None
