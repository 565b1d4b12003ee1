"""Past a limit the server refuses quickly; below it, cost follows size."""

import json
import resource
import socket
import sys
import time
from pathlib import Path

import psutil
import pytest

import support
from serving import read_reply, request_bytes, serve, text, wait_for

MIB = 1 << 20
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module")
def strict():
    limits = ["--max-body-bytes", 200_000, "--max-batch-size", 100, "--max-padded-tokens", 5000]
    limits += ["--max-detailed-tokens", 1000]
    with serve(support.compiled("bert"), *limits, "--client-timeout", 0.5, "--keep-alive", 2) as server:
        yield server


def refusal(response):
    error = response.json()["error"]
    return response.status_code, error["param"], error["message"].rpartition("(")[2].rstrip(")")


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


@pytest.mark.parametrize("chunked", [False, True])
def test_body_size(strict, chunked):
    def post(size):
        body = b'{"text": "a"}'.ljust(size)
        return strict.post("/count", content=iter([body[:99], body[99:]]) if chunked else body)

    assert post(200_000).status_code == 200
    assert refusal(post(200_001)) == (413, None, "--max-body-bytes")


def test_a_declared_size_is_refused_before_the_body_is_sent(strict):
    head = b"POST /encode HTTP/1.1\r\nContent-Length: 99999999999\r\nExpect: 100-continue\r\n\r\n"
    with strict.send(head) as connection:
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("item_size", [1, 400], ids=["whole", "spread"])
def test_batch_size(strict, item_size):
    for path, field, item in (
        ("/encode/batch", "texts", "a b " * item_size),
        ("/decode/batch", "ids", [999] * item_size),
    ):
        assert len(strict.ask(path, **{field: [item] * 100})["results"]) == 100
        assert refusal(strict.post(path, json={field: [item] * 101})) == (413, field, "--max-batch-size")


@pytest.mark.parametrize("item", ["a", "a" * 1000], ids=["whole", "spread"])
def test_padded_size(strict, item):
    assert strict.ask("/encode/batch", texts=[item] * 100, pad=50)["results"][0]["count"] == 50
    for request in {"texts": [item] * 100, "pad": 51}, {"texts": [item] * 99 + ["a " * 49], "pad": True}:
        assert refusal(strict.post("/encode/batch", json=request)) == (413, "pad", "--max-padded-tokens")


def test_tokens_with_details(strict):
    details = {"return": ["offsets"]}
    assert len(strict.ask("/encode", text="a " * 998, **details)["offsets"]) == 1000
    for path, request in ("/encode", {"text": "a " * 999}), ("/encode/batch", {"texts": ["a " * 999] * 50}):
        assert strict.ask(path, **request)
        assert refusal(strict.post(path, json=request | details)) == (413, "return", "--max-detailed-tokens")


def test_endless_headers(strict):
    with strict.send(b"GET /health HTTP/1.1\r\nX: " + b"a" * 70_000) as connection:
        status, message = read_reply(connection)
    assert status == 400
    assert b"headers are longer" in message


def test_a_slow_body_gets_408_though_it_keeps_coming(strict):
    with strict.send(request_bytes("/encode", b" " * 10_000)[:-9999]) as connection:
        connection.settimeout(0.1)
        for _ in range(300):
            try:
                connection.recv(1, socket.MSG_PEEK)
                break
            except TimeoutError:
                connection.sendall(b" ")
        status, reply = read_reply(connection)
    assert status == 408
    assert "--client-timeout" in reply["error"]["message"]


def test_silent_and_slow_connections_are_closed(strict):
    with strict.send() as silent, strict.send(b"POST /encode HTTP/1.1\r\nHo") as slow:
        assert is_closed(slow)
        assert is_closed(silent)


def test_a_reply_that_is_not_read_is_dropped(gpt2):
    request = request_bytes("/encode", {"text": "a1" * 500_000, "return": ["offsets", "tokens"]})
    with serve(gpt2, "--client-timeout", 1, "--deadline", 6) as server, server.send(request):
        wait_for(lambda: server.metric("tokmap_queue_bytes") > 10 * MIB)
        server.wait_for("tokmap_queue_bytes", 0)


def test_an_idle_connection_outlives_the_usual_five_seconds(server):
    with server.send() as connection:
        for pause in 6.5, 0:
            connection.sendall(b"GET /health HTTP/1.1\r\n\r\n")
            assert read_reply(connection)[0] == 200
            time.sleep(pause)


@linux_only
def test_refusals_and_a_million_tokens_under_a_memory_cap(ids_of):
    with serve(support.compiled("gpt2"), support.compiled("bert")) as server:
        for process in psutil.Process(server.process.pid), *server.workers():
            cap = process.memory_info().vms + 200 * MIB
            process.rlimit(resource.RLIMIT_AS, (cap, cap))

        gigabyte = b"POST /encode HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
        with server.send(gigabyte) as connection:
            for _ in range(400):
                connection.sendall(b"%x\r\n%b\r\n" % (MIB, b" " * MIB))
            assert read_reply(connection)[0] == 413
        for path, body in [
            ("/encode/batch", b'{"model":"bert","texts":[' + b'"ab",' * 6_000_000 + b'""]}'),
            ("/encode/batch", b'{"model":"bert","pad":true,"texts":[' + b'"ab",' * 6_000_000 + b'""]}'),
            ("/decode/batch", b'{"model":"bert","ids":[' + b"[]," * 10_000_000 + b"[]]}"),
            ("/encode/batch", b'{"model":"bert","texts":["a"],"pad":2000000000}'),
        ]:
            assert "(--max-" in server.post(path, content=body).json()["error"]["message"]
        assert server.post("/count", content=b'{"messages":[{"a":' + b"[" * 30_000_000).status_code == 400

        unit = " " + text(500).strip()
        repeats = 1_000_000 // len(ids_of(unit)) + 1
        ids = server.ask("/encode", model="gpt2", text=unit * repeats)["ids"]
        assert ids == ids_of(unit) * repeats
        assert server.ask("/decode", model="gpt2", ids=ids)["text"] == unit * repeats
        assert server.metric("tokmap_worker_restarts_total") == 0


def cost(server, body):
    """The only worker's CPU seconds and peak growth in bytes."""
    (worker,) = server.workers()
    folder = Path(f"/proc/{worker.pid}")
    (folder / "clear_refs").write_text("5")
    before, resident = int((folder / "schedstat").read_text().split()[0]), worker.memory_info().rss
    assert server.post("/encode", content=body).status_code == 200
    wait_for(lambda: worker.status() == psutil.STATUS_SLEEPING)
    peak = int((folder / "status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return (int((folder / "schedstat").read_text().split()[0]) - before) / 1e9, peak - resident


@linux_only
@pytest.mark.parametrize("model", ["gpt2", "bert", "t5", "mistral_v1"])
def test_ten_times_the_input_costs_about_ten_times_as_much(model):
    # No deputy may start and take the work from the one worker.
    with serve(support.compiled(model), "--inline-below", 0) as server:
        for character in "a", " ", "7", "\u0301", "語":
            texts = [character * (size // len(character.encode())) for size in (200_000, 2_000_000)]
            (small, _), (large, growth) = [cost(server, json.dumps({"text": each})) for each in texts]
            # Quadratic work would be a hundredfold; the margin is for caches and a busy machine.
            assert large < 40 * small + 0.05, character
            assert growth < 100 * 2_000_000, character
