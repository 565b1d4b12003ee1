"""No request holds up the others."""

import contextlib
import json
import socket

import psutil
import pytest

from serving import read_reply, request_bytes, serve, text, wait_for


def jobs(server):
    return server.metric("tokmap_queue_wait_seconds_count")


def test_many_tiny_inputs_do_not_run_in_the_front(server):
    for count, in_pool in (3, 0), (3900, 1):
        before = jobs(server)
        body = json.dumps({"model": "bert", "inputs": ["a"] * count}, separators=(",", ":"))
        assert len(server.post("/tokenize", content=body).json()) == count
        assert min(jobs(server) - before, 1) == in_pool


def test_a_small_body_that_is_slow_to_render_does_not_keep_the_spare_worker(gpt2):
    # As Gemma 4's template does, it looks back over the chat for each message.
    template = (
        "{% for m in messages %}{% for n in messages %}{% if n.x %}!{% endif %}{% endfor %}{% endfor %}."
    )
    slow, short = ({"messages": [{"role": "user", "content": "a"}] * count} for count in (7600, 1))
    flags = ["--chat-template", template.replace("n.x", "n.x or range(50) | sum < 0"), "--inline-below", 0]
    with serve(gpt2, *flags) as server, contextlib.ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(
                server.send(request_bytes("/count", json.dumps(slow, separators=(",", ":")).encode()))
            )
        wait_for(lambda: jobs(server) >= 2)
        assert server.ask("/count", **short) == {"count": 1}
        server.wait_for("tokmap_queue_depth", 2)
        assert server.metric("tokmap_requests_total", route="/count") == 1


def test_middling_batches_are_shed_by_their_wait(gpt2):
    batch = {"texts": [text(1000)] * 100}
    with serve(gpt2, "--max-queue-wait", 0.000001) as server:
        server.ask("/encode/batch", **batch)
        with server.paused():
            accepted = server.send(request_bytes("/encode/batch", batch))
            server.wait_for("tokmap_queue_depth", 1)
            assert server.post("/encode/batch", json=batch).status_code == 429
        with accepted:
            assert read_reply(accepted)[0] == 200


def test_pairs_do_not_count_as_texts(server, ids_of):
    texts, pairs = ["twenty-one bytes here"] * 50_000, ["a"] * 50_000
    results = server.ask("/encode/batch", model="gpt2", texts=texts, pairs=pairs)["results"]
    assert [result["ids"] for result in results] == [ids_of(texts[0]) + ids_of("a")] * 50_000


def test_an_errors_place_is_found_in_linear_time(gpt2):
    body = b'{"%b":[%b0],"prompt":"\\ud800"}' % (b"k" * 400_000, b"0," * 400_000)
    # Quadratic work would take a hundred times the deadline.
    with serve(gpt2, "--deadline", 5) as server:
        assert "`prompt` holds a lone surrogate" in server.post("/tokenize", content=body).text


def test_a_stopped_zygote_is_replaced(gpt2, ids_of):
    with serve(gpt2) as server:
        (worker,) = server.workers()
        worker.parent().suspend()
        worker.kill()
        assert server.ask("/encode", text=text(50_000))["ids"] == ids_of(text(50_000))
        assert "does not answer" in server.log()


@pytest.mark.full
def test_health_fails_when_no_worker_can_be_started(gpt2):
    with serve(gpt2) as server, server.send() as connection:
        wait_for(lambda: psutil.Process(server.process.pid).net_connections("inet")[1:])
        psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_NOFILE, (3, 3))
        server.workers()[0].kill()
        wait_for(
            lambda: connection.sendall(b"GET /health HTTP/1.1\r\n\r\n") or read_reply(connection)[0] == 503
        )


@pytest.mark.parametrize("size", [10, 50_000, 500_000])
def test_a_client_that_stops_sending_gets_all_its_answers(server, ids_of, size):
    with server.send(request_bytes("/count", {"model": "gpt2", "text": text(size)}) * 2) as connection:
        connection.shutdown(socket.SHUT_WR)
        replies = connection.makefile("rb").read()
    assert replies.count(b"HTTP/1.1 200 OK") == replies.count(b'{"count":%d}' % len(ids_of(text(size)))) == 2


def test_a_compressed_body_is_named_as_the_cause(server):
    response = server.post("/count", content=b"\x1f\x8b", headers={"Content-Encoding": "gzip"})
    assert (response.status_code, "Content-Encoding" in response.text) == (415, True)
