"""The front's end of one worker's socket."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable
from typing import NamedTuple, cast

from tokmap.server.api.call import Reply
from tokmap.server.workers import wire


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
        rest = memoryview(self._partial_head + data)
        self._partial_head = b""
        while rest:
            if self._report is None:
                whole = len(rest) >= wire.LENGTHS.size
                head_size, self._missing = wire.LENGTHS.unpack_from(rest) if whole else (0, 0)
                body_start = wire.LENGTHS.size + head_size
                if len(rest) < body_start:
                    self._partial_head = bytes(rest)
                    return
                self._report = wire.read_report(rest[wire.LENGTHS.size : body_start])
                rest = rest[body_start:]
            chunk, rest = rest[: self._missing], rest[self._missing :]
            self._chunks.append(chunk)
            self._missing -= len(chunk)
            if not self._missing:
                report, chunks = self._report, self._chunks
                self._report, self._chunks = None, []
                self._on_report(self, report, chunks)
