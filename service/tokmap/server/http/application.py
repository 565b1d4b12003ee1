"""The FastAPI application, which has every route."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from tokmap.server.api.call import Reply
from tokmap.server.api.routes import ROUTES
from tokmap.server.http.front_exchange import FrontExchange
from tokmap.server.http.head import PROBES, Head
from tokmap.server.http.host import Host
from tokmap.server.http.pages import files, openapi
from tokmap.server.workers.jobs import Answer, whole
from tokmap.server.workers.wire import Chunks

T = TypeVar("T")
_METHODS = dict.fromkeys(PROBES, "GET") | {route.path: route.method for route in ROUTES}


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
        self._described: openapi.Facts | None = None
        self.add_exception_handler(HTTPException, self._explain)
        for path, endpoint in files.ENDPOINTS.items():
            self.add_route(path, endpoint, include_in_schema=False)
        # `openapi` describes these, since FastAPI cannot read their schemas.
        for path, method in _METHODS.items():
            methods = [method, "HEAD"] if method == "GET" else [method]
            pattern = path.replace("}", ":path}")
            self.add_api_route(pattern, self._endpoint(path), methods=methods, include_in_schema=False)

    def openapi(self) -> dict[str, Any]:
        service = self._host.service
        facts = openapi.facts_of(self._host.settings, service.served.snapshot if service else None)
        if self._described not in (None, facts):
            self.openapi_schema = None
        self._described = facts
        if self.openapi_schema is None:
            # Whatever routes a user has added, and then tokmap's.
            document, own = super().openapi(), openapi.describe(facts)
            document["paths"] = own.pop("paths") | document["paths"]
            for kind, parts in own.pop("components").items():
                document.setdefault("components", {}).setdefault(kind, {}).update(parts)
            self.openapi_schema = document | own
        return self.openapi_schema

    async def page(self, path: str) -> Answer | None:
        """For the short cut, which sends the bytes itself."""
        if not (endpoint := files.ENDPOINTS.get(path)) and path != self.openapi_url:
            return None
        response = await endpoint(Request({"type": "http"})) if endpoint else JSONResponse(self.openapi())
        headers = dict(response.raw_headers)
        del headers[b"content-length"]
        reply = Reply(bytes(response.body), content_type=headers.pop(b"content-type"))
        return whole(reply, (*headers.items(),))

    @contextlib.asynccontextmanager
    async def _live(self, _application: FastAPI) -> AsyncIterator[None]:
        await self._host.start()
        try:
            yield
        finally:
            await self._host.stop()

    def _endpoint(self, path: str) -> Callable[[Request], Awaitable[Response]]:
        """It knows its own path, which the request's is not under a prefix."""

        async def exchange(request: Request) -> Response:
            return _Exchanged(self._host, request, path.format_map(request.path_params))

        return exchange

    async def _explain(self, request: Request, error: Exception) -> Response:
        """A request that no route takes is tokmap's to refuse. An error of a user's own route is not."""
        assert isinstance(error, HTTPException)
        path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
        is_unrouted = error.status_code == 404 and "endpoint" not in request.scope
        is_own = path in (*files.ENDPOINTS, self.openapi_url) or Head(request.method, path, b"", ()).allowed
        if is_unrouted or (error.status_code == 405 and is_own):
            return _Exchanged(self._host, request, path)
        return await http_exception_handler(request, error)


class _Gone(ConnectionError):
    """The client has left, which is no fault for the host to log."""


class _Exchanged(Response):
    """An exchange's client, over ASGI. The exchange lives on the service's loop, which may be another."""

    def __init__(self, host: Host, request: Request, path: str) -> None:
        super().__init__()
        self._host, self._request, self._path, self._parts = host, request, path, request.stream()
        self._loop = asyncio.get_running_loop()
        self._expires = self._loop.time() + host.settings.client_timeout
        self._body_is_read = asyncio.Event()
        self._messages: list[Message] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        head = Head(scope["method"], self._path, scope["query_string"], scope["headers"])
        living = asyncio.create_task(
            self._host.run(lambda service: FrontExchange(service, head, self).live())
        )
        leaving = asyncio.create_task(self._leave(receive))
        try:
            await asyncio.wait([living, leaving], return_when=asyncio.FIRST_COMPLETED)
            if living.done():
                with contextlib.suppress(_Gone):
                    living.result()
        finally:
            living.cancel()
            leaving.cancel()

    async def read(self) -> bytes:
        return await self._on_own_loop(self._read())

    async def page(self, head: Head) -> None:
        """FastAPI has answered those by itself."""

    def start(self, answer: Answer, request_id: bytes) -> None:
        headers = [
            (b"content-type", answer.reply.content_type),
            (b"x-request-id", request_id),
            *answer.headers,
        ]
        if not answer.rest:
            headers.append((b"content-length", b"%d" % answer.size))
        self._messages = [{"type": "http.response.start", "status": answer.reply.status, "headers": headers}]
        settings = self._host.settings
        self._expires = self._loop.time() + settings.client_timeout + settings.deadline * bool(answer.rest)

    async def send(self, chunks: Chunks, is_last: bool) -> None:
        await self._on_own_loop(self._write(chunks, is_last))

    def peer(self) -> object:
        return self._request.scope.get("client")

    def _on_own_loop(self, step: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(step, self._loop))

    async def _read(self) -> bytes:
        try:
            async with asyncio.timeout_at(self._expires):
                part = await anext(self._parts, b"")
        except ClientDisconnect:
            raise _Gone from None
        if not part:
            self._body_is_read.set()
        return part

    async def _write(self, chunks: Chunks, is_last: bool) -> None:
        chunks.reverse()
        async with asyncio.timeout_at(self._expires):
            if self._messages:
                await self._send(self._messages.pop())
            while True:
                body = bytes(chunks.pop()) if chunks else b""
                await self._send(
                    {"type": "http.response.body", "body": body, "more_body": bool(chunks) or not is_last}
                )
                if not chunks:
                    return

    async def _leave(self, receive: Receive) -> None:
        await self._body_is_read.wait()
        while (await receive())["type"] != "http.disconnect":
            pass
