"""One request to an operation, from its head to its reply's last byte, by short cut or by ASGI."""

from time import monotonic

from tokmap.server.api.call import Exceeded, Reply, Route, error_reply
from tokmap.server.failure import Failure, Rejected
from tokmap.server.http.head import Head
from tokmap.server.http.journal import Journal
from tokmap.server.service import Service
from tokmap.server.workers.jobs import Answer
from tokmap.server.workers.wire import Chunks

PROBES = ("/health", "/ready", "/metrics")
HEADERS_BY_STATUS = {
    401: [(b"www-authenticate", b"Bearer")],
    415: [(b"accept-encoding", b"identity")],
    429: [(b"retry-after", b"1")],
    503: [(b"retry-after", b"1")],
}
_SHORT_CHUNK = 1024
_UNAUTHORIZED = "Send the server's key as `Authorization: Bearer KEY`"


class Exchange:
    """Lives on the service's loop. `begin` and `add` give an answer only to refuse. Always `close` it."""

    __slots__ = (
        "_answer",
        "_body",
        "_held",
        "_inline",
        "_journal",
        "_route",
        "_sent",
        "_service",
        "_started",
        "head",
        "request_id",
        "size",
    )

    def __init__(self, service: Service, journal: Journal, head: Head, route: Route) -> None:
        self._service, self._journal, self.head, self._route = service, journal, head, route
        self.request_id = journal.request_id(head)
        self._started = monotonic()
        self._body: Chunks = []
        self._answer: Answer | None = None
        self._inline = True
        self.size = self._held = self._sent = 0
        service.active += 1

    def begin(self) -> Answer | None:
        if not self._service.zygote.snapshot.accepts(self.head.keys):
            return self.refuse(Failure(401, _UNAUTHORIZED))
        if self._service.refusing:
            return self.refuse(Rejected(503, "The server is shutting down", "shutting_down"))
        if self.head.encoded:
            message = (
                "The body is compressed (Content-Encoding), which the server does not read: send it plain"
            )
            return self.refuse(Failure(415, message))
        return self._check_size()

    def add(self, chunk: bytes) -> Answer | None:
        # A body that trickles in would cost far more in objects than in bytes.
        if self._body and len(self._body[-1]) < _SHORT_CHUNK:
            self._body[-1] = b"".join((self._body[-1], chunk))
        else:
            self._body.append(chunk)
        self.size += len(chunk)
        self._service.dispatcher.ledger.bodies += len(chunk)
        return None if self.size == self.head.length else self._check_size()

    def skip_inline(self) -> None:
        self._inline = False

    def at_once(self) -> Answer | None:
        """Once the body is whole. If this gives nothing, `answer` will."""
        dispatcher = self._service.dispatcher
        self._inline &= dispatcher.may_be_inline(self._route, self.size)
        if self._inline:
            try:
                if reply := dispatcher.inline.run_now(self._route, self.head.headers, b"".join(self._body)):
                    return self._answered(Answer(reply, [reply.body]))
            except Exceeded:
                self._inline = False
        try:
            # Under overload most requests end here, and are spared a task.
            dispatcher.place(self._route, self.size, self._inline)
        except Failure as failure:
            return self.refuse(failure)
        return None

    async def answer(self) -> Answer:
        dispatcher = self._service.dispatcher
        try:
            answer = await dispatcher.answer(
                self._route, self.head.headers, self._body, self.size, self._inline
            )
        except Failure as failure:
            return self.refuse(failure)
        return self._answered(answer)

    def refuse(self, failure: Failure) -> Answer:
        if isinstance(failure, Rejected):
            self._service.tally.count("rejections", failure.reason)
        reply = self._route.error(failure, b"")
        return self._answered(Answer(reply, [reply.body]))

    def too_slow(self) -> Answer:
        seconds = self._service.zygote.snapshot.settings.client_timeout
        return self.refuse(Failure(408, f"The request took over {seconds:g} s to arrive (--client-timeout)"))

    async def more(self) -> Chunks | None:
        """A long reply's next chunks, once the last are sent. Raises ConnectionError if it breaks off."""
        assert self._answer
        rest = self._answer.rest
        if rest is None or rest.tokens is not None:
            return None
        chunks = await rest.next()
        self._hold_reply(chunks)
        return chunks

    def close(self) -> None:
        service, answer = self._service, self._answer
        service.active -= 1
        self._drop_body()
        service.dispatcher.ledger.replies -= self._held
        if answer is None or (answer.rest and answer.rest.tokens is None):
            service.tally.count("abandoned")
        elif answer.rest:
            answer.reply.tokens = answer.rest.tokens or 0
            self._record(answer.reply)
        if answer and answer.rest:
            answer.rest.close()
        service.dispatcher.pool.dispatch()

    def forget(self) -> None:
        self._body.clear()

    def _check_size(self) -> Answer | None:
        # Checked by the declared size, to refuse early, but counted as it arrives, so that a promise
        # of bytes takes no room from others.
        size, dispatcher = max(self.head.length, self.size), self._service.dispatcher
        if size > (limit := self._service.zygote.snapshot.settings.max_body_bytes):
            return self.refuse(Failure(413, f"The body is over {limit} bytes (--max-body-bytes)"))
        if size and size >= dispatcher.inline_below:
            try:
                dispatcher.admit(self._route, size, self.size)
            except Rejected as rejected:
                return self.refuse(rejected)
        return None

    def _answered(self, answer: Answer) -> Answer:
        self._drop_body()
        self._answer = Answer(answer.reply, [], answer.rest)
        self._hold_reply(answer.chunks)
        if not answer.rest:
            self._record(answer.reply)
        return answer

    def _drop_body(self) -> None:
        if self._answer is None:
            self._service.dispatcher.ledger.bodies -= self.size
            self._body = []

    def _hold_reply(self, chunks: Chunks) -> None:
        size = sum(map(len, chunks))
        self._service.dispatcher.ledger.replies += size - self._held
        self._held = size
        self._sent += size

    def _record(self, reply: Reply) -> None:
        self._journal.record(self.head, self.request_id, reply, self.size, self._sent, self._started)


def probe(service: Service, path: str) -> Reply:
    try:
        return service.health() if path == "/health" else service.ready()
    except Failure as failure:
        return error_reply(failure)


def no_route(service: Service, head: Head) -> tuple[Reply, list[tuple[bytes, bytes]]]:
    """The reply, and its further headers, to a request for what does not exist."""
    if allowed := "GET, HEAD" if head.path in PROBES else head.allowed():
        return error_reply(Failure(405, f"This route takes {allowed}")), [(b"allow", allowed.encode())]
    if not service.zygote.snapshot.accepts(head.keys):
        return error_reply(Failure(401, _UNAUTHORIZED)), []
    return error_reply(Failure(404, "Not Found. /openapi.json lists the routes")), []
