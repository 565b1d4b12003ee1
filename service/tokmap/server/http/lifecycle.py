"""Runs the front process on uvicorn, from listening to draining."""

import asyncio
import functools
import gc
import logging
import os
import signal
import socket
import threading
import time
from pathlib import Path
from types import FrameType
from typing import Any, cast

import uvicorn

from tokmap.server import allocator
from tokmap.server.catalog import Catalog
from tokmap.server.file_guard import FileGuard
from tokmap.server.http.backlog import Backlog
from tokmap.server.http.connection import Connection
from tokmap.server.http.shortcut import App, Message, Receive, Send, ShortCut
from tokmap.server.settings import Settings
from tokmap.server.workers.zygote import Zygote, reap

log = logging.getLogger("tokmap")

_TICKS_PER_SWEEP = 5
_TICKS_PER_RELEASE = 100
# With the default of 700, hundreds of waiting requests would be walked again and again.
_OBJECTS_PER_COLLECTION = 20_000
# Enough for a large batch and its reply. It is released when the server has nothing to do.
_FRONT_FREE_BYTES = 64 << 20


async def listen(settings: Settings, models: Catalog, zygote: Zygote, guard: FileGuard) -> None:
    shortcut = ShortCut(settings, models, zygote, guard, _LazyApplication(settings))
    config = uvicorn.Config(
        shortcut,
        host=settings.host,
        port=settings.port,
        uds=settings.uds,
        ssl_certfile=settings.ssl_certfile,
        ssl_keyfile=settings.ssl_keyfile,
        timeout_keep_alive=settings.keep_alive,
        timeout_graceful_shutdown=round(settings.client_timeout),
        http=cast(Any, functools.partial(Connection, client_timeout=settings.client_timeout)),
        interface="asgi3",
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_config=None,
        log_level="warning",
    )
    try:
        await _Server(config, settings, shortcut, guard).serve()
    finally:
        shortcut.pool.close()


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, settings: Settings, shortcut: ShortCut, guard: FileGuard
    ) -> None:
        super().__init__(config)
        self._settings = settings
        self._shortcut = shortcut
        self._guard = guard
        self._refuse_from = 0.0

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        try:
            await asyncio.wait_for(self._shortcut.pool.started.wait(), 60)
        except TimeoutError:
            raise OSError("the workers did not start") from None
        await super().startup(sockets)
        protocol = functools.partial(cast(Any, self.config.http), self.config, self.server_state, {})
        self._backlogs = [Backlog(each, protocol, self.config.ssl) for each in self.servers[0].sockets]
        gc.freeze()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        gc.enable()
        allocator.keep_free(_FRONT_FREE_BYTES)
        self._shortcut.metrics.startup.set(_process_age())
        log.info("Listening on %s with %d worker(s)", self._address(), self._settings.workers)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for backlog in self._backlogs:
            backlog.close()
        await super().shutdown(sockets)

    async def on_tick(self, counter: int) -> bool:
        """uvicorn calls this ten times a second, and stops when it is true."""
        shortcut, now = self._shortcut, time.monotonic()
        self._guard.check()
        shortcut.pool.tick()
        if counter % _TICKS_PER_SWEEP == 0:
            reap()
            for connection in list(self.server_state.connections):
                cast(Connection, connection).sweep(now)
        if counter % _TICKS_PER_RELEASE == 0 and not shortcut.active:
            allocator.release_free()
        if shortcut.draining and now >= self._refuse_from:
            if not shortcut.refusing:
                log.info("Shutting down after %d accepted request(s)", shortcut.active)
            shortcut.refusing = True
            self.should_exit |= not shortcut.active
        return await super().on_tick(counter)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if not self._shortcut.draining:
            self._shortcut.draining = True
            # Load balancers take a moment to stop sending; someone at a terminal does not want to wait.
            self._refuse_from = time.monotonic() + (
                self._settings.drain_delay if sig == signal.SIGTERM else 0
            )
        elif sig == signal.SIGINT:
            self.should_exit = self.force_exit = True

    def _address(self) -> str:
        if self._settings.uds:
            return f"unix:{self._settings.uds}"
        host, port = self.servers[0].sockets[0].getsockname()[:2]
        return f"{'https' if self.config.ssl else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


class _LazyApplication:
    """Importing FastAPI takes longer than all the rest of start-up, so it waits for its first page."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._application: App | None = None
        self._building = threading.Lock()
        # A child forked in the middle of an import would inherit that module's lock.
        os.register_at_fork(
            before=self._building.acquire,
            after_in_parent=self._building.release,
            after_in_child=self._building.release,
        )

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        application = self._application or await asyncio.to_thread(self._build)
        await application(scope, receive, send)

    def _build(self) -> App:
        with self._building:
            from tokmap.server.http.application import Application

            self._application = self._application or Application(self._settings)
            return self._application


def _process_age() -> float:
    try:
        ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
    except OSError:
        # Without /proc: start-up is nearly all computation.
        return time.process_time()
    return time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
