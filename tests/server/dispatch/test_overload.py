"""The queue is bounded, fair to small requests, and visible."""

import contextlib
import re
import signal

from serving import SPIN, SPINNING_TEMPLATE, read_reply, request_bytes, serve, text

LARGE = request_bytes("/count", {"text": "a " * 200_000})


def fill(server, stack, request, count):
    """Sends requests to one paused worker, and waits until all have arrived."""
    connections = [stack.enter_context(server.send(request)) for _ in range(count)]
    server.wait_for("tokmap_queue_depth", count - 1)
    return connections


def test_past_the_request_limit_the_answer_is_429_at_once(gpt2):
    with serve(gpt2, "--max-queue-requests", 4) as server, contextlib.ExitStack() as stack:
        with server.paused():
            accepted = fill(server, stack, LARGE, 3)
            response = server.post("/count", json={"text": "a " * 200_000})
            assert (response.status_code, response.headers["retry-after"]) == (429, "1")
            assert response.json()["error"]["type"] == "TooManyRequestsError"
            assert server.metric("tokmap_rejections_total", reason="queue_requests") == 1
            assert server.get("/health").status_code == server.get("/ready").status_code == 200
            assert server.ask("/count", text="a " * 20_000), "room is kept for smaller requests"
        assert [read_reply(connection)[0] for connection in accepted] == [200] * 3
        assert server.metric("tokmap_queue_wait_seconds_count") == 4


def test_past_the_byte_limit_the_answer_is_429_at_once(gpt2):
    with serve(gpt2, "--max-queue-bytes", 1_200_000) as server, contextlib.ExitStack() as stack:
        with server.paused():
            accepted = fill(server, stack, LARGE, 2)
            with server.send(LARGE[:1000]) as connection:
                assert read_reply(connection)[0] == 429
            assert server.metric("tokmap_rejections_total", reason="queue_bytes") == 1
        assert [read_reply(connection)[0] for connection in accepted] == [200] * 2
        server.wait_for("tokmap_queue_bytes", 0)
        assert server.ask("/count", text="a " * 1_000_000), "alone, any allowed body fits"


def test_a_request_that_would_wait_too_long_gets_429_at_once(gpt2):
    with serve(gpt2, "--max-queue-wait", 0.000001) as server, contextlib.ExitStack() as stack:
        server.ask("/count", text="a " * 200_000)
        with server.paused():
            accepted = fill(server, stack, LARGE, 2)
            assert server.post("/count", json={"text": "a " * 200_000}).status_code == 429
            assert server.metric("tokmap_rejections_total", reason="queue_wait") == 1
        assert [read_reply(connection)[0] for connection in accepted] == [200] * 2


def test_a_probe_does_not_wait_for_a_backlog_of_connections(gpt2):
    """Each turn of the event loop accepts many connections, and answers one request of a busy client."""
    with serve(gpt2) as server, contextlib.ExitStack() as stack:
        busy = stack.enter_context(server.send())
        server.process.send_signal(signal.SIGSTOP)
        busy.sendall(request_bytes("/count", {"text": "Hi"}) * 300)
        for _ in range(120):
            stack.enter_context(server.send())
        probe = stack.enter_context(server.send(b"GET /metrics HTTP/1.1\r\n\r\n"))
        server.process.send_signal(signal.SIGCONT)
        answered = re.findall(rb"tokmap_requests_total\S* (\d+)", read_reply(probe)[1])
        assert sum(map(int, answered)) < 40


def test_a_burst_of_small_requests_is_queued_up_to_a_bound(gpt2, ids_of):
    request = request_bytes("/count", {"text": text(3000)})
    with serve(gpt2, "--max-queue-requests", 2) as server, contextlib.ExitStack() as stack:
        server.process.send_signal(signal.SIGSTOP)
        connections = [stack.enter_context(server.send(request)) for _ in range(120)]
        server.process.send_signal(signal.SIGCONT)
        answers = [reply for status, reply in map(read_reply, connections) if status != 429]
        assert answers == [{"count": len(ids_of(text(3000)))}] * len(answers)
        assert 16 < len(answers) == 120 - server.metric("tokmap_rejections_total") < 120


