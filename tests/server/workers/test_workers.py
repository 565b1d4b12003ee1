"""Workers die, overrun and are replaced, and other requests do not notice."""

import json
import signal

import psutil
import pytest

import support
from serving import SPIN, SPINNING_TEMPLATE, is_gone, read_reply, request_bytes, serve, text, wait_for


@pytest.fixture
def pooled(gpt2):
    with serve(gpt2, "--workers", 2, "--inline-below", 0, "--chat-template", SPINNING_TEMPLATE) as server:
        yield server


@pytest.mark.parametrize("zygote_too", [False, True])
def test_a_killed_workers_request_is_retried(pooled, ids_of, zygote_too):
    texts = [text(1000, seed) for seed in range(300)]
    with pooled.paused() as workers:
        connection = pooled.send(request_bytes("/encode/batch", {"texts": texts}))
        pooled.wait_for("tokmap_workers_busy", 2)
        for victim in [workers[0].parent()] if zygote_too else workers:
            victim.kill()
    with connection:
        status, reply = read_reply(connection)
    assert status == 200
    assert [result["ids"] for result in reply["results"]] == [ids_of(each) for each in texts]
    pooled.wait_for("tokmap_worker_restarts_total", 2, reason="died")
    pooled.wait_for("tokmap_workers", 2)


def test_a_request_that_kills_two_workers_fails_alone(pooled, ids_of):
    with pooled.send(request_bytes("/encode", SPIN)) as connection:
        for deaths in 1, 2:
            wait_for(lambda: [each for each in pooled.workers() if sum(each.cpu_times()[:2]) > 0.5])[0].kill()
            pooled.wait_for("tokmap_worker_restarts_total", deaths)
            assert pooled.ask("/encode", text="Hi")["ids"] == ids_of("Hi")
        status, reply = read_reply(connection)
    assert status == 502
    assert "died twice" in reply["error"]["message"]
    pooled.wait_for("tokmap_workers", 2)


def test_a_runaway_template_is_stopped_and_delays_no_one(gpt2, ids_of):
    with serve(gpt2, "--deadline", 2, "--inline-below", 0, "--chat-template", SPINNING_TEMPLATE) as server:
        (worker,) = server.workers()
        with server.send(request_bytes("/encode", SPIN)) as connection:
            server.wait_for("tokmap_workers_busy", 1)
            assert server.ask("/encode", text="Hi")["ids"] == ids_of("Hi")
            assert server.metric("tokmap_worker_restarts_total") == 0
            status, reply = read_reply(connection)
        assert status == 504
        assert "--deadline" in reply["error"]["message"]
        wait_for(lambda: is_gone(worker))
        assert server.metric("tokmap_worker_restarts_total", reason="deadline") == 1
        assert server.ask("/encode", text="Hi")["ids"] == ids_of("Hi")


def test_jobs_queued_behind_a_runaway_do_not_share_its_fate(gpt2, ids_of):
    texts = [text(50, seed) for seed in range(200)]
    requests = [request_bytes("/encode", {"text": each}) for each in texts]
    with serve(gpt2, "--inline-below", 0, "--chat-template", SPINNING_TEMPLATE) as server:
        server.process.send_signal(signal.SIGSTOP)
        before = [server.send(request) for request in requests[:5]]
        spinning = server.send(request_bytes("/encode", SPIN))
        after = [server.send(request) for request in requests[5:]]
        server.process.send_signal(signal.SIGCONT)
        assert [read_reply(each)[1]["ids"] for each in before + after] == [ids_of(each) for each in texts]
        assert server.metric("tokmap_worker_restarts_total") == 0
        spinning.close()


def test_a_runaway_regex_is_stopped_though_its_request_is_small(tmp_path):
    split = {
        "type": "Split",
        # The last part is too much for an automaton.
        "pattern": {"Regex": r"(?:a|aa)+(?=b)|c|\p{L}(?=.{24}\s)"},
        "behavior": "Isolated",
        "invert": False,
    }
    model = {"type": "WordLevel", "vocab": {"?": 0, "c": 1}, "unk_token": "?"}
    (tmp_path / "tokenizer.json").write_text(
        json.dumps({"version": "1.0", "pre_tokenizer": split, "model": model})
    )
    with serve(tmp_path, "--deadline", 1) as server:
        assert server.post("/encode", json={"text": "a" * 200}).status_code == 504
        assert server.ask("/encode", text="cxc")["ids"] == [1, 0, 1]


def test_no_worker_outlives_a_killed_parent(pooled):
    with pooled.send(request_bytes("/encode", SPIN)):
        pooled.wait_for("tokmap_workers_busy", 1)
        family = psutil.Process(pooled.process.pid).children(recursive=True)
        assert len(family) == 3
        pooled.process.kill()
        wait_for(lambda: all(map(is_gone, family)))


def test_workers_hold_no_network_socket(pooled):
    old = pooled.workers()
    old[0].parent().kill()
    pooled.wait_for("tokmap_worker_restarts_total", 2)
    pooled.wait_for("tokmap_workers", 2)
    for process in psutil.Process(pooled.process.pid).children(recursive=True):
        assert process.net_connections("inet") == []


def test_inline_below_decides_where_a_request_runs(pooled):
    with serve(support.compiled("gpt2")) as default:
        for server, jobs in (default, 0), (pooled, 1):
            server.ask("/encode", text="Hi")
            assert server.metric("tokmap_queue_wait_seconds_count") == jobs


def test_a_long_reply_goes_on_when_its_worker_dies(gpt2):
    ids = [10097, 1, 2] * 900_000
    with serve(gpt2) as server:
        (worker,) = server.workers()
        with server.client.stream("POST", "/decode", json={"ids": ids}) as response:
            parts = response.iter_raw()
            start = next(parts)
            assert response.headers["transfer-encoding"] == "chunked"
            worker.kill()
            reply = json.loads(start + b"".join(parts))
        assert reply == {"text": support.reference("gpt2").decode(ids[:3]) * 900_000}
        assert server.metric("tokmap_queue_wait_seconds_count") == 2
        server.wait_for("tokmap_queue_bytes", 0)
