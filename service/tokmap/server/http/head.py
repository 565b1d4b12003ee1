"""What the server needs to know of a request's head, that is, its request line and its headers."""

import functools
import re
from collections.abc import Iterable

from tokmap.server.api.call import BINARY, JSON, Headers, Route
from tokmap.server.api.routes import ROUTES
from tokmap.server.models.snapshot import digest_key

PROBES = ("/health", "/ready", "/metrics")
_ROUTES = {route.path: route for route in ROUTES if "{" not in route.path}
# A path may end in one parameter, as /v1/models/{id} does, whose value may hold slashes.
_BY_PREFIX = {route.path.partition("{")[0]: route for route in ROUTES if "{" in route.path}
# Where Anthropic's clients call. They send `x-api-key`, and read `request-id`.
_ANTHROPIC = ("/v1/messages", "/v1/models")
# An id goes into a header and the log, so it is short and plain, or else replaced.
_PLAIN_ID = re.compile(rb"[!-~]{1,128}")
_TRACEPARENT = re.compile(rb"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")
_CHARSET = re.compile(rb';\s*charset\s*=\s*"?([^";\s]{1,40})')
_WEIGHT = re.compile(rb";\s*q\s*=\s*([01](?:\.\d*)?)")


class Head:
    """One may stand for many requests that begin with the same bytes."""

    def __init__(
        self, method: str, path: str, query: bytes, lines: Iterable[tuple[bytes, bytes]], version: str = "1.1"
    ) -> None:
        """The headers' names are in lower case."""
        self.method, self.path = method, path
        self.headers = headers = Headers(query=query)
        self.closes = self.old_version = version < "1.1"
        self.is_anthropic = path.startswith(_ANTHROPIC)
        self.length = 0
        self.chunked = self.encoded = self.expects_continue = False
        self.request_id = self.trace_id = b""
        # Digests of the keys that it brings.
        self.keys: tuple[bytes, ...] = ()
        route = _ROUTES.get(path) or self._route_by_prefix()
        takes = route.method if route else "GET" if path in PROBES else ""
        fits = takes == ("GET" if method == "HEAD" else method)
        self.route = route if fits else None
        # The methods that its path takes, if its own is not among them.
        self.allowed = "" if fits else takes.replace("GET", "GET, HEAD")
        for name, value in lines:
            if name == b"content-length":
                # The parser has checked its size, but `int` refuses thousands of digits, even zeros.
                self.length = int(value.strip().lstrip(b"0") or b"0")
            elif name == b"content-type":
                headers.plain_text = value.partition(b";")[0].rstrip().lower() == b"text/plain"
                if headers.plain_text and (charset := _CHARSET.search(value.lower())):
                    headers.charset = charset[1].decode("latin-1")
            elif name == b"accept":
                headers.wants_binary = _prefers_binary(value)
            elif name in _RARER:
                self._read_rarer(name, value.strip())
        # Whether a deputy may try it. A batch is spread over the workers.
        self.is_usual = (
            bool(self.route)
            and method == "POST"
            and not (self.chunked or self.encoded or self.expects_continue or path.endswith("/batch"))
        )

    def _route_by_prefix(self) -> Route | None:
        for prefix, route in _BY_PREFIX.items():
            if self.path.startswith(prefix) and self.path != prefix:
                self.headers.path_parameter = self.path.removeprefix(prefix)
                return route
        return None

    def _read_rarer(self, name: bytes, value: bytes) -> None:
        if name == b"x-request-id":
            self.headers.request_id = value.decode("latin-1")
            self.request_id = value if _PLAIN_ID.fullmatch(value) else b""
        elif name == b"traceparent":
            self.trace_id = found[1] if (found := _TRACEPARENT.match(value)) else b""
        elif name == b"authorization" and value[:7].lower() == b"bearer ":
            self.keys = (digest_key(value[7:].lstrip()), *self.keys[:1])
        elif name == b"x-api-key" and self.is_anthropic:
            self.keys = (digest_key(value), *self.keys[:1])
        elif name == b"connection":
            self.closes |= b"close" in value.lower()
        elif name == b"transfer-encoding" and value:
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


@functools.lru_cache(16)
def _prefers_binary(accept: bytes) -> bool:
    """Over JSON: by weight, and between equals by order. A weight of zero is a refusal."""
    weights = {
        kind: float(found[1]) if (found := _WEIGHT.search(item)) else 1
        for item in accept.lower().split(b",")
        if (kind := item.partition(b";")[0].strip()) in (BINARY, JSON)
    }
    return bool(weights.get(BINARY)) and max(weights, key=weights.__getitem__) == BINARY
