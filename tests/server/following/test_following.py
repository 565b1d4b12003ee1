"""`tokmap serve --engine-url`, beside a stand-in engine that is restarted and misbehaves."""

import contextlib
import itertools
import json
import random
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import support
from server.following import stand_in
from serving import COMMAND, serve, wait_for
from tokmap.verify.engine.asking import with_fields

CHAT = "/v1/chat/completions/render"
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
PICTURE = {
    "messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "http://a/b"}}]}]
}
OTHER = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}{{ mood }}"
# Only a chat that the probes do not have shows this template's change.
SUBTLE = OTHER + "{{ '!' if 'swordfish' in messages[0].content }}"
FORWARDED = "x-tokmap-forwarded"


@contextlib.contextmanager
def following(*flags, source=True, env=None, headers=None, **setup):
    sources = [f"m={support.compiled('smollm2')}"] if source else []
    with (
        stand_in.running(**setup) as engine,
        serve(
            *sources,
            "--engine-url",
            engine.url,
            "--engine-check-interval",
            0.1,
            *flags,
            env=env,
            headers=headers,
        ) as server,
    ):
        yield engine, server


def report(server, **expected):
    """Waits for these fields."""
    return wait_for(lambda: (got := server.get("/engine").json()).items() >= expected.items() and got)


def after_rounds(engine, count):
    """Waits until so many checks have begun and ended."""
    start = len(engine.seen)
    wait_for(lambda: sum(path == "/v1/models" for path, _, _ in engine.seen[start:]) > count)


@pytest.mark.parametrize("publishes", [True, False])
def test_no_reply_differs_two_checks_after_a_restart(publishes):
    with following("--workers", 2, publishes=publishes) as (engine, server), ThreadPoolExecutor(3) as callers:
        report(server, state="agrees", engine="vllm", version="0.36.0", reachable=True, difference=None)
        replies, stop = [], threading.Event()

        def call(seed):
            for number in itertools.count():
                body = {"messages": [{"role": "user", "content": f"Caller {seed}, question {number}"}]}
                replies.append((settled, body, server.post(CHAT, json=body), settled))
                if stop.wait(0.002):
                    return

        settled = engine.setup
        running = [callers.submit(call, seed) for seed in range(3)]
        try:
            for change in {"template": OTHER}, {"kwargs": {"mood": "calm"}}, {"template": None, "kwargs": {}}:
                settled = None
                engine.restart(**change)
                after_rounds(engine, 2)
                settled, count = engine.setup, len(replies)
                wait_for(lambda: len(replies) > count + 20)  # noqa: B023
                gives_way = not publishes and engine.setup.template
                assert server.get("/engine").json()["state"] == ("differs" if gives_way else "agrees")
                assert server.post(CHAT, json=HELLO).headers.get(FORWARDED) == (
                    "differs" if gives_way else None
                )
        finally:
            stop.set()
        for caller in running:
            caller.result()
        assert {reply.status_code for _, _, reply, _ in replies} == {200}
        for before, body, reply, after in replies:
            if before and before is after:
                assert reply.json()["token_ids"] == before.ids(body)
        assert server.metric("tokmap_engine_agreement", model="m", state="agrees") == 1
        assert server.metric("tokmap_engine_agreement") == 1
        assert {path for path, _, body in engine.seen if body} == {CHAT, "/v1/completions/render"}
        if not publishes:
            assert (server.log().count("now differs"), server.log().count("now agrees")) == (1, 2)
            assert server.metric("tokmap_engine_forwarded_total", reason="differs") > 40


def test_the_engines_names_and_length_are_learned_and_a_flag_wins():
    flags = "--default-chat-template-kwargs", "{}"
    with following(*flags, template=OTHER, kwargs={"mood": "calm"}, length=777) as (engine, server):
        found = report(server, state="differs")
        assert found["conflicts"] == [
            {"setting": "default_chat_template_kwargs", "given": {}, "engine": {"mood": "calm"}}
        ]
        assert "--default-chat-template-kwargs is {} here, and {'mood': 'calm'} in the engine" in server.log()
        assert found["adopted"].items() >= {"chat_template": OTHER, "engine_model": stand_in.MODEL}.items()
        assert server.get("/models").json()["models"][0]["max_length"] == 777
        # The engine is asked under the caller's name only if it has that name.
        for name, theirs in ("adapter", "adapter"), ("m", "served"):
            assert server.ask(CHAT, model=name, **HELLO)["model"] == theirs
        engine.restart(kwargs={})
        assert not report(server, state="agrees")["conflicts"]


def test_a_sample_finds_what_the_probes_miss_and_shows_no_text():
    secret = {"messages": [{"role": "user", "content": "swordfish"}]}
    flags = "--chat-template", OTHER, "--engine-sample-rate", 100, "--log-level", "debug"
    with following(*flags, template=SUBTLE, publishes=False) as (engine, server):
        report(server, state="agrees")
        wait_for(lambda: FORWARDED in server.post(CHAT, json=secret).headers)
        # The probes still agree, and that is not enough.
        after_rounds(engine, 3)
        found, theirs = report(server, state="differs"), engine.setup.ids(secret)
        assert found["difference"].items() >= {"request": "a sampled request", "tokmap_id": None}.items()
        assert (found["difference"]["position"], found["difference"]["engine_id"]) == (
            len(theirs) - 1,
            theirs[-1],
        )
        assert "sword" not in json.dumps(found) + server.log() + server.get("/metrics").text
        engine.restart(template=OTHER)
        report(server, state="agrees", difference=None)


