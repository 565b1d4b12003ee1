"""HTTP/1.1 as bytes: a request's head and chunks in, and a reply's head out."""

import functools
import time
from collections.abc import Iterable
from http import HTTPStatus
from urllib.parse import unquote
from wsgiref.handlers import format_date_time

import httptools

from tokmap.server.api.call import Reply
from tokmap.server.http.exchange import HEADERS_BY_STATUS
from tokmap.server.http.head import Head

END_OF_HEAD = b"\r\n\r\n"
MAX_HEAD_BYTES = 64 << 10
_INVALID = "The request is not valid HTTP/1.1."
_KNOWN_HEADS = 2048
_LONGEST_KNOWN_HEAD = 512

# A client sends the same few heads again and again, but for their lengths.
known_heads: dict[bytes, Head] = {}


class NotHttp(Exception):
    pass


class _HeadParser:
    def __init__(self, data: bytes) -> None:
        self.url = b""
        self.lines: list[tuple[bytes, bytes]] = []
        parser = httptools.HttpRequestParser(self)
        try:
            parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            # An offer, such as Java's client makes of HTTP/2, which is declined by answering as usual.
            pass
        except httptools.HttpParserError:
            raise NotHttp(_INVALID) from None
        self.method, self.version = parser.get_method(), parser.get_http_version()

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.lines.append((name.lower(), value))


def read_head(data: bytes) -> Head:
    check_unfinished(data, parse=False)
    parsed = _HeadParser(data)
    if parsed.method == b"CONNECT":
        raise NotHttp("CONNECT is not supported.")
    try:
        url = httptools.parse_url(parsed.url)
    except httptools.HttpParserInvalidURLError:
        raise NotHttp(_INVALID) from None
    path = unquote((url.path or b"/").decode("latin-1"))
    head = Head(parsed.method.decode(), path, url.query or b"", parsed.lines, parsed.version)
    if head.chunked and head.length:
        raise NotHttp(_INVALID)
    if len(data) <= _LONGEST_KNOWN_HEAD and not head.request_id and not head.trace_id:
        if len(known_heads) >= _KNOWN_HEADS:
            known_heads.clear()
        known_heads[data] = head
    return head


def check_unfinished(data: bytes, *, parse: bool) -> None:
    """Raises NotHttp for the start of a head that cannot end well."""
    if len(data) > MAX_HEAD_BYTES:
        raise NotHttp(f"The request's headers are longer than {MAX_HEAD_BYTES} bytes.")
    if parse:
        _HeadParser(data)


class ChunkedBody:
    def __init__(self) -> None:
        self._parser = httptools.HttpRequestParser(self)
        self._read: list[bytes] = []
        self._since_data = 0
        self.is_complete = False
        # The parser cannot say where a request that follows in the same read begins.
        self.lost_the_next = False
        self._parser.feed_data(b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")

    def feed(self, data: bytes) -> bytes:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            if not self.is_complete:
                raise NotHttp(_INVALID) from None
            self.lost_the_next = True
        body, self._read = b"".join(self._read), []
        self._since_data = 0 if body else self._since_data + len(data)
        if self._since_data > MAX_HEAD_BYTES:
            raise NotHttp(_INVALID)
        return body

    def on_message_begin(self) -> None:
        self.lost_the_next = self.is_complete

    def on_body(self, data: bytes) -> None:
        if not self.is_complete:
            self._read.append(data)

    def on_message_complete(self) -> None:
        self.is_complete = True


def header_lines(headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"".join(b"%b: %b\r\n" % header for header in headers)


def reply_head(reply: Reply, request_id: bytes, lines: bytes) -> bytes:
    """`lines` must say how the body ends."""
    return b"%b%bx-request-id: %b\r\n\r\n" % (
        _start(reply.status, reply.content_type, int(time.time())),
        lines,
        request_id,
    )


def whole_reply(reply: Reply, request_id: bytes) -> bytes:
    start = _start(reply.status, reply.content_type, int(time.time()))
    return b"%bcontent-length: %d\r\nx-request-id: %b\r\n\r\n%b" % (
        start,
        len(reply.body),
        request_id,
        reply.body,
    )


@functools.lru_cache(32)
def _start(status: int, content_type: bytes, now: int) -> bytes:
    headers = [(b"date", format_date_time(now).encode()), (b"content-type", content_type)]
    line = b"HTTP/1.1 %d %b\r\n" % (status, HTTPStatus(status).phrase.encode())
    return line + header_lines(headers + HEADERS_BY_STATUS.get(status, []))
