"""The ASGI application: takes a request's bytes to an operation, here or in the pool, and sends its reply."""

import asyncio
import hmac
import logging
from collections.abc import Awaitable, Callable, MutableMapping
from time import perf_counter
from typing import Any

from tokmap.server import metrics
from tokmap.server.api.call import BINARY, JSON, Allowance, Call, Headers, Reply, Route, error_reply
from tokmap.server.api.routes import ROUTES
from tokmap.server.catalog import Catalog
from tokmap.server.dispatch import fan_out
from tokmap.server.dispatch.admission import LARGE_BYTES, Admission
from tokmap.server.dispatch.inline import Inline
from tokmap.server.failure import Failure, Rejected
from tokmap.server.file_guard import FileGuard
from tokmap.server.http.connection import CLIENT_LEFT, CLIENT_TOO_SLOW
from tokmap.server.settings import Settings
from tokmap.server.workers.channel import Answer
from tokmap.server.workers.pool import Pool
from tokmap.server.workers.wire import Chunks, Order
from tokmap.server.workers.zygote import Zygote

log = logging.getLogger("tokmap")

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

# A smaller request costs the front process less to answer than to pass on, however busy the front is.
_WORTH_A_TRIP_BYTES = 6 << 10

_OK = b'{"status":"ok"}'
_CLOSE = (b"connection", b"close")
_HEADERS_BY_STATUS = {
    401: [(b"www-authenticate", b"Bearer")],
    408: [_CLOSE],
    429: [(b"retry-after", b"1")],
    503: [(b"retry-after", b"1")],
}


class _Request:
    """`held` is its share of the admitted bytes."""

    __slots__ = ("chunks", "declared", "expects_continue", "headers", "held", "key", "size")

    def __init__(self, scope: Message) -> None:
        self.headers = headers = Headers(query=scope["query_string"])
        self.chunks: Chunks = []
        self.declared = self.size = self.held = 0
        self.expects_continue = False
        self.key = b""
        for name, value in scope["headers"]:
            if name == b"content-length":
                self.declared = int(value)
            elif name == b"content-type":
                headers.plain_text = value.partition(b";")[0].rstrip().lower() == b"text/plain"
            elif name == b"accept":
                headers.wants_binary = BINARY in value.lower().partition(JSON)[0]
            elif name == b"x-request-id":
                headers.request_id = value.decode("latin-1")
            elif name == b"authorization" and value[:7].lower() == b"bearer ":
                self.key = value[7:].lstrip()
            elif name == b"expect":
                self.expects_continue = True