def test_a_prompt_that_holds_the_time_is_no_difference():
    with following(template="{{ strftime_now('%S.%f') }}") as (engine, server):
        report(server, state="agrees")
        after_rounds(engine, 3)
        assert "now differs" not in server.log()
        assert server.metric("tokmap_engine_checks_total", outcome="skipped")


@pytest.mark.parametrize("setup", [{}, {"renders": False}, {"kind": "sglang"}], ids=str)
def test_every_route_gives_the_engines_ids_or_a_503(setup):
    with following("--chat-template", "{{ messages[0].content }}", template=OTHER, **setup) as (
        engine,
        server,
    ):
        report(server, state="differs", engine=engine.setup.kind)
        ids, named = engine.setup.ids(HELLO), {"model": "m", **HELLO}
        answered = {
            CHAT: (HELLO, "token_ids", ids),
            "/tokenize": (HELLO, "tokens", ids),
            "/v1/tokenize": (HELLO, "tokens", ids),
            "/encode": (HELLO, "ids", ids),
            "/count": (HELLO, "count", len(ids)),
            "/v1/chat/completions/input_tokens": (HELLO, "input_tokens", len(ids)),
            "/v1/messages/render": (named | {"max_tokens": 9}, "token_ids", ids),
            "/v1/messages/count_tokens": (named, "input_tokens", len(ids)),
            "/v1/responses/render": ({"input": "Hello"}, "token_ids", ids),
            "/v1/responses/input_tokens": ({"input": "Hello"}, "input_tokens", len(ids)),
        }
        if engine.setup.kind == "sglang":
            answered[CHAT] = HELLO | {"add_generation_prompt": False}, "token_ids", ids
        for path, (body, field, expected) in answered.items():
            reply = server.post(path, json=body)
            assert (reply.json().get(field), reply.headers.get(FORWARDED)) == (expected, "differs"), path
        (completion,) = server.ask("/v1/completions/render", prompt="Hi")
        assert completion["token_ids"] == engine.setup.ids({"prompt": "Hi"})
        refused = server.post(CHAT, json=HELLO | {"tools": [{"type": "function", "function": {"name": "f"}}]})
        assert (refused.status_code, "Only chats of text" in refused.text) == (400, True)

        for path, body in [
            ("/encode", HELLO | {"return": ["offsets"]}),
            ("/count", HELLO | {"parse_special_tokens": False}),
            ("/fit", HELLO | {"limit": 99}),
            ("/fit", {"request": HELLO, "limit": 99}),
            ("/encode", HELLO | {"return": ["message_indices"]}),
            ("/count", HELLO | {"by_message": True}),
            ("/next-turn", {"messages": [{"role": "assistant", "content": "Hi"}], "new_messages": []}),
            ("/diff", {"a": HELLO, "b": HELLO}),
            ("/apply-template", HELLO),
            ("/tokenize", {"content": "Hi"}),
        ]:
            reply = server.post(path, json=body)
            assert (reply.status_code, "cannot answer instead" in reply.text) == (503, True), (path, body)
        # These have the file's ids, which no engine changes.
        for path, body in (
            ("/encode", {"text": "Hi"}),
            ("/tokenize", {"inputs": "Hi"}),
            ("/decode", {"ids": [9]}),
        ):
            reply = server.post(path, json=body)
            assert (reply.status_code, reply.headers.get(FORWARDED)) == (200, None), path


def test_what_tokmap_cannot_render_is_passed_on_with_the_engines_key_alone():
    flags = "--api-key", "callers", "--engine-key", "engines"
    # Nothing listens at this proxy.
    proxies = dict.fromkeys(["HTTP_PROXY", "http_proxy", "ALL_PROXY"], "http://127.0.0.1:1")
    with following(*flags, key="engines", env=proxies, headers={"Authorization": "Bearer callers"}) as (
        engine,
        server,
    ):
        report(server, state="agrees")
        assert server.get("/engine", headers={"Authorization": ""}).status_code == 401
        reply = server.post(CHAT, json=PICTURE)
        assert (reply.json()["token_ids"], reply.headers[FORWARDED]) == (stand_in.PICTURE_IDS, "unsupported")
        assert server.metric("tokmap_engine_forwarded_total", model="m", reason="unsupported") == 1
        assert "callers" not in str(engine.seen)
        engine.restart(key="another")
        assert "--engine-key" in report(server, reachable=False, state="agrees")["problem"]
        assert "image_url" in server.post(CHAT, json=PICTURE).json()["error"]["message"]