def test_small_requests_are_refused_when_their_wait_would_be_too_long(gpt2):
    """The first burst teaches the server its pace."""
    request = request_bytes("/encode", {"text": text(3000), "return": ["tokens", "offsets"]})
    with serve(gpt2, "--max-queue-wait", 0.005) as server:
        for _ in range(2):
            with contextlib.ExitStack() as stack:
                server.process.send_signal(signal.SIGSTOP)
                connections = [stack.enter_context(server.send(request)) for _ in range(200)]
                server.process.send_signal(signal.SIGCONT)
                statuses = {status for status, _ in map(read_reply, connections)}
        assert statuses == {200, 429}
        assert server.metric("tokmap_rejections_total", reason="queue_wait") > 50


def test_queued_work_is_dropped_when_its_client_leaves(gpt2):
    with serve(gpt2) as server, contextlib.ExitStack() as stack:
        with server.paused():
            running, *queued = fill(server, stack, LARGE, 1) + [server.send(LARGE) for _ in range(3)]
            server.wait_for("tokmap_queue_depth", 3)
            for connection in queued:
                connection.close()
            server.wait_for("tokmap_abandoned_total", 3)
            assert server.metric("tokmap_queue_depth") == 0
        assert read_reply(running)[0] == 200
        assert server.metric("tokmap_queue_wait_seconds_count") == 1
        assert server.metric("tokmap_queue_bytes") == 0


def test_the_rest_of_a_batch_is_dropped_when_its_client_leaves(gpt2):
    with serve(gpt2) as server:
        with server.paused():
            with server.send(request_bytes("/encode/batch", {"texts": [text(1000)] * 2000})):
                server.wait_for("tokmap_queue_depth", 1)
            server.wait_for("tokmap_abandoned_total", 1)
        server.wait_for("tokmap_workers_busy", 0)
        assert server.metric("tokmap_queue_wait_seconds_count") == 1
        assert "Traceback" not in server.log()


def test_a_small_request_does_not_wait_behind_huge_ones(gpt2, ids_of):
    with serve(gpt2, "--inline-below", 0) as server, contextlib.ExitStack() as stack:
        with server.paused():
            huge = fill(server, stack, LARGE, 5)
            assert server.ask("/encode", text=text(99))["ids"] == ids_of(text(99))
            assert server.metric("tokmap_queue_depth") == 4
        assert [read_reply(connection)[0] for connection in huge] == [200] * 5


def test_waiting_past_the_deadline_is_a_503(gpt2):
    with serve(gpt2, "--deadline", 0.7, "--chat-template", SPINNING_TEMPLATE) as server:
        connections = [server.send(request_bytes("/count", SPIN)) for _ in range(8)]
        statuses = [read_reply(connection)[0] for connection in connections]
        assert set(statuses) == {503, 504}
        assert server.metric("tokmap_rejections_total", reason="queue_timeout") == statuses.count(503)


def test_a_flood_gets_only_right_answers_and_refusals(gpt2, ids_of):
    texts = [text(size) for size in (50, 8_000, 40_000, 250_000)]
    counts = [len(ids_of(each)) for each in texts]
    with serve(gpt2, "--max-queue-requests", 8) as server, contextlib.ExitStack() as stack:
        requests = [request_bytes("/count", {"text": each}) for each in texts]
        with server.paused():
            connections = [stack.enter_context(server.send(request)) for request in requests * 40]
        replies = [read_reply(connection) for connection in connections]
        for (status, reply), count in zip(replies, counts * 40, strict=True):
            assert reply == {"count": count} or status == 429
        assert server.metric("tokmap_rejections_total") == sum(status == 429 for status, _ in replies) > 0
        assert server.metric("tokmap_queue_bytes") == 0
