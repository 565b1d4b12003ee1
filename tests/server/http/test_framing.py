"""However a request is framed, and however its bytes are cut into reads, it gets an answer."""

import contextlib
import random
import socket

import httptools
import pytest

import support
from serving import read_reply, request_bytes
from tokmap.server.http.shortcut.framing import NotHttp, Reader

BODY = b'{"model":"gpt2","text":"Hi"}'
CHUNKED = b"POST /count HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (
    len(BODY),
    BODY,
)
ODD_BYTES = [
    b"\r",
    b"\n",
    b"\r\n",
    b"\r\n\r\n",
    b" ",
    b"\t",
    b"0",
    b":",
    b";",
    b",",
    b"+",
    b"\0",
    b"\xff",
    b"",
]


def random_request(rng):
    body = b"".join(rng.choices([*ODD_BYTES, b"0\r\n\r\n", b"GET / HTTP/1.1"], k=rng.choice([0, 1, 9])))
    lines = rng.sample([b"Host: a", b"Accept: */*", b"X-Empty:", b"Connection: keep-alive"], rng.randrange(3))
    if rng.random() < 0.5:
        lines.append(
            b"Content-Length:%b%d%b"
            % (b" " + b"0" * rng.choice([0, 5000]), len(body), rng.choice([b"", b" "]))
        )
    else:
        lines.append(rng.choice([b"Transfer-Encoding: chunked", b"transfer-encoding:CHUNKED "]))
        cut = rng.randrange(len(body) + 1)
        chunks = [
            b"%x%b\r\n%b\r\n" % (len(each), rng.choice([b"", b";a=b"]), each)
            for each in (body[:cut], body[cut:])
            if each
        ]
        body = b"".join(chunks) + rng.choice([b"0\r\n\r\n", b"000\r\nTrailer: 1\r\n\r\n"])
    if rng.random() < 0.1:
        lines.append(rng.choice([b"Content-Length: 1", b"Transfer-Encoding:", b"Transfer-Encoding: gzip"]))
    rng.shuffle(lines)
    return b"\r\n".join(
        [rng.choice([b"POST", b"GET"]) + b" /count HTTP/1.1", *lines, b"", body]
    ) + rng.choice([b"", b"\r\n"])


class Reference:
    """What httptools makes of a whole stream: each request's method and body, and whether it then refuses."""

    def __init__(self, stream):
        self.requests, self.refuses, self._body = [], False, b""
        self._parser = httptools.HttpRequestParser(self)
        try:
            self._parser.feed_data(stream)
        except httptools.HttpParserError:
            self.refuses = True

    def on_body(self, data):
        self._body += data

    def on_message_complete(self):
        self.requests.append((self._parser.get_method().decode(), self._body))
        self._body = b""


def read_in_pieces(stream, rng):
    reader, requests, head, body = Reader(), [], None, b""
    cuts = sorted(rng.choices(range(len(stream)), k=rng.choice([0, 3, 200])))
    try:
        for start, end in zip([0, *cuts], [*cuts, len(stream)], strict=True):
            reader.unread += stream[start:end]
            while head := head or reader.read_head():
                body += reader.read_body() if reader.in_body else b""
                if reader.in_body:
                    break
                requests.append((head.method, body))
                if head.closes:
                    return requests, True
                head, body = None, b""
    except NotHttp:
        return requests, True
    return requests, False


@pytest.mark.parametrize("seed", [0, *support.only_in_full(range(1, 50))])
def test_requests_are_cut_where_httptools_cuts_them(seed):
    rng, outcomes = random.Random(seed), set()
    for _ in range(3000):
        stream = b"".join(random_request(rng) for _ in range(3))
        if is_damaged := rng.random() < 0.6:
            at = rng.choice([rng.randrange(len(stream)), rng.randrange(60), len(stream) - rng.randrange(30)])
            stream = stream[:at] + rng.choice(ODD_BYTES) + stream[at + rng.randrange(2) :]
        elif rng.random() < 0.1:
            stream = stream[: -rng.randrange(1, 20)]
        expected = Reference(stream)
        requests, refuses = read_in_pieces(stream, rng)
        if is_damaged and refuses:
            # tokmap also refuses a target that is no URL, which the parser leaves to its caller,
            # and reads nothing after a request of a version before 1.1.
            assert requests == expected.requests[: len(requests)], stream
        else:
            assert (requests, refuses) == (expected.requests, expected.refuses), stream
        outcomes.add((len(requests), refuses))
    assert {(3, False), (0, True), (2, True), (2, False)} <= outcomes


