"""Under load further processes answer, and the server is still one server."""

import contextlib
import mmap
import os
import random
import re
import shutil
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import support
from serving import SPINNING_TEMPLATE, certificate, read_reply, request_bytes, serve, text, wait_for
from tokmap._kernels import Receipt

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="deputies need Linux")

KEY = "Authorization: Bearer k"


@pytest.fixture
def busy(gpt2, tmp_path, tmp_path_factory, request):
    """A server that takes any load for a high one, as no test can be sure of making that."""
    (tmp_path / "sitecustomize.py").write_text(
        "from tokmap.server.dispatch import deputies\ndeputies._LOAD_PER_DEPUTY = 1e-6\n"
    )
    env = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    flags = ["--workers", 2, "--api-key", "k", "--chat-template", SPINNING_TEMPLATE, "--drain-delay", 0]
    kind, options = getattr(request, "param", "tcp"), {}
    if kind == "unix":
        flags += ["--uds", tmp_path_factory.mktemp("s") / "s"]
    elif kind == "little room":
        flags += ["--max-queue-bytes", "4MB"]
    elif kind == "tls":
        more, options = certificate(tmp_path)
        flags += [*more, "--access-log"]
    with (
        serve(shutil.copy(gpt2, tmp_path / "m.tok"), *flags, env=env, **options) as server,
        contextlib.ExitStack() as stack,
    ):
        server.connections = [stack.enter_context(server.send()) for _ in range(4)]
        server.counted = 0
        wait_for(lambda: ask_all(server) and len(holders(server)) == 2)
        yield server


def deputies(server):
    return [process for process in server.workers() if process.name() == "tokmap-deputy"]


