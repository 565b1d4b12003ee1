"""uvicorn's HTTP/1.1 protocol, with the limits on slow and greedy clients that it lacks."""

import asyncio
import math
from collections.abc import Sized
from time import monotonic
from typing import Any, cast

import httptools
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 << 10

# The messages with which a request's task is cancelled.
CLIENT_LEFT = "client left"
CLIENT_TOO_SLOW = "client too slow"


class _Flow(FlowControl):
    """Reads no further while pipelined requests wait, which uvicorn would queue without bound."""

    pipeline: Sized = ()

    def resume_reading(self) -> None:
        if self.read_paused and not self.pipeline:
            super().resume_reading()


class _Transport:
    """Sends a reply's head with its body, which uvicorn would write with a second system call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self.is_closing = transport.is_closing
        self._held: bytes | None = None
        self.hold_next_write = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self.hold_next_write:
            self._held, self.hold_next_write = data, False
        elif self._held is None:
            self._transport.write(data)
        else:
            head, self._held = self._held, None
            self._transport.writelines((head, data))


class Connection(HttpToolsProtocol):
    """A request finds its connection in `scope["state"]`."""

    def __init__(self, *args: Any, client_timeout: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.app_state = {"connection": self}
        # The task of a request that is being received or worked on, which is cancelled if the client goes.
        self.task: asyncio.Task[Any] | None = None
        self._client_timeout = client_timeout
        self._receiving = False
        self._expires = monotonic() + self.timeout_keep_alive
        self._unread_expires = math.inf
        self._head_bytes = 0

    def sweep(self, now: float) -> None:
        """Enforces the timeouts. One timer for all connections costs less than several for each request."""
        if not self.transport.get_write_buffer_size():
            self._unread_expires = math.inf
        elif now > self._unread_expires:
            self.transport.abort()
        else:
            self._unread_expires = min(self._unread_expires, now + self._client_timeout)

        answering = self.cycle is not None and not self.cycle.response_complete
        if now < self._expires or self.pipeline:
            return
        if not answering:
            self.transport.close()
        elif self._receiving and self.task and self.cycle.more_body:
            self.task.cancel(CLIENT_TOO_SLOW)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _Transport(transport))
        self.flow = flow = _Flow(transport)
        flow.pipeline = self.pipeline

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self.task:
            self.task.cancel(CLIENT_LEFT)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                data = self._decline_upgrade(data[upgrade.args[0] :])
            except httptools.HttpParserError:
                self.send_400_response("The request is not valid HTTP/1.1.")
                return
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are longer than {MAX_HEAD_BYTES} bytes.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._receiving = True
        self._expires = monotonic() + self._client_timeout
        self._unread_expires = math.inf

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        # uvicorn would copy a chunk into a bytearray and out again. One added to empty bytes is not copied.
        if not self.cycle.body:
            self.cycle.body = b""  # type: ignore[assignment]
        elif isinstance(self.cycle.body, bytes):
            self.cycle.body = bytearray(self.cycle.body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._receiving = False
        self._head_bytes = 0
        self._expires = monotonic() + self.timeout_keep_alive

    def on_response_complete(self) -> None:
        if self.transport.is_closing():
            return
        if self.pipeline:
            self._start_asgi_task(*self.pipeline.pop())
            self._expires = monotonic() + self._client_timeout
        elif not self._receiving:
            self._expires = monotonic() + self.timeout_keep_alive
        self.flow.resume_reading()

    def _should_upgrade(self) -> bool:
        # Makes uvicorn leave such a request to `_decline_upgrade`.
        return True

    def _decline_upgrade(self, rest: bytes) -> bytes:
        """The request without the offer, which made the parser skip its body. Java's client makes one."""
        method = self.parser.get_method()
        if method == b"CONNECT":
            self.send_400_response("CONNECT is not supported.")
            return b""
        lines = [b"%b %b HTTP/1.1" % (method, self.url)]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        return b"\r\n".join([*lines, b"", rest])
