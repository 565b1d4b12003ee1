"""One client's connection to the front process. It takes one request at a time."""

import asyncio
import math
from collections.abc import Coroutine
from time import monotonic
from typing import Any, cast

from tokmap.server.api.call import Exceeded, Reply
from tokmap.server.http.exchange import PROBES, Exchange, no_route, probe
from tokmap.server.http.head import Head
from tokmap.server.http.shortcut import framing
from tokmap.server.http.shortcut.framing import END_OF_HEAD, ChunkedBody, NotHttp, known_heads
from tokmap.server.http.shortcut.front import Front
from tokmap.server.http.shortcut.outbox import Outbox
from tokmap.server.workers.jobs import Answer
from tokmap.server.workers.wire import Chunks

_RESET_SECONDS = 0.02
_LONGEST_STREAK = 1024


class Connection(asyncio.Protocol):
    def __init__(self, front: Front, **_of_uvicorn: object) -> None:
        self._front = front
        self._service = front.service
        self._settings = front.service.zygote.snapshot.settings
        # What has arrived of the next request.
        self._input = b""
        # The body that is arriving: how many more bytes, or its chunks. It is dropped if `_sink` is None.
        self._missing = 0
        self._chunked: ChunkedBody | None = None
        self._sink: Exchange | None = None
        # From a request's head to its reply's last byte.
        self._busy = False
        self._exchange: Exchange | None = None
        self._held = 0
        self._task: asyncio.Task[None] | None = None
        self._closes = self._ended = self._paused = False
        self._expires = monotonic() + self._settings.keep_alive
        # A lane gets the connection after this many requests in a row that it could have answered.
        self._streak, self._streak_needed = 0, 1

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._outbox = Outbox(self.transport)
        self._front.connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._front.connections.discard(self)
        self._outbox.clear()
        if self._task:
            self._task.cancel()
        self._release()

    def pause_writing(self) -> None:
        self._outbox.is_blocked = True

    def resume_writing(self) -> None:
        self._outbox.is_blocked = False
        self._outbox.flush()

    def eof_received(self) -> bool:
        self._ended = True
        if not self._busy or self._sink or self._settings.ssl_certfile:
            return False
        self._probe_if_ended()
        return True

    def data_received(self, data: bytes) -> None:
        if self._missing or self._chunked:
            self._receive(data, 0)
            return
        was_empty = not self._input
        self._input += data
        if not self._busy:
            self._start(was_empty)
        elif len(self._input) > framing.MAX_HEAD_BYTES:
            self._pause()

    def sweep(self, now: float) -> None:
        """Enforces the timeouts. One timer for all connections costs less than several for each request."""
        if now > self._expires and self._sink:
            self._missing, self._chunked, self._closes = 0, None, True
            self._answer(self._sink, self._sink.too_slow())
        elif now > self._expires or self._outbox.was_reset():
            self.transport.abort()

    def close_when_idle(self) -> None:
        self._closes = True
        if not self._busy:
            self.transport.close()

    def forget(self) -> None:
        """In a forked process: drops the copies of a request and of its reply."""
        self._outbox.clear()
        if self._exchange:
            self._exchange.forget()

    def take_back(self, unsent: bytes, unread: bytes, was_too_much: bool) -> None:
        """From a lane."""
        if was_too_much:
            self._streak_needed = min(self._streak_needed * 4, _LONGEST_STREAK)
        self._input = unread
        self._send_held(unsent)

    def _start(self, is_first_read: bool) -> None:
        data = self._input
        end = data.find(END_OF_HEAD) + 4
        try:
            if end == 3 or data[0] == 13:
                self._wait_for_head(is_first_read)
                return
            head = known_heads.get(data[:end]) or framing.read_head(data[:end])
        except NotHttp as error:
            self._reject(error)
            return
        service, stop, tried = self._service, end + head.length, False
        if head.is_plain and stop <= len(data) and not service.draining:
            assert head.route
            dispatcher = service.dispatcher
            if dispatcher.may_be_inline(head.route, head.length) and service.zygote.snapshot.accepts(
                head.keys
            ):
                started = monotonic()
                try:
                    if reply := dispatcher.inline.run_now(head.route, head.headers, data[end:stop]):
                        request_id = self._front.journal.request_id(head)
                        self._front.journal.record(
                            head, request_id, reply, head.length, len(reply.body), started
                        )
                        self._input = data[stop:]
                        self._streak += 1
                        self._send_held(framing.whole_reply(reply, request_id))
                        return
                except Exceeded:
                    tried = True
        elif (
            head.path in ("/health", "/ready") and head.method == "GET" and not (head.length or head.chunked)
        ):
            # Not by a task: under overload, every turn of the loop is long.
            self._input, self._streak = data[end:], 0
            self._closes |= head.closes
            self._send_other(head, probe(service, head.path), [])
            return
        self._begin(head, tried)
        self._receive(data, end)

    def _wait_for_head(self, is_first_read: bool) -> None:
        if self._input.startswith(b"\r\n"):
            # Some clients end a body with a blank line.
            self._input = self._input.lstrip(b"\r\n")
            self._proceed()
            return
        framing.check_unfinished(self._input, parse=is_first_read or END_OF_HEAD in self._input)
        if is_first_read:
            self._expires = monotonic() + self._settings.client_timeout
        if self._ended:
            self.transport.close()
        self._resume()

    def _begin(self, head: Head, tried_inline: bool) -> None:
        self._input, self._busy = b"", True
        self._closes |= head.closes
        self._missing, self._chunked = head.length, ChunkedBody() if head.chunked else None
        self._expires = monotonic() + self._settings.client_timeout
        self._streak = self._streak + 1 if self._front.lanes.could_answer(head) else 0
        if not head.route:
            # A client that is refused before it has sent its body may send it yet, or not.
            self._closes |= head.expects_continue
            self._soon(self._answer_other(head))
            return
        self._exchange = self._sink = exchange = Exchange(
            self._service, self._front.journal, head, head.route
        )
        if tried_inline:
            exchange.skip_inline()
        if refusal := exchange.begin():
            if head.expects_continue:
                self._missing, self._chunked, self._closes = 0, None, True
            self._answer(exchange, refusal)
        elif head.expects_continue:
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _receive(self, data: bytes, start: int) -> None:
        if chunked := self._chunked:
            try:
                chunk = chunked.feed(data[start:])
            except NotHttp as error:
                self._reject(error)
                return
            self._closes |= chunked.lost_the_next
            self._chunked = None if chunked.is_complete else chunked
        else:
            stop = min(start + self._missing, len(data))
            chunk = data[start:stop]
            self._missing -= len(chunk)
            self._input = data[stop:]
        if (sink := self._sink) and chunk and (refusal := sink.add(chunk)):
            self._answer(sink, refusal)
        if self._missing or self._chunked:
            self._resume()
            if self._ended:
                self.transport.close()
        elif not (sink := self._sink):
            self._proceed()
        elif answer := sink.at_once():
            self._answer(sink, answer)
        else:
            self._sink, self._expires = None, math.inf
            self._soon(self._wait_for_answer(sink))

    async def _wait_for_answer(self, exchange: Exchange) -> None:
        self._probe_if_ended()
        answer = await exchange.answer()
        if not answer.rest:
            self._answer(exchange, answer)
            return
        self._expires = monotonic() + self._settings.deadline + self._settings.client_timeout
        is_chunked = not exchange.head.old_version
        lines = b"transfer-encoding: chunked\r\n" * is_chunked + self._closing_line()
        opening = [framing.reply_head(answer.reply, exchange.request_id, lines)]
        chunks: Chunks | None = answer.chunks
        try:
            while chunks is not None:
                size = sum(map(len, chunks))
                sent = asyncio.Event()
                framed = [b"%x\r\n" % size, *chunks, b"\r\n"] if is_chunked and size else list(chunks)
                chunks.clear()
                self._outbox.send([*opening, *framed], sent.set)
                opening, framed = [], []
                await sent.wait()
                chunks = await exchange.more()
        except ConnectionError:
            self.transport.abort()
        else:
            self._outbox.send([b"0\r\n\r\n"] * is_chunked, self._finish)

    async def _answer_other(self, head: Head) -> None:
        service = self._service
        headers: list[tuple[bytes, bytes]] = []
        reads = head.method in ("GET", "HEAD")
        if reads and head.path in PROBES:
            reply = await service.metrics() if head.path == "/metrics" else probe(service, head.path)
        elif reads and (page := await self._front.page(head)):
            reply, headers = page
        else:
            reply, headers = no_route(service, head)
        self._send_other(head, reply, headers)

    def _send_other(self, head: Head, reply: Reply, headers: list[tuple[bytes, bytes]]) -> None:
        lines = (
            b"content-length: %d\r\n" % len(reply.body) + framing.header_lines(headers) + self._closing_line()
        )
        opening = framing.reply_head(reply, self._front.journal.request_id(head), lines)
        self._send_held(opening + reply.body * (head.method != "HEAD"))

    def _answer(self, exchange: Exchange, answer: Answer) -> None:
        self._sink = None
        if not (self._missing or self._chunked):
            self._expires = monotonic() + self._settings.client_timeout
        lines = b"content-length: %d\r\n" % sum(map(len, answer.chunks)) + self._closing_line()
        self._outbox.send(
            [framing.reply_head(answer.reply, exchange.request_id, lines), *answer.chunks], self._finish
        )

    def _send_held(self, data: bytes) -> None:
        """A reply that no exchange accounts for."""
        outbox = self._outbox
        if outbox.has_probed or outbox.is_blocked:
            outbox.send([data], self._finish)
        else:
            self.transport.write(data)
            if not outbox.is_blocked:
                self._busy = False
                self._proceed()
                return
            outbox.send([], self._finish)
        if outbox.is_blocked:
            self._busy, self._held = True, len(data)
            self._service.dispatcher.ledger.replies += self._held
            self._expires = monotonic() + self._settings.client_timeout

    def _closing_line(self) -> bytes:
        self._closes |= self._service.draining
        return b"connection: close\r\n" * self._closes

    def _reject(self, error: NotHttp) -> None:
        was_answered = self._busy and not self._sink
        self._missing, self._chunked, self._sink, self._closes, self._busy = 0, None, None, True, True
        if was_answered:
            self.transport.close()
            return
        reply = Reply(str(error).encode(), status=400, content_type=b"text/plain; charset=utf-8")
        lines = b"content-length: %d\r\nconnection: close\r\n" % len(reply.body)
        self._send_held(framing.reply_head(reply, self._front.journal.new_id(), lines) + reply.body)

    def _finish(self) -> None:
        self._release()
        self._busy = False
        self._proceed()

    def _release(self) -> None:
        self._service.dispatcher.ledger.replies -= self._held
        exchange, self._exchange, self._sink, self._task, self._held = self._exchange, None, None, None, 0
        if exchange:
            exchange.close()

    def _proceed(self) -> None:
        """Goes on to the next request, once this one has been both read and answered."""
        if self._busy or self._missing or self._chunked:
            return
        if self._closes or (self._ended and not self._input):
            self.transport.close()
        elif self._input:
            # One request for each turn of the loop, so that a pipeline holds up no one.
            self._busy, self._expires = True, math.inf
            self._front.loop.call_soon(self._start_next)
        elif self._streak >= self._streak_needed and self._front.lanes.lend(self):
            self._streak, self._busy, self._expires = 0, True, math.inf
            self._pause()
        else:
            self._expires = monotonic() + self._settings.keep_alive
            if self._paused:
                self._resume()

    def _start_next(self) -> None:
        self._busy = False
        if not self.transport.is_closing():
            self._start(True)

    def _soon(self, step: Coroutine[Any, Any, None]) -> None:
        self._task = self._front.loop.create_task(step)
        self._task.add_done_callback(self._on_done)

    def _on_done(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._front.loop.call_exception_handler({"message": "Unexpected error", "exception": error})
            self.transport.abort()

    def _probe_if_ended(self) -> None:
        if self._ended and self._task and self._expires == math.inf:
            self._outbox.probe()
            self._front.loop.call_later(_RESET_SECONDS, self.sweep, 0)

    def _pause(self) -> None:
        if not self._paused and not self.transport.is_closing():
            self._paused = True
            self.transport.pause_reading()

    def _resume(self) -> None:
        if self._paused and not self._ended and not self.transport.is_closing():
            self._paused = False
            self.transport.resume_reading()