class ShortCut:
    def __init__(
        self, settings: Settings, models: Catalog, zygote: Zygote, guard: FileGuard, other_pages: App
    ) -> None:
        self._settings = settings
        self._models = models
        self._guard = guard
        self._other_pages = other_pages
        self._loop = asyncio.get_running_loop()
        self._key = (settings.api_key or "").encode()
        self._routes = {route.path: route for route in ROUTES}
        self._probes = {"/health": self._health, "/ready": self._ready, "/metrics": self._metrics_page}
        self._inline = Inline()
        self.metrics = metrics.Metrics(models)
        self.pool = Pool(settings, zygote, self.metrics)
        self._admission = Admission(settings, self.pool)
        self.metrics.queue_depth.set_function(lambda: self.pool.waiting() + len(self._inline.waiting))
        self.metrics.queue_bytes.set_function(lambda: self._admission.bytes)
        # Shutting down: first `/ready` fails, then new requests are refused until `active` is zero.
        self.draining = False
        self.refusing = False
        self.active = 0

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        route = self._routes.get(scope["path"])
        if route is None or route.method != scope["method"]:
            await self._serve_other(scope, receive, send, route)
            return

        started = perf_counter()
        request = _Request(scope)
        self.active += 1
        try:
            answer = await self._answer(route, request, scope, receive)
            if answer is None:
                self.metrics.abandoned.inc()
                return
            reply, chunks = answer
            self._guard.check(reply.model)
            size = sum(map(len, chunks))
            seconds = perf_counter() - started
            self.metrics.count_request(route.path, reply, request.size, size, seconds)
            log.debug("%s %s %d %.1f ms", route.path, reply.model, reply.status, seconds * 1000)
            request.chunks = []
            self._hold(request, size)
            scope["state"]["connection"].transport.hold_next_write = True
            # A client that was refused before it sent its body may send it yet, or not.
            await self._send(send, reply, chunks, size, close=request.expects_continue and not request.size)
        finally:
            self.active -= 1
            self._admission.bytes -= request.held

    async def _answer(
        self, route: Route, request: _Request, scope: Message, receive: Receive
    ) -> Answer | None:
        """None if the client has gone."""
        connection = scope["state"]["connection"]
        connection.task = asyncio.current_task(self._loop)
        try:
            self._authorize(request)
            if self.refusing:
                raise Rejected(503, "The server is shutting down", "shutting_down")
            if not await self._receive(request, receive):
                return None
            if reply := await self._answer_inline(route, request):
                return Answer(reply, [reply.body])
            # Only a socket that is being read shows that its client has gone.
            connection.flow.resume_reading()
            return await self._answer_in_pool(route, request)
        except Failure as failure:
            if isinstance(failure, Rejected):
                self.metrics.rejections.labels(failure.reason).inc()
            reply = route.error(failure, b"")
        except asyncio.CancelledError as cancelled:
            if cancelled.args == (CLIENT_LEFT,):
                return None
            if cancelled.args != (CLIENT_TOO_SLOW,):
                raise
            seconds = self._settings.client_timeout
            reply = route.error(
                Failure(408, f"The request took over {seconds:g} s to arrive (--client-timeout)"), b""
            )
        finally:
            connection.task = None
        return Answer(reply, [reply.body])

    def _authorize(self, request: _Request) -> None:
        if self._key and not hmac.compare_digest(request.key, self._key):
            raise Failure(401, "Send the server's key as `Authorization: Bearer KEY`")

    async def _receive(self, request: _Request, receive: Receive) -> bool:
        more = True
        while True:
            # Checked by the declared size, to refuse early, but counted as it arrives, so that a promise
            # of bytes takes no room from others.
            size = max(request.declared, request.size)
            if size > self._settings.max_body_bytes:
                raise Failure(
                    413, f"The body is over {self._settings.max_body_bytes} bytes (--max-body-bytes)"
                )
            if not more:
                return True
            if size and size >= self._settings.inline_below:
                self._admission.check(size, request.held)
            message = await receive()
            if message["type"] != "http.request":
                return False
            more = message["more_body"]
            request.chunks.append(message["body"])
            request.size += len(message["body"])
            self._hold(request, request.size)

    def _hold(self, request: _Request, size: int) -> None:
        self._admission.bytes += size - request.held
        request.held = size

    async def _answer_inline(self, route: Route, request: _Request) -> Reply | None:
        if not route.inline or request.size >= self._settings.inline_below:
            return None
        call = Call(
            b"".join(request.chunks),
            request.headers,
            self._settings,
            self._models,
            Allowance(0.005, 4 << 20, accepting=True),
        )
        if self._inline.has_time():
            return self._inline.run_now(route, call)
        if request.size >= _WORTH_A_TRIP_BYTES and self.pool.has_free_worker():
            return None
        self._admission.check_inline(len(self._inline.waiting))
        return await self._inline.run_later(route, call)

    async def _answer_in_pool(self, route: Route, request: _Request) -> Answer:
        self._admission.check(request.size, request.held)
        self._admission.requests += 1
        try:
            if request.size >= fan_out.FROM_BYTES and route.path in fan_out.KINDS:
                return await fan_out.FanOut(self._settings, self.pool, route.path, request.chunks).answer()
            order = Order(route.path, request.headers)
            return await self.pool.run(order, request.chunks, large=request.size > LARGE_BYTES)
        finally:
            self._admission.requests -= 1

    async def _send(
        self, send: Send, reply: Reply, chunks: Chunks, size: int, *, close: bool = False, allow: str = ""
    ) -> None:
        headers = [(b"content-type", reply.content_type), (b"content-length", b"%d" % size)]
        if reply.status != 200:
            headers += _HEADERS_BY_STATUS.get(reply.status, [])
        if allow:
            headers.append((b"allow", allow.encode()))
        if (close or self.draining) and _CLOSE not in headers:
            headers.append(_CLOSE)
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        for chunk in chunks[:-1]:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body", "body": chunks[-1]})

    async def _serve_other(self, scope: Message, receive: Receive, send: Send, route: Route | None) -> None:
        probe = self._probes.get(scope["path"])
        allow = ""
        try:
            if probe and scope["method"] in ("GET", "HEAD"):
                reply = probe()
            elif probe or route:
                allow = route.method if route else "GET, HEAD"
                raise Failure(405, f"This route takes {allow}")
            else:
                # A browser cannot send a key for the page, which holds no data and asks for the key itself.
                if scope["path"] != "/":
                    self._authorize(_Request(scope))
                if scope["method"] not in ("GET", "HEAD"):
                    raise Failure(404, "Not Found. /openapi.json lists the routes")
                await self._other_pages(scope, receive, send)
                return
        except Failure as failure:
            reply = error_reply(failure)
        await self._send(send, reply, [reply.body], len(reply.body), allow=allow)

    def _health(self) -> Reply:
        return Reply(_OK)

    def _ready(self) -> Reply:
        if self.draining:
            raise Failure(503, "The server is shutting down")
        if not self.pool.alive():
            raise Failure(503, "No worker is running")
        return Reply(_OK)

    def _metrics_page(self) -> Reply:
        return Reply(self.metrics.render(), content_type=metrics.CONTENT_TYPE)
