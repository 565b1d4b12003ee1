"""Reads the settings that an engine publishes, and compares them with the flags that the operator gave."""

import contextlib
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from tokmap import engines
from tokmap.engines.live import Card, EngineServer
from tokmap.server.api.native.following import Conflict
from tokmap.server.config.settings import ModelSettings
from tokmap.server.models.catalog import Learned, is_glob
from tokmap.verify.engine.link import Link, WrongKey
from tokmap.verify.engine.results import NoAnswer

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_TYPES = {field.name: field.type for field in msgspec.structs.fields(ModelSettings)}
_USUAL = ModelSettings()
_SHOWN_CHARACTERS = 200


class Reading(NamedTuple):
    """Two are equal until the engine is started in another way."""

    server: type[EngineServer]
    version: str | None
    learned: Learned
    fingerprint: object


class Mirror:
    """Tells whether a URL leads back to this server, under whatever name or through whatever proxy."""

    def __init__(self) -> None:
        self.request_id = f"tokmap-{os.urandom(8).hex()}"
        # How many requests for /ready have come with that id.
        self.seen = 0

    async def check(self, link: Link) -> None:
        before = self.seen
        with contextlib.suppress(NoAnswer):
            await link.get("/ready", self.request_id)
        if self.seen > before:
            raise NoAnswer("that URL leads to this tokmap itself")


async def read(link: Link, name: str | None, mirror: Mirror) -> Reading:
    """`name` is that of tokmap's model, which chooses among the engine's if it has several."""
    try:
        # Only another tokmap, or a server that wants a key, can be this one.
        if "layout_version" in await link.get("/version"):
            await mirror.check(link)
        cards = msgspec.convert((await link.get("/v1/models")).get("data"), list[Card])
    except WrongKey:
        await mirror.check(link)
        raise
    except msgspec.ValidationError:
        raise NoAnswer("its /v1/models is not a list of models") from None
    models = [card for card in cards if card.parent is None]
    model = next((card for card in models if card.id == name), models[0] if models else None)
    server = engines.server_class(model.owned_by if model else None)
    published = await server().read(link.get, model)
    settings = published.settings | {"engine": server.name}
    if model and model.max_model_len:
        settings["max_model_len"] = model.max_model_len
    # A name that stood for any text would take requests that the engine does not.
    names = [card.id for card in ([model] if model else []) + cards if card.id and not is_glob(card.id)]
    learned = Learned(_usable(published.source), tuple(dict.fromkeys(names)), _known(settings))
    version = published.version
    return Reading(
        server, version[:100] if isinstance(version, str) else None, learned, published.fingerprint
    )


def conflicts(learned: Learned, given: Mapping[str, Any]) -> list[Conflict]:
    return [
        Conflict(name, shown(given[name]), shown(value))
        for name, value in learned.settings.items()
        if name in given and given[name] != value
    ]


def adopted(learned: Learned, settings: ModelSettings, given: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: shown(value)
        for name, value in learned.settings.items()
        if name not in given and value == getattr(settings, name) != getattr(_USUAL, name)
    }


def shown(value: object) -> object:
    """A template is too long for a line of the log."""
    is_long = isinstance(value, str) and len(value) > _SHOWN_CHARACTERS
    return f"{str(value)[:_SHOWN_CHARACTERS]}... ({len(str(value)):,} characters)" if is_long else value


def _known(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A value that tokmap's flag does not take is left out, and the probes show whether it matters."""
    known = {}
    for name, value in settings.items():
        if name not in _TYPES:
            continue
        try:
            known[name] = getattr(_USUAL, name) if value is None else msgspec.convert(value, _TYPES[name])
        except msgspec.ValidationError:
            continue
    return known


def _usable(source: object) -> str | None:
    if not isinstance(source, str):
        return None
    # The engine's working directory is not tokmap's, so only a whole path can be the same folder.
    is_folder = source.startswith("/") and os.path.isdir(source)  # noqa: PTH112 - never raises
    return source if is_folder or _HUB_ID.fullmatch(source) else None
