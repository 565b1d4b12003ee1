"""One client's connection to the front process. It takes one request at a time."""

import asyncio
import contextlib
import enum
import fcntl
import math
import socket
import termios
from collections.abc import Coroutine
from time import monotonic
from typing import Any, cast

from tokmap.server.api.call import Reply
from tokmap.server.http import journal
from tokmap.server.http.exchange import UNMATCHED
from tokmap.server.http.front_exchange import FrontExchange
from tokmap.server.http.head import Head
from tokmap.server.http.shortcut import eager, framing
from tokmap.server.http.shortcut.framing import NotHttp
from tokmap.server.http.shortcut.front import Front
from tokmap.server.workers.jobs import Answer, whole
from tokmap.server.workers.ledger import Hold
from tokmap.server.workers.loans import MAX_BODY_BYTES, Ending
from tokmap.server.workers.wire import Chunks

_WRITE_BYTES = 512 << 10
_RESET_SECONDS = 0.02
_LONGEST_STREAK = 1024


class State(enum.Enum):
    IDLE = "between requests, for up to --keep-alive"
    HEAD = "part of a head has arrived"
    BODY = "the exchange waits for more of the body"
    RUNNING = "the exchange has the whole request, and nothing is expected of the client"
    SENDING = "the reply is going out"
    DROPPING = "a refusal has been sent, and the rest of its request's body is read and dropped"
    PIPELINED = "the next request has arrived already, and starts in the next turn of the loop"
    LENT = "a deputy reads and answers"


IDLE, HEAD, BODY, RUNNING, SENDING, DROPPING, PIPELINED, LENT = State


