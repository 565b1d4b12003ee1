"""Where the application finds its service: on its own event loop, or on a thread that it starts."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Protocol, TypeVar

import uvloop

from tokmap.server.config.configuration import Flags, resolve
from tokmap.server.config.settings import Settings
from tokmap.server.http.journal import Journal
from tokmap.server.metrics import processes
from tokmap.server.models.snapshot import Snapshot, first_snapshot
from tokmap.server.service import Service
from tokmap.server.workers import worker
from tokmap.server.workers.zygote import Zygote

T = TypeVar("T")
Step = Callable[[Service, Journal], Awaitable[T]]


class Host(Protocol):
    settings: Settings

    async def run(self, step: Step[T]) -> T:
        """Runs a step on the service's event loop."""

    def snapshot(self) -> Snapshot | None:
        """What is being served, once the service has started."""

    async def start(self) -> object: ...

    async def stop(self) -> None: ...


class SameLoop:
    def __init__(self, service: Service) -> None:
        self.settings = service.zygote.snapshot.settings
        self._service = service
        self._journal = Journal(self.settings, service.tally)

    async def run(self, step: Step[T]) -> T:
        return await step(self._service, self._journal)

    def snapshot(self) -> Snapshot:
        return self._service.zygote.snapshot

    async def start(self) -> None:
        pass

    async def stop(self) -> None:
        pass


class OwnThread:
    """Starts for the lifespan, or else for the first request: a mounted application has no lifespan.

    Its own loop keeps the service whole under a host that has several loops, or one for each request.
    """

    def __init__(self, flags: Flags) -> None:
        self._flags = flags
        self._configuration = resolve(flags)
        self.settings = self._configuration.settings
        self._lock = threading.Lock()
        self._started: Future[tuple[asyncio.AbstractEventLoop, SameLoop, asyncio.Event]] | None = None
        self._thread: threading.Thread | None = None

    async def run(self, step: Step[T]) -> T:
        loop, inner, _ = await self.start()
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(inner.run(step), loop))

    def snapshot(self) -> Snapshot | None:
        started = self._started
        return started.result()[1].snapshot() if started and started.done() else None

    async def start(self) -> tuple[asyncio.AbstractEventLoop, SameLoop, asyncio.Event]:
        with self._lock:
            if not (started := self._started):
                self._started = started = Future()
                started.set_running_or_notify_cancel()
                self._thread = threading.Thread(target=self._main, args=[started], name="tokmap", daemon=True)
                self._thread.start()
        return started.result() if started.done() else await asyncio.wrap_future(started)

    async def stop(self) -> None:
        loop, _, stopping = await self.start()
        with self._lock:
            thread, self._started = self._thread, None
        assert thread
        loop.call_soon_threadsafe(stopping.set)
        await asyncio.to_thread(thread.join)

    def _main(self, started: Future[tuple[asyncio.AbstractEventLoop, SameLoop, asyncio.Event]]) -> None:
        async def serve(zygote: Zygote) -> None:
            service, stopping = Service(self._flags, self._configuration, zygote), asyncio.Event()
            try:
                await service.wait_for_workers()
                service.startup_seconds = processes.age()
                started.set_result((asyncio.get_running_loop(), SameLoop(service), stopping))
                await stopping.wait()
            finally:
                service.close()

        try:
            uvloop.run(serve(Zygote(first_snapshot(self.settings), {"worker": worker.work})))
        except BaseException as error:
            if started.done():
                raise
            self._started = None
            started.set_exception(error)
