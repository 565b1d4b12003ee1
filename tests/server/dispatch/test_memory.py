"""No allowed request, and no crowd of them, takes the server past --max-memory."""

import contextlib
import json
import socket
import sys
import threading
from pathlib import Path

import psutil
import pytest

import support
from serving import SPINNING_TEMPLATE, read_reply, request_bytes, serve, text, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's memory")

MIB = 1 << 20
BODY = 31_000_000
# Llama 3's token of 128 spaces.
SPACES = 58040


@pytest.fixture(scope="module")
def bounded():
    models = map(support.compiled, ["llama3", "xlm_roberta", "bert"])
    with serve(*models, "--max-memory", "512MiB", "--chat-template", SPINNING_TEMPLATE) as server:
        yield server


def held(server):
    """The memory of all the server's processes that is not a file's."""
    total = 0
    for process in [front := psutil.Process(server.process.pid), *front.children(recursive=True)]:
        with contextlib.suppress(OSError):
            lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
            total += sum(int(line.split()[1]) for line in lines if line.startswith(("Pss_Anon", "Pss_Shmem")))
    return total * 1024


@contextlib.contextmanager
def within(server, limit=512 * MIB):
    stop, seen = threading.Event(), []

    def watch():
        while not stop.wait(0.03):
            seen.append(held(server))

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()
    assert 0 < max([*seen, held(server)]) < limit
    assert server.metric("tokmap_worker_restarts_total") == 0
    server.wait_for("tokmap_queue_bytes", 0)


def body(model, fields):
    return b'{"model":"%b",%b}' % (model.encode(), fields)


def repeated_ids(size):
    return body("llama3", b'"ids":[' + b"%d," % SPACES * (size // 6) + b"0]")


def test_a_reply_twenty_times_the_largest_body_is_sent_in_parts(bounded):
    with within(bounded), bounded.client.stream("POST", "/decode", content=repeated_ids(BODY)) as response:
        size, others = 0, b""
        for part in response.iter_raw():
            size += len(part)
            others += b"" if part.isspace() else part.replace(b" ", b"")
    assert (others, size) == (b'{"text":"!"}', BODY // 6 * 128 + len(others))
    assert bounded.metric("tokmap_tokens_total", route="/decode") > BODY // 6


def test_unread_replies_stay_within_the_queue_and_hold_up_no_small_request(bounded):
    request = request_bytes("/decode", repeated_ids(250_000))
    with within(bounded), contextlib.ExitStack() as stack:
        for _ in range(150):
            stack.enter_context(bounded.send(request))
        wait_for(lambda: bounded.metric("tokmap_queue_bytes") > 100 * MIB)
        for size in 10, 50_000:
            assert bounded.ask("/count", model="llama3", text=text(size))
        assert bounded.metric("tokmap_queue_bytes") < 128 * MIB


@pytest.mark.parametrize("side", ["right", "left"])
def test_encoding_stops_at_truncate(bounded, side):
    options = (
        b'"truncate":64,"truncate_side":"%b","return":["offsets","type_ids","attention_mask"]' % side.encode()
    )
    with within(bounded):
        reply = bounded.post(
            "/encode", content=body("llama3", b'"text":"%b",%b' % (b"2 " * (BODY // 2), options))
        )
    expected = support.reference("llama3")
    expected.enable_truncation(64, direction=side)
    assert reply.json()["ids"] == expected.encode("2 " * 100).ids
    assert reply.json()["offsets"][-1][1] == (
        BODY if side == "left" else expected.encode("2 " * 100).offsets[-1][1]
    )


def test_the_limit_on_details_is_for_the_whole_request(bounded):
    with within(bounded):
        request = {"model": "llama3", "texts": ["2 " * 300_000] * 4, "return": ["offsets"]}
        error = bounded.post("/encode/batch", json=request).json()["error"]
    assert (error["code"], "--max-detailed-tokens" in error["message"]) == (413, True)


def test_an_ignored_field_is_not_built(bounded):
    request = body("llama3", b'"prompt":"Hi","x":[%b[]]' % (b"[[[[]]]]," * (BODY // 9)))
    with within(bounded, 256 * MIB):
        assert (
            bounded.post("/tokenize", content=request).json()["tokens"]
            == support.reference("llama3").encode("Hi").ids
        )


@pytest.mark.parametrize(
    ("model", "opening", "unit", "closing"),
    [
        ("llama3", b'"messages":[', b'{"role":"user","content":""},', b"{}]"),
        ("xlm_roberta", b'"text":"', b"a", b'"'),
    ],
    ids=["empty messages", "one word"],
)
def test_what_cannot_fit_gets_a_413_that_names_the_flag(bounded, model, opening, unit, closing):
    with within(bounded):
        response = bounded.post(
            "/encode", content=body(model, opening + unit * (BODY // len(unit)) + closing)
        )
    assert (response.status_code, "--max-memory" in response.text) == (413, True)


def test_a_million_tokens_fit_with_their_details(bounded):
    reference, unit = support.reference("llama3"), " " + text(500).strip()
    ids = reference.encode(unit, add_special_tokens=False).ids
    repeats = 1_000_000 // len(ids) + 1
    request = {"text": unit * repeats, "add_special_tokens": False, "return": ["tokens", "offsets"]}
    with within(bounded):
        response = bounded.post("/encode", json=request | {"model": "llama3"})
    reply = json.loads(response.content)
    assert reply["ids"] == ids * repeats
    assert (len(reply["tokens"]), reply["offsets"][-1][1]) == (len(reply["ids"]), len(unit) * repeats)


def test_pipelined_requests_with_unread_replies_hold_one_reply(bounded):
    requests = request_bytes("/decode", repeated_ids(6000)) * 3000
    with within(bounded), bounded.send() as connection:
        connection.settimeout(0.5)
        with pytest.raises(TimeoutError):
            connection.sendall(requests)
        assert 0 < bounded.metric("tokmap_queue_bytes") < MIB


def test_a_huge_padded_reply_that_is_never_read_holds_up_no_one(bounded):
    fields = ["type_ids", "attention_mask", "special_tokens_mask"]
    request = request_bytes(
        "/encode/batch", {"model": "bert", "texts": ["a"] * 1000, "pad": 8000, "return": fields}
    )
    with within(bounded), bounded.send(request) as connection:
        connection.recv(1, socket.MSG_PEEK)
        for size in 10, 50_000, 2_000_000:
            assert bounded.ask("/count", model="bert", text=text(size))
        status, reply = read_reply(connection)
    assert (status, len(reply["results"])) == (200, 1000)
    assert reply["results"][-1]["ids"] == support.reference("bert").encode("a").ids + [0] * 7997


def test_a_batch_whose_reply_cannot_be_held_is_sent_in_parts(gpt2):
    batch = [[10097] * 2000] * 100
    with serve(gpt2, "--max-queue-bytes", "4MB") as server:
        assert (
            server.ask("/decode/batch", ids=batch)["results"]
            == [{"text": support.reference("gpt2").decode(batch[0])}] * 100
        )
