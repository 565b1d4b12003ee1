"""Reads the settings that an engine publishes, and compares them with the flags that the operator gave."""

import contextlib
import os
from collections.abc import Mapping
from typing import Any

import msgspec

from tokmap import engines
from tokmap.engines.live import Card, EngineServer, Published
from tokmap.server.api.native.following import Conflict
from tokmap.server.config.settings import ModelSettings
from tokmap.verify.engine.link import Link, WrongKey
from tokmap.verify.engine.results import NoAnswer

_USUAL = ModelSettings()
_SHOWN_CHARACTERS = 200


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


async def read(link: Link, name: str | None, mirror: Mirror) -> tuple[EngineServer, Published]:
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
    server = engines.server_class(model.owned_by if model else None)()
    return server, await server.published(link.get, model, cards)


def conflicts(learned: Published, given: Mapping[str, Any]) -> list[Conflict]:
    return [
        Conflict(name, shown(given[name]), shown(value))
        for name, value in learned.settings.items()
        if name in given and given[name] != value
    ]


def adopted(learned: Published, settings: ModelSettings, given: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: shown(value)
        for name, value in learned.settings.items()
        if name not in given and value == getattr(settings, name) != getattr(_USUAL, name)
    }


def shown(value: object) -> object:
    """A template is too long for a line of the log."""
    is_long = isinstance(value, str) and len(value) > _SHOWN_CHARACTERS
    return f"{str(value)[:_SHOWN_CHARACTERS]}... ({len(str(value)):,} characters)" if is_long else value
