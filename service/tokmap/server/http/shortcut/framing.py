"""Finds the head (request line and headers) and body of each request in its bytes, and writes replies' heads.

Clients mostly repeat the same head, so parsed heads are remembered. httptools parses every head that has not
been seen before, and every chunked body.
"""

import functools
import re
import time
from http import HTTPStatus
from urllib.parse import unquote
from wsgiref.handlers import format_date_time

import httptools

from tokmap.engines.requests.errors import Failure
from tokmap.server.http.head import Head
from tokmap.server.workers.jobs import Answer

MAX_HEAD_BYTES = 64 << 10
_KNOWN_HEADS = 2048
_LONGEST_KNOWN_HEAD = 512
# The end of a line that is empty, or that may be, as it began in an earlier read.
_EMPTY_LINE = re.compile(rb"\n(?<![^\r]\n)(?<![^\n]\r\n)")

# A client sends the same few heads again and again, but for their lengths.
_known_heads: dict[bytes, Head] = {}


class NotHttp(Failure):
    def __init__(self, message: str = "The request is not valid HTTP/1.1.") -> None:
        super().__init__(400, message)


def find_head(data: bytes) -> tuple[Head | None, int]:
    """The head that `data` starts with and its length, or None if more of it is to come. Raises NotHttp."""
    end = data.find(b"\r\n\r\n") + 4
    start = data[:end] if end > 3 else data
    if head := _known_heads.get(start):
        return head, end
    if len(start) > MAX_HEAD_BYTES:
        raise NotHttp(f"The request's headers are longer than {MAX_HEAD_BYTES} bytes.")
    if end == 3:
        _feed(httptools.HttpRequestParser(None), start)
        return None, 0
    head = _HeadParser().read(start)
    if end <= _LONGEST_KNOWN_HEAD and not head.request_id and not head.trace_id:
        if len(_known_heads) >= _KNOWN_HEADS:
            _known_heads.clear()
        _known_heads[start] = head
    return head, end


class Reader:
    """Cuts the bytes of one connection into requests. Add those that arrive to `unread`."""

    def __init__(self) -> None:
        self.unread = b""
        # Whether more of the last head's body is to come.
        self.in_body = False
        self._missing = 0
        self._chunked: _ChunkedBody | None = None

    def read_head(self) -> Head | None:
        # Some clients end a body with a blank line.
        data = self.unread.lstrip(b"\r\n")
        head, end = find_head(data)
        self.unread = data[end:]
        if head:
            self._missing, self._chunked = head.length, _ChunkedBody() if head.chunked else None
            self.in_body = head.length > 0 or head.chunked
        return head

    def read_body(self) -> bytes:
        """As much as has arrived."""
        data = self.unread
        if self._chunked:
            body, self.unread = self._chunked.read(data)
            self.in_body = not self._chunked.is_complete
        else:
            body, self.unread = data[: self._missing], data[self._missing :]
            self._missing -= len(body)
            self.in_body = self._missing > 0
        return body


def _feed(parser: httptools.HttpRequestParser, data: bytes) -> None:
    try:
        parser.feed_data(data)
    except httptools.HttpParserUpgrade:
        # An offer, such as Java's client makes of HTTP/2, which is declined by answering as usual.
        pass
    except httptools.HttpParserError:
        raise NotHttp from None


class _HeadParser:
    def read(self, data: bytes) -> Head:
        self._url, self._heads = b"", 0
        self._lines: list[tuple[bytes, bytes]] = []
        _feed(parser := httptools.HttpRequestParser(self), data)
        method = parser.get_method().decode()
        if method == "CONNECT":
            raise NotHttp("CONNECT is not supported.")
        try:
            url = httptools.parse_url(self._url)
        except httptools.HttpParserInvalidURLError:
            raise NotHttp from None
        path = unquote((url.path or b"/").decode("latin-1"))
        head = Head(method, path, url.query or b"", self._lines, parser.get_http_version())
        if self._heads != 1 or (head.chunked and head.length):
            raise NotHttp
        return head

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._lines.append((name.lower(), value))

    def on_headers_complete(self) -> None:
        self._heads += 1


class _ChunkedBody:
    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self.on_body = self._parts.append
        self._since_data = 0
        self.is_complete = False
        # After a request's own head, the parser would take the body of an offer to upgrade for no HTTP.
        self._parser = httptools.HttpRequestParser(self)
        self._parser.feed_data(b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")

    def read(self, data: bytes) -> tuple[bytes, bytes]:
        """More of the body, and whatever follows its end."""
        # The parser does not say where a body ends, so it is stopped wherever one can: after an empty line.
        start = 0
        while start < len(data) and not self.is_complete:
            end = found.end() if (found := _EMPTY_LINE.search(data, start)) else len(data)
            _feed(self._parser, data[start:end])
            start = end
        body = b"".join(self._parts)
        self._parts.clear()
        self._since_data = 0 if body else self._since_data + start
        if self._since_data > MAX_HEAD_BYTES:
            raise NotHttp
        return body, data[start:]

    def on_message_complete(self) -> None:
        self.is_complete = True


def reply_head(answer: Answer, request_id: bytes, closes: bool) -> bytes:
    """If the answer has a `rest`, one of its headers or the connection's end must say where that ends."""
    reply = answer.reply
    start = _start(reply.status, reply.content_type, closes, int(time.time()))
    for header in answer.headers:
        start += b"%b: %b\r\n" % header
    if answer.rest:
        return b"%bx-request-id: %b\r\n\r\n" % (start, request_id)
    return b"%bcontent-length: %d\r\nx-request-id: %b\r\n\r\n" % (start, answer.size, request_id)


@functools.lru_cache(32)
def _start(status: int, content_type: bytes, closes: bool, now: int) -> bytes:
    lines = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ndate: {format_date_time(now)}\r\n".encode()
    return lines + b"content-type: %b\r\n" % content_type + b"connection: close\r\n" * closes
