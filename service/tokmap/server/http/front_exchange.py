"""The further steps of a request in the front process, the only one in which it may wait.

It may wait for its body to arrive, for a worker, or for its client to read the reply.
"""

import contextlib
from time import monotonic
from typing import Protocol

from tokmap.engines.requests.errors import Failure
from tokmap.server.dispatch.long_reply import LongReply
from tokmap.server.failure import Rejected
from tokmap.server.http.exchange import Exchange
from tokmap.server.http.head import Head
from tokmap.server.service import Service
from tokmap.server.workers.jobs import Answer, Work, whole
from tokmap.server.workers.ledger import Hold
from tokmap.server.workers.wire import Chunks

_SHORT_CHUNK = 1024


class Client(Protocol):
    """Supplies only the bytes. If the client leaves, it raises ConnectionError or cancels the exchange."""

    async def read(self) -> bytes:
        """More of the body, or nothing at its end. Raises TimeoutError past --client-timeout."""

    async def page(self, head: Head) -> Answer | None:
        """The application's answer, if the request is for one of its pages."""

    def start(self, answer: Answer, request_id: bytes) -> None:
        """The reply's head, which goes out with its first chunks."""

    async def send(self, chunks: Chunks, is_last: bool) -> None:
        """Empties `chunks`, and returns once the client has taken them."""

    def peer(self) -> object: ...


class FrontExchange(Exchange):
    _admitted = 0.0

    def __init__(self, service: Service, head: Head, client: Client) -> None:
        Exchange.__init__(self, service.served, service.tally, head)
        self._service, self._client = service, client
        self._body: Chunks = []
        self._unsent: Chunks = []
        self._work: Work | None = None
        self._is_recorded = False

    async def live(self) -> None:
        service, ledger = self._service, self._service.dispatcher.ledger
        service.exchanges.add(self)
        try:
            with Hold(ledger.bodies) as self._body_held, Hold(ledger.replies) as self._reply_held:
                await Exchange.live(self)
        finally:
            service.exchanges.remove(self)
            if self.head.route and not self._is_recorded:
                self._tally.count("abandoned")
            # A job may have been waiting for the memory.
            service.dispatcher.pool.dispatch()

    def forget(self) -> None:
        """In a forked process: drops the copies of the request and of its reply."""
        self._body.clear()
        self._unsent.clear()

    async def _admit(self) -> None:
        head, body = self.head, self._body
        assert head.route
        if self._service.refusing:
            raise Rejected(503, "The server is shutting down", "shutting_down")
        if head.encoded:
            message = (
                "The body is compressed (Content-Encoding), which the server does not read: send it plain"
            )
            raise Failure(415, message)
        # Checked by its declared size, to refuse early, but counted as it arrives, so that a promise
        # of bytes takes no room from others.
        self._check_room(head.length)
        try:
            while chunk := await self._client.read():
                # A body that trickles in would cost far more in objects than in bytes.
                body.append(b"".join((body.pop(), chunk)) if body and len(body[-1]) < _SHORT_CHUNK else chunk)
                self._received += len(chunk)
                self._body_held.resize(self._received)
                if self._received != head.length:
                    self._check_room(max(head.length, self._received))
        except TimeoutError:
            seconds = self._served.settings.client_timeout
            raise Failure(408, f"The request took over {seconds:g} s to arrive (--client-timeout)") from None
        self._work, self._admitted = Work(head.route, head.headers, body, self._received), monotonic()

    def _check_room(self, size: int) -> None:
        dispatcher = self._service.dispatcher
        if size and size >= dispatcher.inline_below:
            if size > (limit := self._served.settings.max_body_bytes):
                raise Failure(413, f"The body is over {limit} bytes (--max-body-bytes)")
            assert self.head.route
            dispatcher.admit(self.head.route, size, self._received)

    async def _run(self) -> Answer:
        head, service = self.head, self._service
        if head.allowed:
            raise Failure(405, f"This route takes {head.allowed}")
        if own := service.own_routes.get(head.path):
            return whole(await own(head.headers))
        if self._work:
            answer = await service.dispatcher.answer(self._work)
            return await service.followers.review(self._work, answer) if service.followers else answer
        if page := await self._client.page(head):
            return page
        self._authorize()
        raise Failure(404, "Not Found. /openapi.json lists the routes", reason="no_route")

    async def _reply(self, answer: Answer) -> None:
        self._client.start(answer, self.request_id)
        if answer.rest:
            await self._reply_in_parts(answer)
            return
        self._is_recorded = True
        self._body.clear()
        self._body_held.resize(0)
        self._unsent = answer.chunks
        self._reply_held.resize(answer.size)
        await self._client.send(answer.chunks, True)

    async def _reply_in_parts(self, answer: Answer) -> None:
        chunks, sent = answer.chunks, 0
        with contextlib.closing(LongReply(answer, self._run)) as rest:
            while rest.stream.tokens is None:
                sent += self._hold(chunks)
                await self._client.send(chunks, False)
                chunks = await rest.next()
        answer.reply.tokens, self._is_recorded = rest.stream.tokens, True
        self._record(answer.reply, sent + self._hold(chunks))
        await self._client.send(chunks, True)

    def _hold(self, chunks: Chunks) -> int:
        self._unsent = chunks
        self._reply_held.resize(size := sum(map(len, chunks)))
        return size

    def _peer(self) -> object:
        return self._client.peer()

    def _stages(self, now: float) -> tuple[float, float, float]:
        admitted = self._admitted or now
        started = (self._work and self._work.started) or now
        return admitted - self._arrived, started - admitted, now - started
