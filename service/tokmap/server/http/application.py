"""The FastAPI application, which has every route."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from tokmap.server.api.call import Reply, Route
from tokmap.server.api.routes import ROUTES
from tokmap.server.http.exchange import HEADERS_BY_STATUS, PROBES, Exchange, no_route, probe
from tokmap.server.http.head import Head
from tokmap.server.http.hosts import Host
from tokmap.server.http.journal import Journal
from tokmap.server.http.pages import files, openapi
from tokmap.server.service import Service
from tokmap.server.workers.jobs import Answer
from tokmap.server.workers.wire import Chunks

_Endpoint = Callable[[Request], Awaitable[Response]]
_OWN_PATHS = {*PROBES, *(route.path for route in ROUTES)}


class Application(FastAPI):
    def __init__(self, host: Host) -> None:
        super().__init__(
            title="tokmap",
            version="1",
            docs_url=None,
            redoc_url=None,
            redirect_slashes=False,
            lifespan=self._live,
        )
        self._host = host
        self._described: openapi.Served | None = None
        self.add_exception_handler(HTTPException, self._explain)
        for path, endpoint in files.ENDPOINTS.items():
            self.add_route(path, endpoint, include_in_schema=False)
        # `openapi` describes these, since FastAPI cannot read their schemas.
        for route in ROUTES:
            self.add_api_route(
                route.path, self._operate(route), methods=[route.method], include_in_schema=False
            )
        for path in PROBES:
            self.add_api_route(path, self._probe(path), methods=["GET", "HEAD"], include_in_schema=False)

    def openapi(self) -> dict[str, Any]:
        served = openapi.served(self._host.settings, self._host.snapshot())
        if self._described not in (None, served):
            self.openapi_schema = None
        self._described = served
        if self.openapi_schema is None:
            # Whatever routes a user has added, and then tokmap's.
            document, own = super().openapi(), openapi.describe(served)
            document["paths"] = own.pop("paths") | document["paths"]
            for kind, parts in own.pop("components").items():
                document.setdefault("components", {}).setdefault(kind, {}).update(parts)
            self.openapi_schema = document | own
        return self.openapi_schema

    @contextlib.asynccontextmanager
    async def _live(self, _application: FastAPI) -> AsyncIterator[None]:
        await self._host.start()
        try:
            yield
        finally:
            await self._host.stop()

    def _operate(self, route: Route) -> _Endpoint:
        async def operate(request: Request) -> Response:
            return _Exchanged(self._host, route, request)

        return operate

    def _probe(self, path: str) -> _Endpoint:
        async def look(request: Request) -> Response:
            async def step(service: Service, journal: Journal) -> Response:
                reply = await service.metrics() if path == "/metrics" else probe(service, path)
                return _response(reply, journal.request_id(_head(request, path)), [])

            return await self._host.run(step)

        return look

    async def _explain(self, request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        path = getattr(request.scope.get("route"), "path", "")
        is_unrouted = error.status_code == 404 and "endpoint" not in request.scope
        if not is_unrouted and not (error.status_code == 405 and (path in _OWN_PATHS or not path)):
            return await http_exception_handler(request, error)

        async def step(service: Service, journal: Journal) -> Response:
            head = _head(request, path)
            reply, headers = no_route(service, head)
            return _response(reply, journal.request_id(head), headers)

        return await self._host.run(step)


class _Exchanged(Response):
    """Reads the body and sends the reply a chunk at a time, so that both stay within the limits."""

    def __init__(self, host: Host, route: Route, request: Request) -> None:
        super().__init__()
        self._host, self._route, self._request = host, route, request
        self._exchange: Exchange | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with contextlib.suppress(ClientDisconnect):
                answer = (
                    await self._host.run(self._begin) or await self._receive() or await self._wait(receive)
                )
                await self._send(answer, send)
        finally:
            await asyncio.shield(self._host.run(self._close))

    async def _begin(self, service: Service, journal: Journal) -> Answer | None:
        self._exchange = Exchange(service, journal, _head(self._request, self._route.path), self._route)
        return self._exchange.begin()

    async def _close(self, *_: object) -> None:
        if self._exchange:
            self._exchange.close()

    async def _do(self, method: Callable[..., Any], *arguments: object) -> Any:
        async def step(*_: object) -> object:
            result = method(self._exchange, *arguments)
            return await result if asyncio.iscoroutine(result) else result

        return await self._host.run(step)

    async def _receive(self) -> Answer | None:
        answer: Answer | None = None
        try:
            async with asyncio.timeout(self._host.settings.client_timeout):
                async for chunk in self._request.stream():
                    if chunk and (answer := await self._do(Exchange.add, chunk)):
                        break
        except TimeoutError:
            answer = await self._do(Exchange.too_slow)
        else:
            answer = answer or await self._do(Exchange.at_once)
        return answer

    async def _wait(self, receive: Receive) -> Answer:
        async def leave() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        answering, leaving = asyncio.create_task(self._do(Exchange.answer)), asyncio.create_task(leave())
        try:
            await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
            if not answering.done():
                raise ClientDisconnect
            answer: Answer = answering.result()
            return answer
        finally:
            answering.cancel()
            leaving.cancel()

    async def _send(self, answer: Answer, send: Send) -> None:
        assert self._exchange
        length = [] if answer.rest else [(b"content-length", b"%d" % sum(map(len, answer.chunks)))]
        headers = _headers(answer.reply, self._exchange.request_id) + length
        settings = self._host.settings
        chunks: Chunks | None = answer.chunks
        async with asyncio.timeout(settings.client_timeout + settings.deadline * bool(answer.rest)):
            await send({"type": "http.response.start", "status": answer.reply.status, "headers": headers})
            while chunks is not None:
                chunks.reverse()
                while chunks:
                    is_last = len(chunks) == 1 and not answer.rest
                    await send(
                        {"type": "http.response.body", "body": bytes(chunks.pop()), "more_body": not is_last}
                    )
                chunks = await self._do(Exchange.more) if answer.rest else None
            if answer.rest:
                await send({"type": "http.response.body"})


def _head(request: Request, path: str) -> Head:
    return Head(request.method, path, request.scope["query_string"], request.scope["headers"])


def _headers(reply: Reply, request_id: bytes) -> list[tuple[bytes, bytes]]:
    usual = [(b"content-type", reply.content_type), (b"x-request-id", request_id)]
    return usual + HEADERS_BY_STATUS.get(reply.status, [])


def _response(reply: Reply, request_id: bytes, headers: list[tuple[bytes, bytes]]) -> Response:
    response = Response(reply.body, reply.status)
    response.raw_headers += _headers(reply, request_id) + headers
    return response
