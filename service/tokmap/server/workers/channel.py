"""The front process's end of the socket to one worker."""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from typing import cast

from tokmap.server.workers import wire, zygote

OnReport = Callable[["Channel", wire.Report, wire.Chunks], None]


class Channel(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, version: int, on_report: OnReport, on_close: Callable[["Channel"], None]) -> None:
        # The number of the snapshot that the worker serves.
        self.version = version
        self.on_report = on_report
        self.on_close = on_close
        # Zero until the worker has started.
        self.pid = 0
        self.worked_at = math.inf
        self._frames = wire.Frames()

    def send(self, order: wire.Order, chunks: wire.Chunks, size: int) -> None:
        # A socket that is closing is about to call `connection_lost`.
        if not self.transport.is_closing():
            self.transport.writelines([wire.frame(order, size), *chunks])

    def kill(self) -> None:
        zygote.kill(self.pid)
        self.close()

    def close(self) -> None:
        self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.on_close(self)

    def data_received(self, data: bytes) -> None:
        for head, chunks in self._frames.feed(data):
            self.on_report(self, wire.read_report(head), chunks)


class Stream:
    """The rest of a reply that is too long to hold. Its worker has left the pool, to wait on it."""

    def __init__(self, channel: Channel, on_close: Callable[[], None]) -> None:
        self._channel = channel
        self._on_close = on_close
        self._parts: deque[tuple[wire.Report, wire.Chunks]] = deque()
        self._arrived = asyncio.Event()
        self._alive = True
        # Set with the last part.
        self.tokens: int | None = None
        channel.on_report, channel.on_close = self._on_report, self._on_lost

    async def next(self) -> wire.Chunks:
        """Raises EOFError if the worker has died, and ConnectionError if its operation has failed."""
        while not self._parts:
            if not self._alive:
                raise EOFError
            self._arrived.clear()
            if not self._channel.transport.is_closing():
                self._channel.transport.resume_reading()
            await self._arrived.wait()
        report, chunks = self._parts.popleft()
        if report.outcome is wire.Outcome.DONE and report.reply.status == 200:
            self.tokens = report.reply.tokens
        elif report.outcome is not wire.Outcome.PART:
            raise ConnectionError("the operation failed")
        return chunks

    def close(self) -> None:
        if self._alive:
            self._channel.kill()
        self._on_close()

    def _on_report(self, channel: Channel, report: wire.Report, chunks: wire.Chunks) -> None:
        self._parts.append((report, chunks))
        channel.transport.pause_reading()
        self._arrived.set()

    def _on_lost(self, _channel: Channel) -> None:
        self._alive = False
        self._arrived.set()
