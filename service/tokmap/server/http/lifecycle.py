"""Runs the front process on uvicorn, from listening until the last request is answered at shutdown."""

import asyncio
import functools
import gc
import logging
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import TYPE_CHECKING, Any, cast

import uvicorn

from tokmap.server import allocator, background
from tokmap.server.http import listeners
from tokmap.server.http.shortcut import tls
from tokmap.server.http.shortcut.backlog import Backlog
from tokmap.server.http.shortcut.connection import Connection
from tokmap.server.http.shortcut.front import Front
from tokmap.server.metrics import processes
from tokmap.server.models.served import Served
from tokmap.server.service import Service
from tokmap.server.workers.jobs import Answer
from tokmap.server.workers.zygote import Zygote, reap

if TYPE_CHECKING:
    from tokmap.server.http.application import Application

log = logging.getLogger("tokmap")

# With the default of 700, hundreds of waiting requests would be walked again and again.
_OBJECTS_PER_COLLECTION = 20_000
# Enough for a large batch and its reply. It is released when the server has nothing to do.
_FRONT_FREE_BYTES = 32 << 20


async def listen(served: Served, zygote: Zygote) -> None:
    service = Service(served, zygote)
    try:
        lifecycle = _Lifecycle(service)
        await service.wait_for_workers()
        with listeners.listening(served.settings) as sockets:
            await lifecycle.run(sockets)
    finally:
        service.close()


class _Lifecycle:
    """uvicorn serves the sockets, and gives each connection to the protocol that its `http` option names."""

    def __init__(self, service: Service) -> None:
        self._service, self._settings = service, service.served.settings
        application = _LazyApplication(service)
        self._front = Front(service, application.page)
        self._tls = tls.context_of(self._settings)
        handshakes = ThreadPoolExecutor(self._settings.workers, "tokmap-tls")
        self._protocol = (
            functools.partial(tls.TlsConnection, self._front, self._tls, handshakes)
            if self._tls
            else functools.partial(Connection, self._front)
        )
        config = uvicorn.Config(
            application,
            http=cast(Any, lambda **_: self._protocol()),
            backlog=listeners.BACKLOG,
            interface="asgi3",
            ws="none",
            lifespan="off",
            proxy_headers=False,
            access_log=False,
            log_config=None,
            log_level="warning",
        )
        self._server = uvicorn.Server(config)
        self._backlogs: list[Backlog] = []
        self._refuse_from = 0.0

    async def run(self, sockets: list[socket.socket]) -> None:
        service, loop = self._service, self._service.loop
        address = listeners.address_of(sockets[0], bool(self._tls))
        serving = asyncio.create_task(self._server.serve(sockets))
        while not self._server.started and not serving.done():
            await asyncio.sleep(0)
        # These replace the handlers that uvicorn has just set, which would stop it without draining.
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            signal.signal(number, lambda number, _: loop.call_soon_threadsafe(self._on_signal, number))
        self._backlogs = [Backlog(self._front, each, self._protocol, lends=not self._tls) for each in sockets]
        service.on_tick = self._tick
        gc.freeze()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        gc.enable()
        allocator.keep_free(_FRONT_FREE_BYTES)
        service.startup_seconds = processes.age()
        log.info("Listening on %s with %d worker(s)", address, self._settings.workers)
        await serving

    def _on_signal(self, number: int) -> None:
        if number == signal.SIGHUP:
            self._service.served.reload_soon()
        elif not self._service.draining:
            self._service.draining = True
            self._service.deputies.dismiss(for_good=True)
            # Load balancers take a moment to stop sending; someone at a terminal does not want to wait.
            self._refuse_from = monotonic() + self._settings.drain_delay * (number == signal.SIGTERM)
        elif number == signal.SIGINT:
            self._stop()

    def _tick(self, count: int) -> None:
        service = self._service
        self._front.tick(count)
        if os.getpid() == 1:
            # In a container, the children of a dead zygote become this process's.
            reap()
        if service.draining and monotonic() >= self._refuse_from and not service.deputies.have_loans():
            if not service.refusing:
                log.info("Shutting down after %d accepted request(s)", len(service.exchanges))
            service.refusing = True
            if not service.exchanges and not service.dispatcher.ledger.replies.total:
                self._stop()

    def _stop(self) -> None:
        while self._backlogs:
            self._backlogs.pop().close()
        for connection in list(self._front.connections):
            connection.close_when_idle()
        self._server.should_exit = True


class _LazyApplication:
    """Importing FastAPI takes longer than all the rest of start-up, so it waits for its first page."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._built = functools.cache(lambda: background.start(self._build))

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await (await asyncio.wrap_future(self._built()))(scope, receive, send)

    async def page(self, path: str) -> Answer | None:
        return await (await asyncio.wrap_future(self._built())).page(path)

    def _build(self) -> "Application":
        with background.no_fork:
            from tokmap.server.http.application import Application
            from tokmap.server.http.host import Host

            application = Application(Host({}, self._service))
            application.openapi()
            return application
