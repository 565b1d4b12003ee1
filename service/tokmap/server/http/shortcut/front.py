"""Times out the front process's connections, and keeps their number within the limit on open files."""

import logging
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Protocol

from tokmap.server.metrics import processes
from tokmap.server.service import Service
from tokmap.server.workers.jobs import Answer
from tokmap.server.workers.loans import FILES_PER_LOAN

log = logging.getLogger("tokmap")

_TICKS_PER_SWEEP = 5
# Files that are kept for all else: listeners, models, children's sockets and a reload.
_OWN_FILES, _FILES_PER_WORKER, _FILES_PER_MODEL = 48, 6, 4
# Connections that uvicorn may accept past the limit, while those that were shed are closing.
_SLACK = 16
_SHED_SHARE = 1 / 16
_WARNING_SECONDS = 60


class _Connection(Protocol):
    expires: float

    def sweep(self, now: float) -> None: ...
    def fileno(self) -> int: ...
    def is_idle(self) -> bool: ...
    def has_unread_bytes(self) -> bool: ...
    def close_when_idle(self) -> None: ...
    def abort(self) -> None: ...


class Front:
    def __init__(self, service: Service, page: Callable[[str], Awaitable[Answer | None]]) -> None:
        self.service, self.page, self.loop = service, page, service.loop
        self.connections: set[_Connection] = set()
        # The descriptors of those without a transport: waiting to be started, or lent straight to a deputy.
        self.bare: set[int] = set()
        service.connections = self
        self._limit = processes.most_descriptors()
        own = _OWN_FILES + _FILES_PER_WORKER * service.served.settings.workers
        own += _FILES_PER_MODEL * len(list(service.served.snapshot.models))
        # A TLS connection on loan has a tunnel, with two ends.
        own += 2 * self._limit // FILES_PER_LOAN if service.served.settings.ssl_certfile else 0
        self._most = max(self._limit - own - _SLACK, self._limit // 2)
        self._warns_at = 0.0

    def __len__(self) -> int:
        return len(self.connections) + len(self.bare)

    def add(self, connection: _Connection) -> None:
        self.connections.add(connection)
        if connection.fileno() in self.bare:
            self.bare.remove(connection.fileno())
        elif not self.has_room() and len(self) > self._most + _SLACK:
            self._shed(connection, "new")

    def has_room(self) -> bool:
        """For one more connection. If not, closes some of the longest idle, so that there soon will be."""
        if len(self) < self._most:
            return True
        idle = sorted((each for each in self.connections if each.is_idle()), key=lambda each: each.expires)
        for connection in idle[: int(self._most * _SHED_SHARE) + 1]:
            if not connection.has_unread_bytes():
                self._shed(connection, "idle")
        return False

    def tick(self, count: int) -> None:
        if count % _TICKS_PER_SWEEP == 0:
            now = monotonic()
            for connection in list(self.connections):
                connection.sweep(now)

    def _shed(self, connection: _Connection, state: str) -> None:
        self.connections.discard(connection)
        connection.abort()
        self.service.tally.count("connections_shed", state)
        if monotonic() > self._warns_at:
            self._warns_at = monotonic() + _WARNING_SECONDS
            log.warning(
                "Closing %s connections to stay within the limit of %d open files", state, self._limit
            )