def holders(server):
    """The deputies that have a client's connection, besides their socket to the front."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return [each for each in deputies(server) if len(each.net_connections("all")) > 1]
    return []


def ask_all(server, expected=1):
    for connection in server.connections:
        connection.sendall(request_bytes("/count", {"text": "Hi"}, KEY))
    server.counted += len(server.connections)
    assert [read_reply(connection) for connection in server.connections] == [(200, {"count": expected})] * 4
    return True


@pytest.mark.parametrize("busy", ["tcp", "tls"], indirect=True)
def test_any_request_on_a_lent_connection_is_answered_and_counted_once(busy, ids_of):
    rng = random.Random(0)
    for _ in range(60):
        ask_all(busy)
        ask_all(busy)
        connection, prompt = (
            rng.choice(busy.connections),
            text(rng.choice([5, 3000, 100_000, 1_200_000][: rng.choice([2, 3, 3, 3, 4])])),
        )
        ids = ids_of(prompt[:3000]) if len(prompt) <= 3000 else None
        request = request_bytes("/encode", {"text": prompt}, KEY)
        match rng.choice(["whole", "cut", "pipelined", "no key", "probe"]):
            case "no key":
                connection.sendall(request_bytes("/encode", {"text": "Hi"}))
                assert read_reply(connection)[0] == 401
                continue
            case "probe":
                connection.sendall(b"GET /health HTTP/1.1\r\n\r\n")
                assert read_reply(connection)[0] == 200
                continue
            case "cut":
                connection.sendall(request[: (cut := rng.randrange(1, 120) % len(request))])
                busy.get("/health")
                connection.sendall(request[cut:])
            case "pipelined":
                connection.sendall(request + request[:9])
                assert read_reply(connection)[0] == 200
                connection.sendall(request[9:])
            case _:
                connection.sendall(request)
        status, reply = read_reply(connection)
        assert status == 200
        assert reply["ids"] == ids if ids else reply["ids"][:500] == ids_of(prompt[:3000])[:500]
    assert busy.metric("tokmap_requests_total", route="/count") == busy.counted
    assert busy.metric("tokmap_lanes") == 2


@pytest.mark.parametrize("busy", ["tcp", "unix", "tls"], indirect=True)
def test_no_request_is_lost_or_answered_twice_when_a_child_dies(busy):
    stop = threading.Event()

    def call(seed):
        """Each count differs from the last, so a second copy of a reply would show."""
        rng, answered = random.Random(seed), 0
        while not stop.is_set():
            with busy.send() as connection:
                closing = ["Connection: close"] * (seed % 3 == 0)
                for _ in range(1 if closing else 50):
                    count = rng.choice([1, 1, 1, 1, 60_000]) + answered % 97
                    connection.sendall(request_bytes("/encode", {"text": " a" * count}, KEY, *closing))
                    assert read_reply(connection) == (200, {"ids": [257] * count, "count": count})
                    answered += 1
                assert not closing or connection.recv(1) == b""

    with ThreadPoolExecutor(6) as threads:
        callers = [threads.submit(call, seed) for seed in range(6)]
        try:
            for turn in range(40 if support.FULL else 6):
                victim = wait_for(lambda: holders(busy))[0]
                (victim.parent() if turn == 3 else victim).kill()
                wait_for(lambda deaths=turn: busy.log().count("its connections go on") > deaths)
        finally:
            stop.set()
    for caller in callers:
        caller.result()


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_UNIX], ids=["tcp", "unix"])
def test_a_receipt_says_what_a_process_killed_at_any_instant_left_undone(family):
    if family == socket.AF_UNIX:
        client, served = socket.socketpair()
    else:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            client, served = socket.create_connection(listener.getsockname()), listener.accept()[0]
    # Few enough that the socket has room for every reply.
    requests = [b"%08d" % number for number in range(200)]
    client.settimeout(10)
    served.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
    if family == socket.AF_INET:
        served.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with client, served:
        for seed in range(20):
            receipt = Receipt(mmap.mmap(-1, 4096))
            client.sendall(b"".join(requests))
            if not (child := os.fork()):
                try:
                    while request := served.recv(8, socket.MSG_PEEK):
                        receipt.send(served.fileno(), 1, 8, b"<", request, False)
                finally:
                    os._exit(0)
            replies = client.recv(9 * random.Random(seed).randrange(1, 20))
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            _, _, unread, unsent = receipt.unfinished()
            os.read(served.fileno(), unread)
            left = b""
            with contextlib.suppress(BlockingIOError):
                left = served.recv(1 << 16, socket.MSG_DONTWAIT)
            rest = b"".join(b"<" + left[at : at + 8] for at in range(0, len(left), 8))
            while len(replies + unsent + rest) < 9 * len(requests):
                replies += client.recv(1 << 16)
            assert replies + unsent + rest == b"".join(b"<" + request for request in requests)


def test_a_client_that_does_not_read_or_sends_odd_heads_harms_no_deputy(busy):
    def is_lent(connection):
        connection.sendall(request_bytes("/count", {"text": "Hi"}, KEY))
        assert read_reply(connection)[0] == 200
        held = [each.raddr for deputy in deputies(busy) for each in deputy.net_connections("inet")]
        return connection.getsockname() in held

    pids = {deputy.pid for deputy in deputies(busy)}
    odd, broken, *_ = busy.connections
    odd.sendall(request_bytes("/count", {"text": "Hi"}, KEY).replace(b"Length: ", b"Length: " + b"0" * 5000))
    broken.sendall(b"POST /count HTTP/1.1\r\nContent-Length: x\r\n\r\n")
    assert read_reply(odd) == (200, {"count": 1})
    assert read_reply(broken)[0] == 400
    with socket.socket() as slow:
        # Small segments keep the server's buffer small, as a real network does.
        slow.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
        slow.connect(odd.getpeername())
        wait_for(lambda: is_lent(slow))
        slow.sendall(request_bytes("/encode", {"text": " a" * 100_000}, KEY))
        slow.recv(1, socket.MSG_PEEK)
        assert read_reply(slow) == (200, {"ids": [257] * 100_000, "count": 100_000})
    assert pids <= {deputy.pid for deputy in deputies(busy)}


@pytest.mark.parametrize("busy", ["little room"], indirect=True)
def test_deputies_stop_answering_when_unread_replies_fill_the_queue(busy):
    request = request_bytes("/decode", {"ids": [10097] * 20_000}, KEY)
    with contextlib.ExitStack() as stack:
        for _ in range(60):
            slow = stack.enter_context(socket.socket())
            slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            slow.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
            slow.connect(("127.0.0.1", busy.client.base_url.port))
            slow.sendall(request)
            slow.recv(1, socket.MSG_PEEK)
            assert busy.metric("tokmap_queue_bytes") < 16e6
        assert busy.metric("tokmap_rejections_total", reason="queue_bytes") > 20


@pytest.mark.parametrize("busy", ["tls"], indirect=True)
def test_a_lent_tls_connection_keeps_its_order_its_peer_and_no_files(busy):
    def tunnels():
        """Both ends of each. The front has one more Unix socket for each child."""
        front = psutil.Process(busy.process.pid)
        return len(front.net_connections("unix")) - len(front.children(recursive=True))

    def lent_connection():
        def is_lent():
            connection.sendall(request_bytes("/count", {"text": "Hi"}, KEY))
            return read_reply(connection)[0] == 200 and holders(busy)

        wait_for(lambda: not holders(busy))
        connection = busy.send()
        wait_for(is_lent)
        return connection

    lent = tunnels()
    for connection in busy.connections:
        connection.close()
    for _ in range(12):
        lent_connection().close()
    with lent_connection() as refused:
        refused.sendall(request_bytes("/count", {"text": 1}, KEY))
        assert read_reply(refused)[0] == 400
    assert "peer=127.0.0.1" in wait_for(lambda: busy.log().partition("status=400")[2]).splitlines()[0]
    assert busy.metric("tokmap_requests_total", status="400") == 1
    # Each request is sent once the last has been counted, and no reply is read until all have been sent.
    with lent_connection() as slow:
        counts = range(60_000, 60_012)
        for sent, count in enumerate(counts, 1):
            slow.sendall(request_bytes("/encode", {"text": " a" * count}, KEY))
            with contextlib.suppress(AssertionError):
                wait_for(lambda sent=sent: busy.log().count("route=/encode") == sent, 0.2)
        slow.sendall(request_bytes("/count", {"text": "Hi"}, KEY, "Connection: close"))
        replies = slow.makefile("rb").read()
    assert re.findall(rb'"count":(\d+)', replies) == [b"%d" % count for count in [*counts, 1]]
    assert replies.count(b"257,") + replies.count(b"257]") == sum(counts)
    with lent_connection() as gone:
        gone.sendall(request_bytes("/count", {"text": "Hi"}, KEY)[:-3])
    wait_for(lambda: tunnels() <= lent)
    assert "Traceback" not in busy.log()


@pytest.mark.parametrize("busy", ["tcp", "tls"], indirect=True)
def test_a_reload_and_a_shutdown_reach_the_deputies(busy, tmp_path):
    shutil.copy(support.compiled("bert"), tmp_path / "new").rename(tmp_path / "m.tok")
    old = deputies(busy)
    busy.process.send_signal(signal.SIGHUP)
    busy.wait_for("tokmap_reloads_total", 1)
    wait_for(
        lambda: ask_all(busy, expected=3) and not any(map(psutil.Process.is_running, old)) and deputies(busy)
    )
    busy.process.terminate()
    assert busy.process.wait(30) == 0
    assert [connection.recv(1) for connection in busy.connections] == [b""] * 4
