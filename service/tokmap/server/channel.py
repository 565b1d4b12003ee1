"""The front's end of one worker's socket."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable
from typing import NamedTuple, cast

from tokmap.server import wire
from tokmap.server.operation import Reply


class Answer(NamedTuple):
    """A reply whose body is in `chunks`."""

    reply: Reply
    chunks: wire.Chunks


class Channel(asyncio.Protocol):
    def __init__(
        self,
        on_report: Callable[["Channel", wire.Report, wire.Chunks], None],
        on_close: Callable[["Channel"], None],
    ) -> None:
        self._on_report = on_report
        self._on_close = on_close
        # Zero until the worker has started.
        self.pid = 0
        self._partial_head = b""
        self._report: wire.Report | None = None
        self._chunks: wire.Chunks = []
        self._missing = 0

    def send(self, order: wire.Order, chunks: wire.Chunks, size: int) -> None:
        # A socket that is closing is about to call `connection_lost`.
        if not self._transport.is_closing():
            self._transport.writelines([wire.frame(order, size), *chunks])

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)
        self.close()

    def close(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_close(self)

    def data_received(self, data: bytes) -> None:
        chunk: bytes | memoryview = data
        if self._report is None:
            data = self._partial_head = self._partial_head + data
            if len(data) < wire.LENGTHS.size:
                return
            head_size, self._missing = wire.LENGTHS.unpack_from(data)
            body_start = wire.LENGTHS.size + head_size
            if len(data) < body_start:
                return
            self._report = wire.read_report(data[wire.LENGTHS.size : body_start])
            self._partial_head = b""
            chunk = memoryview(data)[body_start:]
        self._chunks.append(chunk)
        self._missing -= len(chunk)
        if not self._missing:
            report, chunks = self._report, self._chunks
            self._report, self._chunks = None, []
            self._on_report(self, report, chunks)