class Connection(asyncio.Protocol):
    """The short cut's `Client`, for each of its exchanges in turn."""

    # Up to this many bytes may wait for the end of the loop's turn. A socket that is lent must have none.
    _write_behind = 1

    def __init__(self, front: Front) -> None:
        self._front, self._settings = front, front.service.served.settings
        self._reader = framing.Reader()
        self._enter(IDLE, self._settings.keep_alive)
        # How a deputy left the connection, if one had it before this object was made.
        self.last_loan: tuple[Ending, bytes] | None = None
        # A deputy gets the connection after this many requests in a row that it could have answered.
        self._streak, self._streak_needed = 0, 1
        self._closes = self._ended = self._paused = self._blocked = self._owes_continue = False
        # Whether the "H" that every reply starts with has been sent ahead.
        self._has_probed = False
        self._task: asyncio.Task[None] | None = None
        # What the exchange is waiting for, which is more of the body or room to write.
        self._wakes: asyncio.Future[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(self._write_behind, 0)
        self._front.add(self)
        if self.last_loan:
            self.take_back(*self.last_loan)

    def connection_lost(self, exc: Exception | None) -> None:
        self._front.connections.discard(self)
        if self._task:
            self._task.cancel()

    def pause_writing(self) -> None:
        self._blocked = True

    def resume_writing(self) -> None:
        self._blocked = False
        self._wake()

    def data_received(self, data: bytes) -> None:
        self._reader.unread += data
        if self._state is IDLE or self._state is HEAD:
            self._start_request()
        elif self._state is DROPPING:
            self._proceed()
        else:
            self._wake()
            if len(self._reader.unread) > framing.MAX_HEAD_BYTES:
                self._pause()

    def eof_received(self) -> bool:
        self._ended = True
        self._wake()
        if self._state in (IDLE, HEAD, DROPPING):
            self._close()
        elif self._state is RUNNING:
            self.sweep(0)
            self._front.loop.call_later(_RESET_SECONDS, self.sweep, 0)
        return True

    # For the exchange.

    async def read(self) -> bytes:
        reader = self._reader
        if self._owes_continue:
            self._owes_continue = False
            self._write([b"HTTP/1.1 100 Continue\r\n\r\n"])
        try:
            while reader.in_body:
                if body := reader.read_body():
                    return body
                if reader.in_body:
                    await self._wait_for_body()
        except (NotHttp, TimeoutError):
            reader.in_body, self._closes = False, True
            raise
        self._state, self.expires = RUNNING, math.inf
        if self._paused and not reader.unread:
            # To see whether the client leaves.
            self._resume()
        return b""

    async def page(self, head: Head) -> Answer | None:
        return await self._front.page(head.path) if head.method in ("GET", "HEAD") else None

    def start(self, answer: Answer, request_id: bytes) -> None:
        if self._owes_continue:
            # Refused before it has sent its body, the client may send it yet, or not.
            self._reader.in_body, self._closes = False, True
        self._closes |= self._front.service.draining
        self._is_chunked = bool(answer.rest) and not self._head.old_version
        if self._is_chunked:
            answer.headers += ((b"transfer-encoding", b"chunked"),)
        self._reply_head = framing.reply_head(answer, request_id, self._closes)[self._has_probed :]
        self._has_probed = False
        self._enter(SENDING, self._settings.client_timeout + (self._settings.deadline if answer.rest else 0))

    async def send(self, chunks: Chunks, is_last: bool) -> None:
        if self._head.method == "HEAD":
            chunks.clear()
        elif self._is_chunked:
            if size := sum(map(len, chunks)):
                chunks[:] = b"%x\r\n" % size, *chunks, b"\r\n"
            chunks.append(b"0\r\n\r\n" * is_last)
        chunks.reverse()
        batch: Chunks = [self._reply_head]
        self._reply_head = b""
        # No faster than the client reads, so that nothing but the reply itself is held.
        while batch or chunks:
            size = 0
            while chunks and size < _WRITE_BYTES:
                batch.append(chunks.pop())
                size += len(batch[-1])
            self._write(batch)
            batch = []
            while self._blocked:
                await self._wait()

    def peer(self) -> object:
        return self._transport.get_extra_info("peername")

    # For the front.

    def sweep(self, now: float) -> None:
        """Enforces the timeouts. One timer for all connections costs less than several for each request."""
        if now > self.expires:
            if self._state is BODY:
                self._wake()
            else:
                self.abort()
        elif self._ended and self._state is RUNNING and not self._transport.is_closing():
            # A client that has stopped sending may wait for its reply, or be gone. Only writing tells which:
            # one that is gone answers with a reset.
            if not self._has_probed:
                self._has_probed = True
                self._write([b"H"])
            elif self._socket().getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                self.abort()

    def is_idle(self) -> bool:
        return self._state is IDLE or self._state is HEAD

    def has_unread_bytes(self) -> bool:
        return not self._transport.is_closing() and any(
            fcntl.ioctl(self.fileno(), termios.FIONREAD, bytes(4))
        )

    def close_when_idle(self) -> None:
        self._closes = True
        if self.is_idle():
            self._close()

    def abort(self) -> None:
        self._transport.abort()

    # For the deputies.

    def fileno(self) -> int:
        return self._socket().fileno()

    def take_back(self, ending: Ending, unsent: bytes) -> None:
        if self._transport.is_closing():
            return
        self.last_loan = None
        self._closes |= ending is Ending.CLOSE
        if ending is Ending.TOO_MUCH:
            self._streak_needed = min(self._streak_needed * 4, _LONGEST_STREAK)
        with contextlib.suppress(OSError):
            # The deputy may have been waiting for a long body.
            self._socket().setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)
        self._enter(SENDING, self._settings.client_timeout)
        self._task = eager.start(self._then_proceed(self._send_rest(unsent)))

    async def _send_rest(self, unsent: bytes) -> None:
        with Hold(self._front.service.dispatcher.ledger.replies) as held:
            held.resize(len(unsent) + self._transport.get_write_buffer_size())
            self._write([unsent])
            while self._blocked:
                await self._wait()

    # From one request to the next.

    def _start_request(self) -> None:
        if self._state is PIPELINED and self._transport.is_closing():
            return
        try:
            head = self._reader.read_head()
        except NotHttp as error:
            self._reject(error)
            return
        if head:
            self._head, self._owes_continue = head, head.expects_continue
            self._closes |= head.closes
            self._streak = self._streak + 1 if head.is_usual and head.length <= MAX_BODY_BYTES else 0
            self._state, self.expires = RUNNING, math.inf
            self._task = eager.start(
                self._then_proceed(FrontExchange(self._front.service, head, self).live())
            )
        elif self._ended:
            self._close()
        elif self._state is PIPELINED and not self._reader.unread:
            self._proceed()
        elif self._state is not HEAD and self._reader.unread:
            self._enter(HEAD, self._settings.client_timeout)
            self._resume()

    async def _then_proceed(self, step: Coroutine[Any, Any, None]) -> None:
        try:
            await step
        except Exception as error:
            if not isinstance(error, ConnectionError):
                self._front.loop.call_exception_handler({"message": "Unexpected error", "exception": error})
            self.abort()
        else:
            self._proceed()

    def _proceed(self) -> None:
        reader = self._reader
        try:
            if reader.in_body:
                reader.read_body()
        except NotHttp:
            self._close()
            return
        if reader.in_body and not self._ended:
            self._state = DROPPING
            self._resume()
        elif self._closes or (self._ended and not reader.unread) or self._transport.is_closing():
            self._close()
        elif reader.unread:
            # One request for each turn of the loop, so that a pipeline holds up no one.
            self._enter(PIPELINED, math.inf)
            self._front.loop.call_soon(self._start_request)
        elif self._streak >= self._streak_needed and self._lend():
            self._streak = 0
            self._enter(LENT, math.inf)
        else:
            self._enter(IDLE, self._settings.keep_alive)
            self._resume()

    def _reject(self, error: NotHttp) -> None:
        """What is not HTTP has no head, and so no exchange."""
        reply = Reply(error.message.encode(), status=400, content_type=b"text/plain; charset=utf-8")
        self._front.service.tally.count_request(UNMATCHED, reply, 0, len(reply.body), 0)
        self._write([framing.reply_head(whole(reply), journal.new_id(), True), reply.body])
        self._enter(SENDING, self._settings.client_timeout)
        self._close()

    async def _wait_for_body(self) -> None:
        if self._ended:
            raise ConnectionError
        if self._state is not BODY:
            self._enter(BODY, self._settings.client_timeout)
        elif monotonic() > self.expires:
            raise TimeoutError
        self._resume()
        await self._wait()

    def _enter(self, state: State, seconds: float) -> None:
        self._state, self.expires = state, monotonic() + seconds

    def _wait(self) -> asyncio.Future[None]:
        self._wakes = self._front.loop.create_future()
        return self._wakes

    def _wake(self) -> None:
        if self._wakes and not self._wakes.done():
            self._wakes.set_result(None)

    # The transport. TLS replaces the first three.

    def _lend(self) -> bool:
        if is_lent := self._front.service.deputies.lend(self):
            self._pause()
        return is_lent

    def _write(self, chunks: Chunks) -> None:
        if not self._transport.is_closing():
            self._transport.writelines(chunks)

    def _close(self) -> None:
        self._transport.close()

    def _socket(self) -> socket.socket:
        return cast(socket.socket, self._transport.get_extra_info("socket"))

    def _pause(self) -> None:
        if not self._paused and not self._transport.is_closing():
            self._paused = True
            self._transport.pause_reading()

    def _resume(self) -> None:
        if self._paused and not self._ended and not self._transport.is_closing():
            self._paused = False
            self._transport.resume_reading()
