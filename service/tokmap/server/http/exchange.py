"""The steps that every request takes, in whichever process: authorize, admit, run, record, reply."""

from abc import ABC, abstractmethod
from time import monotonic

from tokmap.engines.requests.errors import Failure, usual_error
from tokmap.server.api.call import Reply, as_failure, refusal
from tokmap.server.failure import Rejected
from tokmap.server.http import journal
from tokmap.server.http.head import Head
from tokmap.server.metrics.tally import Tally, reason_of
from tokmap.server.models.served import Served
from tokmap.server.workers.jobs import Answer, whole

# In place of the path of a request that has no route, since no label may hold a client's text.
UNMATCHED = "unmatched"
_HEADERS_BY_STATUS = {
    401: ((b"www-authenticate", b"Bearer"),),
    415: ((b"accept-encoding", b"identity"),),
    429: ((b"retry-after", b"1"),),
    503: ((b"retry-after", b"1"),),
}
# The line of a request that took this long says where the time went.
_SLOW_SECONDS = 0.1


class Exchange(ABC):
    """One request and its reply. A subclass supplies the steps that depend on the process that it is in."""

    # The place of the request's key among the server's, from 1.
    _key: int | None = None

    def __init__(self, served: Served, tally: Tally, head: Head) -> None:
        self._served, self._tally, self.head = served, tally, head
        self.request_id = head.request_id or journal.new_id()
        self._arrived = monotonic()
        # The bytes of the request's body.
        self._received = 0

    async def live(self) -> None:
        head = self.head
        try:
            if head.route:
                self._authorize()
                await self._admit()
            answer = await self._run()
        except (ConnectionError, MemoryError):
            raise
        except Exception as error:
            answer = self._refuse(as_failure(error))
        if head.is_anthropic:
            answer.headers += ((b"request-id", self.request_id),)
        # A reply that is sent as it is made is recorded with its last part.
        if not answer.rest:
            self._record(answer.reply, answer.size)
        await self._reply(answer)

    @abstractmethod
    async def _admit(self) -> None:
        """Takes in the body, or raises Failure if there is no room for it."""

    @abstractmethod
    async def _run(self) -> Answer: ...

    @abstractmethod
    async def _reply(self, answer: Answer) -> None: ...

    @abstractmethod
    def _peer(self) -> object:
        """The client's address, as a socket gives it."""

    def _stages(self, now: float) -> tuple[float, float, float]:
        """The seconds that the request spent arriving, waiting and running."""
        return 0, 0, now - self._arrived

    def _authorize(self) -> None:
        head, known = self.head, self._served.snapshot.keys
        if not known:
            return
        for key in head.keys:
            if key in known:
                head.headers.tenant, self._key = key, known[key]
                return
        if head.keys:
            raise Failure(401, "The API key is not one of this server's")
        raise Failure(401, "No API key was sent. Send the server's key as `Authorization: Bearer KEY`")

    def _refuse(self, failure: Failure) -> Answer:
        head = self.head
        if isinstance(failure, Rejected):
            self._tally.count("rejections", failure.cause)
        headers = _HEADERS_BY_STATUS.get(failure.status, ())
        if failure.status == 405:
            headers = ((b"allow", head.allowed.encode()),)
        return whole(refusal(head.route.error if head.route else usual_error, failure), headers)

    def _record(self, reply: Reply, sent: int) -> None:
        route, now = self.head.route, monotonic()
        # The probes and the pages are not counted.
        if route or 400 <= reply.status <= 500:
            path = route.path if route else UNMATCHED
            settings = self._served.settings
            if settings.access_log or reply.status in journal.FAULTS or settings.log_level == "debug":
                self._log(path, reply, now)
            self._tally.count_request(path, reply, self._received, sent, now - self._arrived)

    def _log(self, path: str, reply: Reply, now: float) -> None:
        head = self.head
        fields: dict[str, object] = {
            "route": path,
            "model": reply.model,
            "status": reply.status,
            "ms": round((now - self._arrived) * 1000, 3),
            "tokens": reply.tokens,
            "request_id": self.request_id.decode(),
            "trace_id": head.trace_id.decode() or None,
        }
        if reply.status != 200:
            peer = self._peer()
            fields |= {
                "reason": reason_of(reply),
                "param": journal.known_field(head.route, reply.param),
                "likely_route": None if head.route else journal.likely_route(head.path),
                "peer": peer[0] if isinstance(peer, tuple | list) else None,
                "key": self._key or (("wrong" if head.keys else "missing") if reply.status == 401 else None),
            }
        if now - self._arrived >= _SLOW_SECONDS:
            for name, seconds in zip(("receive_ms", "wait_ms", "work_ms"), self._stages(now), strict=True):
                fields[name] = round(seconds * 1000, 3)
        journal.write(reply.status, fields)
