"""What the server needs to know of a request's line and headers."""

import re
from collections.abc import Iterable

from tokmap.server.api.call import BINARY, JSON, Headers
from tokmap.server.api.routes import ROUTES

_ROUTES = {route.path: route for route in ROUTES}
# An id goes into a header and the log, so it is short and plain, or else replaced.
_PLAIN_ID = re.compile(rb"[!-~]{1,128}")
_TRACEPARENT = re.compile(rb"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")


class Head:
    __slots__ = (
        "chunked",
        "closes",
        "encoded",
        "expects_continue",
        "headers",
        "is_plain",
        "keys",
        "length",
        "method",
        "old_version",
        "path",
        "request_id",
        "route",
        "trace_id",
    )

    def __init__(
        self, method: str, path: str, query: bytes, lines: Iterable[tuple[bytes, bytes]], version: str = "1.1"
    ) -> None:
        """The headers' names are in lower case."""
        self.method, self.path = method, path
        route = _ROUTES.get(path)
        self.route = route if route and route.method == method else None
        self.headers = headers = Headers(query=query)
        self.length = 0
        self.closes = self.old_version = version == "1.0"
        self.chunked = self.encoded = self.expects_continue = False
        self.request_id = self.trace_id = b""
        self.keys: list[bytes] = []
        for name, value in lines:
            if name == b"content-length":
                self.length = int(value)
            elif name == b"content-type":
                headers.plain_text = value.partition(b";")[0].rstrip().lower() == b"text/plain"
            elif name == b"accept":
                headers.wants_binary = BINARY in value.lower().partition(JSON)[0]
            elif name in _RARER:
                self._read_rarer(name, value.strip())
        # Whether a small body can be answered with no more ado.
        self.is_plain = bool(self.route and self.route.inline) and not (
            self.chunked or self.encoded or self.expects_continue or self.closes
        )

    def allowed(self) -> str:
        """The method of this path's route, if it has one."""
        return _ROUTES[self.path].method if self.path in _ROUTES else ""

    def _read_rarer(self, name: bytes, value: bytes) -> None:
        if name == b"x-request-id":
            self.headers.request_id = value.decode("latin-1")
            self.request_id = value if _PLAIN_ID.fullmatch(value) else b""
        elif name == b"traceparent":
            self.trace_id = found[1] if (found := _TRACEPARENT.match(value)) else b""
        elif name == b"authorization" and value[:7].lower() == b"bearer ":
            self.keys = [value[7:].lstrip(), *self.keys[:1]]
        elif name == b"x-api-key" and self.path.startswith("/v1/messages"):
            self.keys = [value, *self.keys[:1]]
        elif name == b"connection":
            self.closes |= b"close" in value.lower()
        elif name == b"transfer-encoding":
            self.chunked = True
            self.encoded |= value.lower() != b"chunked"
        elif name == b"content-encoding":
            self.encoded |= value.lower() not in (b"", b"identity")
        elif name == b"expect":
            self.expects_continue = not self.old_version


_RARER = frozenset(
    {b"authorization", b"connection", b"content-encoding", b"expect", b"traceparent", b"transfer-encoding"}
    | {b"x-api-key", b"x-request-id"}
)
