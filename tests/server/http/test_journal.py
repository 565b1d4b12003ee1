"""What tells an operator what runs, and what became of a request."""

import json
import re
import subprocess
import sys

import psutil
import pytest

import support
from serving import read_reply, request_bytes, serve, text, wait_for

TRACE = "0af7651916cd43dd8448eb211c80319c"


def test_a_request_id_is_echoed_or_made_and_is_logged(gpt2):
    with serve(gpt2, "--access-log", "--log-format", "json") as server:
        given = [b"abc-1", b"", b"a" * 129, b"two words", "é\x7f".encode()[:2], b'"%s<b>']
        headers = [{"X-Request-Id": each, "traceparent": f"00-{TRACE}-b7ad6b7169203331-01"} for each in given]
        ids = [
            server.post("/count", json={"text": "Hi"}, headers=each).headers["x-request-id"]
            for each in headers
        ]
        logged = [entry for entry in map(json.loads, server.log().splitlines()) if "request_id" in entry]
    assert (ids[0], ids[-1], len(set(ids))) == ("abc-1", '"%s<b>', len(given))
    assert all(re.fullmatch("[0-9a-f]{32}", each) for each in ids[1:-1])
    assert [(entry["request_id"], entry["trace_id"], entry["status"]) for entry in logged] == [
        (each, TRACE, 200) for each in ids
    ]


def test_failures_are_counted_by_reason_and_tokens_by_size(gpt2):
    template = "{{ raise_exception('no') if messages[1:] }}{{ messages[0].content }}"
    user = {"role": "user", "content": "Hi"}
    audio = {
        "role": "user",
        "content": [{"type": "input_audio", "input_audio": {"data": "", "format": "wav"}}],
    }
    with serve(gpt2, "--chat-template", template) as server:
        for reason, fields in {
            "template": {"messages": [user, user]},
            "too_long": {"messages": [user | {"content": "a " * 2000}]},
            "unsupported_part": {"messages": [audio]},
            "unknown_model": {"messages": [user], "model": "other"},
            "bad_request": {"messages": 1},
        }.items():
            server.post("/v1/chat/completions/render", json=fields)
            assert server.metric("tokmap_failures_total", reason=reason) == 1, reason
        assert server.metric("tokmap_failures_total") == 5
        for count in 16, 17:
            server.ask("/count", text=" a" * count)
        assert [server.metric("tokmap_request_tokens_bucket", le=le) for le in ("16.0", "64.0")] == [1, 2]


def test_the_build_and_the_digests(server, gpt2):
    version = server.get("/version").json()
    assert server.metric("tokmap_build_info", **{name: str(value) for name, value in version.items()}) == 1
    assert {"version", "format_version", "simd"} <= set(version)
    inspected = subprocess.check_output([sys.executable, "-m", "tokmap", "inspect", gpt2], text=True)
    with serve(gpt2) as plain:
        (model,) = plain.get("/models").json()["models"]
    assert model["digest"] in inspected
    with_template = {each["name"]: each["digest"] for each in server.get("/models").json()["models"]}
    assert len({model["digest"], *with_template.values()}) == 4


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_process_metrics_cover_the_workers():
    # Beside a deputy, an idle worker is replaced, and its time with it.
    with serve(support.compiled("bert"), "--inline-below", 0) as server:
        front, (worker,), long = psutil.Process(server.process.pid), server.workers(), text(1_000_000)
        # Far more than a scrape adds to the front's time.
        wait_for(lambda: server.ask("/count", text=long) and sum(worker.cpu_times()[:2]) > 0.3)
        spent = sum(front.cpu_times()[:2]) + sum(worker.cpu_times()[:2])
        assert server.metric("tokmap_process_cpu_seconds_total") >= spent - 0.001
        assert server.metric("tokmap_process_open_fds") > front.num_fds() + 8


def test_a_conversation_is_cached_for_every_worker():
    template = "{% for message in messages %}{{ message.content }}<|im_end|>{% endfor %}"
    chat = {"messages": [{"role": "user", "content": text(3000, seed)} for seed in range(10)]}
    with serve(support.compiled("smollm2"), "--chat-template", template) as server:
        first = server.ask("/tokenize", **chat)
        assert server.metric("tokmap_passage_cache_misses_total") == 10
        server.workers()[0].kill()
        server.wait_for("tokmap_worker_restarts_total", 1)
        assert server.ask("/tokenize", **chat) == first
        assert server.metric("tokmap_passage_cache_hits_total") == 10


@pytest.mark.parametrize("size", [3000, 30_000], ids=["front", "worker"])
def test_no_two_keys_share_a_cached_passage_and_the_cache_can_be_off(size):
    chat = {"messages": [{"role": "user", "content": text(size)}]}
    flags = ["--chat-template", "{{ messages[0].content }}<|im_end|>", "--api-key=a", "--api-key=b"]
    for more, expected in ([], [0, 0, 1, 2]), (["--passage-cache-bytes", 0], [0] * 4):
        with serve(support.compiled("smollm2"), *flags, *more) as server:
            for key, hits in zip("abab", expected, strict=True):
                assert server.post(
                    "/tokenize", json=chat, headers={"Authorization": f"Bearer {key}"}
                ).is_success
                assert server.metric("tokmap_passage_cache_hits_total") == hits


def test_anthropics_routes_take_their_own_header_for_any_of_the_keys(gpt2):
    with serve(gpt2, "--api-key", "a", "--api-key", "b", "--chat-template", "{{ 1 }}") as server:
        body = {"model": "gpt2", "messages": [{"role": "user", "content": "Hi"}]}
        for path, key, status in [
            ("/v1/messages/count_tokens?beta=true", "a", 200),
            ("/v1/messages/count_tokens", "b", 200),
            ("/v1/messages/count_tokens", "c", 401),
            ("/count", "a", 401),
        ]:
            with server.send(request_bytes(path, body, f"x-api-key: {key}")) as connection:
                assert read_reply(connection)[0] == status
            headers = server.post(path, json=body, headers={"x-api-key": key}).headers
            assert headers.get("request-id") == (None if path == "/count" else headers["x-request-id"])
