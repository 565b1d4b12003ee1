"""Runs the service behind the FastAPI application."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future

import uvloop

from tokmap.server.config.configuration import Flags, resolve
from tokmap.server.metrics import processes
from tokmap.server.models.served import Served
from tokmap.server.service import Service
from tokmap.server.workers import worker
from tokmap.server.workers.zygote import Zygote

Step = Callable[[Service], Coroutine[None, None, None]]


class Host:
    """Starts for the lifespan, or else for the first request: a mounted application has no lifespan.

    Its own loop keeps the service whole under a server that has several loops, or one for each request.
    """

    def __init__(self, flags: Flags, service: Service | None = None) -> None:
        """Under `tokmap serve`, the `service` is running already."""
        self._flags, self.service = flags, service
        self.settings = service.served.settings if service else resolve(flags).settings
        self._lock = threading.Lock()
        self._started: Future[Service] | None = None
        self._thread: threading.Thread | None = None

    async def run(self, step: Step) -> None:
        """On the service's event loop."""
        service = self.service or await self.start()
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(step(service), service.loop))

    async def start(self) -> Service:
        with self._lock:
            if not (started := self._started):
                self._started = started = Future()
                started.set_running_or_notify_cancel()
                self._thread = threading.Thread(target=self._main, args=[started], name="tokmap", daemon=True)
                self._thread.start()
        return await asyncio.wrap_future(started)

    async def stop(self) -> None:
        service = await self.start()
        with self._lock:
            thread, self._started, self.service = self._thread, None, None
        assert thread
        service.loop.call_soon_threadsafe(self._stopping.set)
        await asyncio.to_thread(thread.join)

    def _main(self, started: Future[Service]) -> None:
        async def serve(served: Served, zygote: Zygote) -> None:
            service, self._stopping = Service(served, zygote), asyncio.Event()
            try:
                await service.wait_for_workers()
                self.service, service.startup_seconds = service, processes.age()
                started.set_result(service)
                await self._stopping.wait()
            finally:
                service.close()

        try:
            served = Served(resolve(self._flags))
            uvloop.run(serve(served, Zygote(served, {"worker": worker.work})))
        except BaseException as error:
            if started.done():
                raise
            self._started = None
            started.set_exception(error)
