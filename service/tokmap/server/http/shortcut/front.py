"""What the front process's connections share."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from time import monotonic
from typing import Any, Protocol

from tokmap.server.api.call import Reply
from tokmap.server.http.head import Head
from tokmap.server.http.journal import Journal
from tokmap.server.http.shortcut.lanes import Lanes
from tokmap.server.service import Service

Message = MutableMapping[str, Any]
App = Callable[
    [Message, Callable[[], Awaitable[Message]], Callable[[Message], Awaitable[None]]], Awaitable[None]
]

_TICKS_PER_SWEEP = 5
# The short cut writes these itself.
_OWN_HEADERS = (b"content-length", b"content-type", b"x-request-id")


class _Connection(Protocol):
    def sweep(self, now: float) -> None: ...
    def close_when_idle(self) -> None: ...
    def forget(self) -> None: ...


class Front:
    def __init__(self, service: Service, application: App) -> None:
        self.service = service
        self._application = application
        self.loop = asyncio.get_running_loop()
        self.journal = Journal(service.zygote.snapshot.settings, service.tally)
        self.lanes = service.helpers = Lanes(service)
        self.connections: set[_Connection] = set()
        service.zygote.forget_requests = self._forget_requests

    def tick(self, count: int) -> None:
        self.lanes.tick()
        if count % _TICKS_PER_SWEEP == 0:
            now = monotonic()
            for connection in list(self.connections):
                connection.sweep(now)

    async def page(self, head: Head) -> tuple[Reply, list[tuple[bytes, bytes]]] | None:
        """The application's reply, and its further headers, or None if it has no such page."""
        if head.allowed():
            return None
        scope = {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.4"},
            "http_version": "1.1",
            "method": "GET",
            "path": head.path,
            "query_string": head.headers.query,
            "headers": [],
        }
        messages: list[Message] = []

        async def receive() -> Message:
            return {"type": "http.request"}

        async def send(message: Message) -> None:
            messages.append(message)

        await self._application(scope, receive, send)
        start, *bodies = messages
        if start["status"] in (401, 404):
            return None
        body = b"".join(message.get("body", b"") for message in bodies)
        reply = Reply(body, 0, start["status"], dict(start["headers"]).get(b"content-type", b"text/plain"))
        return reply, [header for header in start["headers"] if header[0] not in _OWN_HEADERS]

    def _forget_requests(self) -> None:
        for connection in self.connections:
            connection.forget()