def test_an_engine_that_misbehaves_costs_no_request_that_tokmap_can_answer():
    with following("--deadline", 1, "--max-memory", "256MiB", publishes=False, fault="down") as (
        engine,
        server,
    ):
        assert server.get("/ready").status_code == 200
        assert report(server, state="unchecked", reachable=False, checked_at=None)["engine"] is None
        own = server.ask(CHAT, **HELLO)["token_ids"]
        for template, state, status in (None, "agrees", 200), (OTHER, "differs", 503):
            for fault in "down", "garbage", "endless", "redirects", "hangs":
                engine.restart(template=template, fault=None)
                report(server, state=state, reachable=True)
                engine.restart(fault=fault)
                if fault != "hangs":
                    report(server, reachable=False)
                reply = server.post(CHAT, json=HELLO)
                assert (reply.status_code, reply.json().get("token_ids", own)) == (status, own), fault
                assert server.post(CHAT, json=PICTURE).status_code == max(status, 400)
                assert server.ask("/encode", text="Hi")["count"] == 1
                assert server.get("/engine").json()["state"] == state
        assert "/elsewhere" not in str(engine.seen)
        server.wait_for("tokmap_queue_bytes", 0)


def test_requests_that_wait_for_the_engine_are_bounded():
    with following("--max-queue-bytes", "1MB", template=OTHER, publishes=False) as (engine, server):
        report(server, state="differs")
        engine.restart(fault="hangs")
        long = {"messages": [{"role": "user", "content": "a " * 30_000}]}
        with ThreadPoolExecutor(6) as callers:
            replies = [callers.submit(server.post, "/tokenize", json=long) for _ in range(6)]
            wait_for(lambda: sum(reply.done() for reply in replies) == 4)
            assert server.ask("/encode", text="a " * 30_000)["count"]
            engine.restart(fault="down")
        assert sorted(reply.result().status_code for reply in replies) == [429] * 4 + [503] * 2


def test_without_a_source_it_serves_the_engines_model():
    with following(source=False, root="/no/such/folder") as (engine, server):
        wait_for(lambda: "give its source" in (report(server)["problem"] or ""))
        assert [server.get(path).status_code for path in ("/health", "/ready", "/openapi.json")] == [
            200,
            503,
            200,
        ]
        assert server.post(CHAT, json=HELLO).status_code == 503
        engine.restart(root=stand_in.MODEL)
        report(server, state="agrees", model="served", problem=None)
        assert server.get("/ready").status_code == 200
        assert server.ask(CHAT, **HELLO)["token_ids"] == engine.setup.ids(HELLO)


def test_each_model_of_a_config_follows_its_own_engine(tmp_path):
    config, source = tmp_path / "c.toml", support.compiled("smollm2")
    with stand_in.running() as one, stand_in.running(names=("b",), template=OTHER, publishes=False) as other:
        tables = {"a": f'engine_url = "{one.url}/v1/"', "b": f'engine_url = "{other.url}"', "c": ""}
        config.write_text(
            "".join(f'[models.{name}]\nsource = "{source}"\n{url}\n' for name, url in tables.items())
        )
        with serve("--config", config, "--watch", "--engine-check-interval", 0.1) as server:

            def states():
                return [server.get("/engine", params={"model": name}).json()["state"] for name in tables]

            wait_for(lambda: states() == ["agrees", "differs", "unchecked"])
            assert [
                FORWARDED in server.post(CHAT, json=HELLO | {"model": name}).headers for name in tables
            ] == [0, 1, 0]
            assert server.get("/engine").status_code == 400
            config.write_text(
                config.read_text().replace(tables["b"], f"{tables['b']}\nchat_template = '''{OTHER}'''")
            )
            wait_for(lambda: states() == ["agrees", "agrees", "unchecked"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--engine-url", "http://localhost:8123/v1", "--port", "8123"], "this tokmap itself"),
        (["--engine-url", "localhost:8000"], "not a URL"),
        (["--engine-url", "http://me:secret@localhost:1"], "--engine-key"),
        (["--engine-url", "http://localhost:1", "second=other.tok"], "two models follow"),
    ],
)
def test_a_url_that_cannot_be_meant(flags, message):
    ended = subprocess.run(
        [*COMMAND, "--check", support.compiled("smollm2"), *flags], capture_output=True, text=True
    )
    assert (ended.returncode != 0, message in ended.stderr, "secret" in ended.stderr) == (True, True, False)


def test_it_knows_itself_under_another_name():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = "--port", port, "--engine-url", f"http://[::ffff:127.0.0.1]:{port}", "--api-key", "k"
    with serve(support.compiled("smollm2"), *flags, headers={"Authorization": "Bearer k"}) as server:
        wait_for(lambda: "this tokmap itself" in server.log())
        report(server, state="unchecked", reachable=False)


def test_fields_are_added_to_any_object():
    draw = random.Random(0)
    for _ in range(200):
        value = {
            draw.choice(["model", "{", "}"]): draw.choice(["}", "{", {}, [{}]])
            for _ in range(draw.randrange(3))
        }
        body = (
            draw.choice(["", "\ufeff"])
            + json.dumps(value, indent=draw.choice([None, 1]))
            + draw.choice(["", "\r\n"])
        )
        assert json.loads(with_fields(body.encode(), model="m")) == value | {"model": "m"}
