"""The log explains a failure, holds up no request, and is all JSON when it is asked to be."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time

import pytest

import support
from serving import COMMAND, read_reply, request_bytes, serve, text, wait_for


@pytest.fixture(scope="module")
def logged(gpt2):
    with serve(gpt2, "--access-log", "--log-format=json", "--api-key=first", "--api-key=second") as server:
        yield server


def line_of(server, method, path, key="second", **fields):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    response = server.client.request(method, path, json=fields, headers=headers)
    line = json.loads(server.log().splitlines()[-1])
    assert (line["request_id"], line["status"]) == (response.headers["x-request-id"], response.status_code)
    return response, line


def test_a_failures_line_says_why_and_for_whom(logged):
    _, line = line_of(logged, "POST", "/encode", text=1)
    assert line.items() >= {"reason": "bad_request", "param": "text", "peer": "127.0.0.1", "key": 2}.items()
    _, line = line_of(logged, "POST", "/tokenize", key="first", prompt="", model="other")
    assert line.items() >= {"reason": "unknown_model", "param": "model", "key": 1}.items()
    assert "second" not in logged.log()


def test_a_wrong_key_and_a_missing_one_are_told_apart(logged):
    for key, word, message in ("third", "wrong", "is not one of"), (None, "missing", "No API key was sent"):
        response, line = line_of(logged, "POST", "/count", key=key, text="")
        assert (line["reason"], line["key"], message in response.text) == ("unauthorized", word, True)


def test_a_wrong_url_or_method_is_logged_and_counted(logged):
    for method, path, status in ("POST", "/private/tokenize/", "404"), ("GET", "/tokenize", "405"):
        _, line = line_of(logged, method, path)
        assert (line["route"], line["reason"], line["likely_route"]) == ("unmatched", "no_route", "/tokenize")
        assert logged.metric("tokmap_requests_total", route="unmatched", status=status) == 1
    assert "private" not in logged.log() + logged.get("/metrics").text


def test_a_slow_requests_line_splits_waiting_from_work(gpt2):
    request = request_bytes("/count", {"text": text(300_000)})
    with serve(gpt2, "--access-log", "--log-format=json") as server, contextlib.ExitStack() as stack:
        with server.paused():
            connections = [stack.enter_context(server.send(request)) for _ in range(2)]
            server.wait_for("tokmap_queue_depth", 1)
            time.sleep(0.3)
        assert [read_reply(connection)[0] for connection in connections] == [200, 200]
        ran, waited = map(json.loads, server.log().splitlines()[-2:])
    assert min(ran["work_ms"], waited["wait_ms"]) >= 300 > ran["wait_ms"]
    assert waited["receive_ms"] + waited["wait_ms"] + waited["work_ms"] == pytest.approx(
        waited["ms"], abs=0.01
    )


def test_a_log_that_nobody_reads_stops_no_request(gpt2):
    command = [*COMMAND, gpt2, "--port=0", "--workers=1", "--access-log", "--drain-delay=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process, contextlib.ExitStack() as stack:
        stack.callback(process.kill)
        port = next(found[1] for line in process.stderr if (found := re.search(rb"on http://.*:(\d+)", line)))
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", int(port)), timeout=60))
        replies = stack.enter_context(connection.makefile("rb"))
        request = request_bytes("/count", {"text": "Hi"}, f"X-Request-Id: {'a' * 128}")
        size = None
        for _ in range(60):
            connection.sendall(request * 200)
            size = size or len(replies.peek().partition(b"}")[0]) + 1
            assert replies.read(200 * size).count(b'{"count":1}') == 200
        connection.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
        dropped = float(re.search(rb"\ntokmap_log_lines_dropped_total (\S+)", read_reply(connection)[1])[1])
        process.terminate()
        assert 0 < dropped == 12_000 - process.stderr.read().count(b"route=/count")
        assert process.wait(30) == 0


def test_under_json_a_compile_and_a_failed_start_are_json_too(tmp_path):
    folder = tmp_path / "m"
    folder.mkdir()
    (folder / "tokenizer.json").write_bytes(
        (support.ROOT / "tests/released/v1-bpe/tokenizer.json").read_bytes()
    )
    # A folder's model.tok that cannot be used is reported by whichever process loads the folder.
    (folder / "model.tok").write_text("junk")
    with serve(folder, "--log-format=json") as server:
        server.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "Reloaded" in server.log())
        messages = [json.loads(line)["message"] for line in server.log().splitlines()]
    assert sum("will not be used" in message for message in messages) == 2
    failed = subprocess.run(
        [*COMMAND, tmp_path / "none.tok", "--log-format=json"], capture_output=True, timeout=60
    )
    (line,) = map(json.loads, failed.stderr.splitlines())
    assert (failed.returncode, line["level"], "none.tok" in line["message"]) == (1, "error", True)


def test_a_fault_in_the_server_itself_is_a_500_with_a_line(gpt2, tmp_path):
    (tmp_path / "fastapi.py").write_text("raise RuntimeError")
    with serve(gpt2, env={"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}) as server:
        response = server.get("/openapi.json")
        assert (response.status_code, "Unexpected RuntimeError" in response.text) == (500, True)
        assert re.search(r"fastapi\.py.*status=500", server.log(), re.DOTALL)
        assert server.ask("/count", text="Hi") == {"count": 1}
