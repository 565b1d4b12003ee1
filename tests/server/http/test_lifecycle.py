"""Starting, stopping, and model files that change underneath."""

import os
import shutil
import signal
import socket
import subprocess

import pytest

import support
from serving import COMMAND, is_gone, read_reply, request_bytes, serve, text, wait_for
from tokmap.server.config.container import available_cpus


@pytest.fixture
def copy(gpt2, tmp_path):
    return shutil.copy(gpt2, tmp_path / "model.tok")


def test_sigterm_finishes_accepted_requests_and_exits_0(gpt2, ids_of):
    request = request_bytes("/encode", {"text": text(50_000)})
    with serve(gpt2, "--drain-delay", 0) as server:
        with server.paused() as workers:
            idle, uploading, running = server.send(), server.send(request[:1000]), server.send(request)
            server.wait_for("tokmap_workers_busy", 1)
            # As systemd does, signal every process.
            for process in server.process, workers[0].parent(), *workers:
                process.terminate()
            wait_for(lambda: server.get("/ready").status_code == 503)
            wait_for(lambda: server.post("/count", json={"text": ""}).headers.get("retry-after"))
            assert server.get("/health").status_code == 200
        uploading.sendall(request[1000:])
        for connection in running, uploading:
            assert read_reply(connection)[1]["ids"] == ids_of(text(50_000))
        assert server.process.wait(30) == 0
        assert idle.recv(1) == b""
        wait_for(lambda: is_gone(workers[0]))
        assert "died" not in server.log()


def test_requests_are_served_during_the_drain_delay(gpt2):
    with serve(gpt2, "--drain-delay", 600) as server:
        server.process.terminate()
        wait_for(lambda: server.get("/ready").status_code == 503)
        response = server.post("/count", json={"text": "Hi"})
        assert (response.json(), response.headers["connection"]) == ({"count": 1}, "close")


def test_ctrl_c_exits_0_without_a_traceback(gpt2):
    with serve(gpt2) as server:
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0
        assert "Traceback" not in server.log()


@pytest.mark.parametrize("change", ["rename", "delete", "touch"])
def test_a_replaced_file_changes_nothing(copy, ids_of, change):
    with serve(copy) as server:
        if change == "rename":
            shutil.copy(support.compiled("bert"), copy.with_name("new")).rename(copy)
        else:
            copy.unlink() if change == "delete" else copy.touch()
        server.workers()[0].parent().kill()
        server.wait_for("tokmap_worker_restarts_total", 1)
        for size in 100, 50_000:
            assert server.ask("/encode", text=text(size))["ids"] == ids_of(text(size))


@pytest.mark.parametrize("truncates", [False, True])
def test_a_file_overwritten_in_place_keeps_its_old_ids_until_a_reload(copy, ids_of, truncates):
    with serve(copy) as server:
        with copy.open("wb" if truncates else "r+b") as file:
            file.write(bytes(copy.stat().st_size))
        for size in 5000, 50_000:
            assert server.ask("/encode", text=text(size))["ids"] == ids_of(text(size))
        shutil.copyfile(support.compiled("bert"), copy)
        server.process.send_signal(signal.SIGHUP)
        server.wait_for("tokmap_reloads_total", 1, result="ok")
        assert server.ask("/encode", text="Hi")["ids"] == support.reference("bert").encode("Hi").ids


def test_a_source_is_compiled_once_and_the_result_kept(tmp_path, ids_of, monkeypatch):
    monkeypatch.setenv("TOKMAP_CACHE_DIR", str(tmp_path / "cache"))
    folder = tmp_path / "my-model"
    folder.mkdir()
    shutil.copy(support.tokenizer_json("gpt2"), folder / "tokenizer.json")
    for path in "fallback", "binary":
        with serve(folder, "--workers", 2) as server:
            assert server.ask("/encode", model="my-model", text="Hi")["ids"] == ids_of("Hi")
            assert server.metric("tokmap_load_seconds", model="my-model", path=path) > 0
            assert server.log().count(f"({path})") == 1


def test_a_unix_socket(gpt2, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "s"
    # The second start finds the socket of the first, which was killed.
    for _ in range(2):
        with serve(gpt2, "--uds", path) as server:
            assert server.ask("/count", text="Hi") == {"count": 1}


def test_settings_from_the_environment(gpt2):
    env = {"TOKMAP_SOURCES": f"a={gpt2} b={gpt2}", "TOKMAP_ALIAS": "*=b", "TOKMAP_MAX_MODEL_LEN": "3"}
    with serve(env=env) as server:
        assert server.ask("/encode", model="anything", text="a b c d e", truncate=True)["count"] == 3
        assert server.metric("tokmap_tokens_total", model="b") == 3


def test_the_port_variable_that_kubernetes_sets_is_ignored(monkeypatch):
    from tokmap.cli.serve import serve as command

    monkeypatch.setenv("TOKMAP_PORT", "tcp://10.0.0.1:80")
    settings = command.make_context("serve", ["model.tok"]).params
    assert (settings["port"], settings["keep_alive"]) == (8000, 120)


def test_serving_imports_no_reader_compiler_or_fastapi(gpt2):
    with serve(gpt2, env={"PYTHONPROFILEIMPORTTIME": "1"}) as server:
        server.ask("/encode", text=text(50_000))
        imported = {line.rpartition("|")[2].strip() for line in server.log().splitlines()}
    assert "uvicorn" in imported
    assert not imported & {
        "tokmap.sources",
        "tokmap.compiler",
        "huggingface_hub",
        "fastapi",
        "jinja2",
        "regex",
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["{model}"], "two models are named"),
        (["--alias", "a=b"], "ALIAS=NAME"),
        (["--chat-template", "missing.jinja"], "is not a file"),
        (["--chat-template", "{{% if %}}"], "not valid"),
        (["--api-key", " "], "key is empty"),
        (["--port", "{port}"], "already in use"),
        (["--ssl-certfile", "{model}"], "cannot serve"),
        (["--uds", "{model}/socket"], "cannot serve"),
    ],
)
def test_a_start_that_fails_says_why(gpt2, arguments, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = [each.format(model=gpt2, port=taken.getsockname()[1]) for each in arguments]
        result = subprocess.run(
            [*COMMAND, gpt2, "--port=0", *arguments], capture_output=True, text=True, timeout=60
        )
    assert result.returncode > 0
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "50000 100000"}, 1),
        ({"pod/cpu.max": "250000 100000", "pod/app/cpu.max": "800000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_the_default_pool_follows_the_containers_cpu_limit(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    files = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in {**files, "proc/self/cgroup": "3:cpu,cpuacct:/docker/1\n0::/pod/app\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert available_cpus(tmp_path) == expected
