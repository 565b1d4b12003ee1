"""Two ways to run the service behind the FastAPI application.

Under `tokmap serve` it shares the application's event loop. Under `create_app` it has a thread of its own.
"""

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


class SameLoop:
    def __init__(self, service: Service) -> None:
        self.settings, self.service = service.served.settings, service

    async def run(self, step: Step) -> None:
        await step(self.service)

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
        self.settings = resolve(flags).settings
        self.service: Service | None = None
        self._lock = threading.Lock()
        self._started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] | None = None
        self._thread: threading.Thread | None = None

    async def run(self, step: Step) -> None:
        """On the service's event loop."""
        loop, _ = await self.start()
        assert self.service
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(step(self.service), loop))

    async def start(self) -> tuple[asyncio.AbstractEventLoop, asyncio.Event]:
        with self._lock:
            if not (started := self._started):
                self._started = started = Future()
                started.set_running_or_notify_cancel()
                self._thread = threading.Thread(target=self._main, args=[started], name="tokmap", daemon=True)
                self._thread.start()
        return started.result() if started.done() else await asyncio.wrap_future(started)

    async def stop(self) -> None:
        loop, stopping = await self.start()
        with self._lock:
            thread, self._started, self.service = self._thread, None, None
        assert thread
        loop.call_soon_threadsafe(stopping.set)
        await asyncio.to_thread(thread.join)

    def _main(self, started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]]) -> None:
        async def serve(served: Served, zygote: Zygote) -> None:
            service, stopping = Service(served, zygote), asyncio.Event()
            try:
                await service.wait_for_workers()
                self.service, service.startup_seconds = service, processes.age()
                started.set_result((asyncio.get_running_loop(), stopping))
                await stopping.wait()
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