@pytest.mark.parametrize(
    "first",
    [
        CHUNKED,
        CHUNKED.replace(b"\r\n\r\n", b"\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n", 1),
        request_bytes("/count", BODY).replace(b"Length: ", b"Length: " + b"0" * 5000),
        request_bytes("/count", BODY) + b"\r\n",
    ],
    ids=["chunked", "upgrade", "zeros", "blank line"],
)
def test_an_odd_request_and_the_one_behind_it_are_answered(server, first):
    with server.send(first + request_bytes("/count", BODY, "Connection: close")) as connection:
        replies = connection.makefile("rb").read()
    assert replies.count(b"HTTP/1.1 200") == replies.count(b'{"count":1}') == 2


def test_the_request_behind_a_refused_one_is_answered(server):
    refused = CHUNKED.replace(b"/count", b"/nothing")
    with server.send(refused[:-9]) as connection:
        assert read_reply(connection)[0] == 404
        connection.sendall(refused[-9:] + CHUNKED)
        assert read_reply(connection) == (200, {"count": 1})


@pytest.mark.parametrize(
    "data", [b"\x16\x03\x01", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", CHUNKED.replace(b"0\r\n\r\n", b"zz")]
)
def test_what_is_not_http_gets_a_400(server, data):
    with server.send(data) as connection:
        assert read_reply(connection)[0] == 400
        with contextlib.suppress(ConnectionResetError):
            assert connection.recv(1) == b""


def test_a_client_that_waits_for_leave_to_send_gets_it(server):
    head, _, body = request_bytes("/count", BODY, "Expect: 100-continue").partition(b"\r\n\r\n")
    with server.send(head + b"\r\n\r\n") as connection:
        assert connection.recv(25, socket.MSG_WAITALL) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert read_reply(connection) == (200, {"count": 1})


def test_head_is_get_without_the_body(server):
    for path in "/models", "/version", "/metrics", "/":
        response = server.client.head(path)
        assert (response.status_code, response.content) == (200, b"")
        assert int(response.headers["content-length"]) > 0
    assert server.post("/models").headers["allow"] == "GET, HEAD"


@pytest.mark.parametrize(
    ("accept", "is_binary"),
    [
        ("application/octet-stream", True),
        ("application/octet-stream;q=0", False),
        ("application/octet-stream ; q=0.000, */*", False),
        ("application/octet-stream;q=0.5, application/json", False),
        ("application/json;q=0, application/octet-stream", True),
        ("application/json, application/octet-stream", False),
        ("application/octet-stream, application/json", True),
    ],
)
def test_accept_goes_by_weight_and_then_by_order(server, accept, is_binary):
    response = server.post("/encode", content=BODY, headers={"Accept": accept})
    assert (response.headers["content-type"] == "application/octet-stream") == is_binary


@pytest.mark.parametrize(
    ("charset", "encoding"),
    [
        ("", "utf-8-sig"),
        ("; charset=UTF-8", "utf-8-sig"),
        ('; charset="ISO-8859-1"', "latin-1"),
        (";charset=utf-16", "utf-16"),
        (";charset=utf-16be", "utf-16-be"),
    ],
)
def test_plain_text_is_read_in_its_charset_without_its_byte_order_mark(server, ids_of, charset, encoding):
    body, headers = "naïve café".encode(encoding), {"Content-Type": f"text/plain{charset}"}
    ids = ids_of("naïve café")
    assert server.post("/encode?model=gpt2", content=body, headers=headers).json()["ids"] == ids
    assert server.post("/count?model=gpt2", content=body, headers=headers).json()["count"] == len(ids)


@pytest.mark.parametrize(
    ("charset", "status"), [("klingon", 415), ("punycode", 415), ("zlib", 415), ("ascii", 400)]
)
def test_a_charset_that_does_not_fit_is_named(server, charset, status):
    headers = {"Content-Type": f"text/plain; charset={charset}"}
    response = server.post("/count?model=gpt2", content=b"\xff", headers=headers)
    assert (response.status_code, charset in response.text) == (status, True)
