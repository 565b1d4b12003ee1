"""Runs the front process on uvicorn, from listening to draining."""

import asyncio
import functools
import gc
import logging
import os
import signal
import socket
import time
from types import FrameType
from typing import Any, cast

import uvicorn

from tokmap.server import allocator, background
from tokmap.server.config.configuration import Configuration, Flags
from tokmap.server.http.hosts import SameLoop
from tokmap.server.http.shortcut.backlog import Backlog
from tokmap.server.http.shortcut.connection import Connection
from tokmap.server.http.shortcut.front import App, Front
from tokmap.server.metrics import processes
from tokmap.server.service import Service
from tokmap.server.workers.zygote import Zygote, reap

log = logging.getLogger("tokmap")

# With the default of 700, hundreds of waiting requests would be walked again and again.
_OBJECTS_PER_COLLECTION = 20_000
# Enough for a large batch and its reply. It is released when the server has nothing to do.
_FRONT_FREE_BYTES = 32 << 20


async def listen(flags: Flags, configuration: Configuration, zygote: Zygote) -> None:
    service = Service(flags, configuration, zygote)
    try:
        await _Server(service).serve()
    finally:
        service.close()


class _Server(uvicorn.Server):
    """uvicorn listens, and gives each connection to the protocol that its `http` option names."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._settings = settings = service.zygote.snapshot.settings
        application = _LazyApplication(service)
        self._front = Front(service, application)
        self._protocol = functools.partial(Connection, self._front)
        self._refuse_from = 0.0
        config = uvicorn.Config(
            application,
            host=settings.host,
            port=settings.port,
            uds=settings.uds,
            ssl_certfile=settings.ssl_certfile,
            ssl_keyfile=settings.ssl_keyfile,
            http=cast(Any, self._protocol),
            interface="asgi3",
            ws="none",
            lifespan="off",
            proxy_headers=False,
            access_log=False,
            log_config=None,
            log_level="warning",
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await self._service.wait_for_workers()
        await super().startup(sockets)
        self._backlogs = [Backlog(each, self._protocol, self.config.ssl) for each in self.servers[0].sockets]
        loop = asyncio.get_running_loop()
        signal.signal(signal.SIGHUP, lambda *_: loop.call_soon_threadsafe(self._service.reloader.ask))
        self._service.on_tick = self._tick
        gc.freeze()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        gc.enable()
        allocator.keep_free(_FRONT_FREE_BYTES)
        self._service.startup_seconds = processes.age()
        log.info("Listening on %s with %d worker(s)", self._address(), self._settings.workers)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for backlog in self._backlogs:
            backlog.close()
        for connection in list(self._front.connections):
            connection.close_when_idle()
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if not self._service.draining:
            self._service.draining = True
            # Load balancers take a moment to stop sending; someone at a terminal does not want to wait.
            self._refuse_from = time.monotonic() + self._settings.drain_delay * (sig == signal.SIGTERM)
        elif sig == signal.SIGINT:
            self.should_exit = self.force_exit = True

    def _tick(self, count: int) -> None:
        service, lanes = self._service, self._front.lanes
        self._front.tick(count)
        if os.getpid() == 1:
            # In a container, the children of a dead zygote become this process's.
            reap()
        if not service.draining:
            return
        lanes.recall()
        if time.monotonic() >= self._refuse_from and not lanes.has_lent():
            if not service.refusing:
                log.info("Shutting down after %d accepted request(s)", service.active)
            service.refusing = True
            self.should_exit |= not service.active and not service.dispatcher.ledger.replies

    def _address(self) -> str:
        if self._settings.uds:
            return f"unix:{self._settings.uds}"
        host, port = self.servers[0].sockets[0].getsockname()[:2]
        return f"{'https' if self.config.ssl else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


class _LazyApplication:
    """Importing FastAPI takes longer than all the rest of start-up, so it waits for its first page."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._built = functools.cache(lambda: background.start(self._build))

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        application = await asyncio.wrap_future(self._built())
        await application(scope, receive, send)

    def _build(self) -> App:
        with background.no_fork:
            from tokmap.server.http.application import Application

            application = Application(SameLoop(self._service))
            application.openapi()
            return application
