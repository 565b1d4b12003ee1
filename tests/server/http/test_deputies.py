"""Under load further processes answer, and the server is still one server."""

import contextlib
import os
import random
import shutil
import signal
import sys

import psutil
import pytest

import support
from serving import SPINNING_TEMPLATE, read_reply, request_bytes, serve, text, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="deputies need Linux")

KEY = "Authorization: Bearer k"


@pytest.fixture
def busy(gpt2, tmp_path):
    """A server that takes any load for a high one, as no test can be sure of making that."""
    (tmp_path / "sitecustomize.py").write_text(
        "from tokmap.server.dispatch import deputies\ndeputies._LOAD_PER_DEPUTY = 1e-6\n"
    )
    env = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    flags = ["--workers", 2, "--api-key", "k", "--chat-template", SPINNING_TEMPLATE, "--drain-delay", 0]
    with (
        serve(shutil.copy(gpt2, tmp_path / "m.tok"), *flags, env=env) as server,
        contextlib.ExitStack() as stack,
    ):
        server.connections = [stack.enter_context(server.send()) for _ in range(4)]
        server.counted = 0
        wait_for(
            lambda: (
                ask_all(server)
                and [bool(deputy.net_connections("inet")) for deputy in deputies(server)] == [True] * 2
            )
        )
        yield server


def deputies(server):
    return [process for process in server.workers() if process.name() == "tokmap-deputy"]


def ask_all(server, expected=1):
    for connection in server.connections:
        connection.sendall(request_bytes("/count", {"text": "Hi"}, KEY))
    server.counted += len(server.connections)
    assert [read_reply(connection) for connection in server.connections] == [(200, {"count": expected})] * 4
    return True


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


def test_a_killed_deputys_idle_connections_go_on(busy):
    busy.get("/metrics")
    for deputy in deputies(busy):
        deputy.kill()
    ask_all(busy)
    assert "died" in busy.log()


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
