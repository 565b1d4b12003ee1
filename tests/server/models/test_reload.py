"""Models are added, replaced and removed while the server answers."""

import contextlib
import os
import shutil
import signal
import threading
from pathlib import Path

import httpx
import psutil
import pytest

import support
from serving import serve, text, wait_for


def install(source, target):
    shutil.copy(source, target.with_name(".new")).rename(target)


def reload(server):
    before = server.metric("tokmap_reloads_total")
    server.process.send_signal(signal.SIGHUP)
    server.wait_for("tokmap_reloads_total", before + 1)


def served(server, **headers):
    return {model["name"]: model for model in server.get("/models", headers=headers).json()["models"]}


@pytest.fixture
def config(gpt2, tmp_path):
    install(gpt2, tmp_path / "a.tok")
    path = tmp_path / "tokmap.toml"
    path.write_text('[models.a]\nsource = "a.tok"\n')
    return path


@contextlib.contextmanager
def load(server, requests):
    """Yields, for each request, the bodies that it has been answered with."""
    stop, seen = threading.Event(), [[] for _ in requests]

    def call(answers, path, body):
        with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
            while not stop.is_set():
                try:
                    answers.append(client.post(path, json=body).content)
                except httpx.HTTPError as error:
                    answers.append(error)

    callers = [
        threading.Thread(target=call, args=[answers, *each])
        for answers, each in zip(seen, requests, strict=True)
    ]
    for caller in callers:
        caller.start()
    try:
        yield seen
    finally:
        stop.set()
        for caller in callers:
            caller.join()


def test_under_load_each_request_sees_one_version_whole(server, config, gpt2):
    requests = [("/encode", {"text": text(size)}) for size in (50, 30_000)]
    requests.append(("/encode/batch", {"texts": [text(500, seed) for seed in range(400)]}))
    expected = {
        name: [server.post(path, json=body | {"model": name}).content for path, body in requests]
        for name in ("gpt2", "bert")
    }
    with serve("--config", config, "--workers", 2) as running, load(running, requests) as seen:
        for source in [support.compiled("bert"), gpt2] * 3:
            install(source, config.with_name("a.tok"))
            reload(running)
        for name in "bert", "gpt2":
            install(support.compiled(name), config.with_name("a.tok"))
            reload(running)
            wait_for(
                lambda name=name: [answers[-1:] for answers in seen] == [[each] for each in expected[name]]
            )
    assert list(map(set, seen)) == list(map(set, zip(*expected.values(), strict=True)))


def test_models_come_and_go_and_a_broken_one_keeps_its_last_version(config, ids_of):
    folder = config.with_name("b")
    folder.mkdir()
    shutil.copy(support.tokenizer_json("bert"), folder / "tokenizer.json")
    with serve("--config", config) as server:
        digest = served(server)["a"]["digest"]
        config.write_text(config.read_text() + '[models.b]\nsource = "b"\naliases = ["b-*"]\n')
        reload(server)
        assert (
            server.ask("/encode", model="b-1", text="Hi")["ids"] == support.reference("bert").encode("Hi").ids
        )
        assert served(server)["b"]["load_path"] == "fallback"
        assert server.metric("tokmap_model_info", model="a", digest=digest) == 1

        config.with_name("junk").write_text("junk")
        install(config.with_name("junk"), config.with_name("a.tok"))
        config.write_text('workers = 7\n[models.a]\nsource = "a.tok"\n')
        reload(server)
        assert list(served(server)) == ["a"]
        assert server.ask("/encode", text=text(30_000))["ids"] == ids_of(text(30_000))
        assert server.metric("tokmap_load_failures_total", model="a") == 1
        assert server.metric("tokmap_last_reload_successful") == 0
        assert "Cannot load a; keeping its last good version" in server.log()
        assert 'model="b"' not in server.get("/metrics").text

        config.write_text("[models")
        reload(server)
        assert "not valid TOML" in server.log()
        assert server.metric("tokmap_reloads_total", result="failed") == 2
        assert served(server)["a"]["digest"] == digest


def test_watch_follows_a_config_maps_swap_and_reads_the_keys_again(gpt2, tmp_path):
    def publish(version, key, length):
        (tmp_path / version).mkdir()
        (tmp_path / version / "keys").write_bytes(f"\ufeff# ours\r\nboth\r\n{key}\r\n".encode())
        table = f'api_key_file = "keys"\n[models.m]\nsource = "{gpt2}"\nmax_model_len = {length}\n'
        (tmp_path / version / "tokmap.toml").write_text(table)
        (tmp_path / "..data_tmp").symlink_to(version)
        (tmp_path / "..data_tmp").rename(tmp_path / "..data")

    def statuses():
        return [server.get("/models", headers={"Authorization": f"Bearer {key}"}).status_code for key in keys]

    keys = ["both", "old", "new", "# ours"]
    publish("..1", "old", 5)
    for name in "keys", "tokmap.toml":
        (tmp_path / name).symlink_to(f"..data/{name}")
    with serve("--config", tmp_path / "tokmap.toml", "--watch") as server:
        assert statuses() == [200, 200, 401, 401]
        publish("..2", "new", 9)
        shutil.rmtree(tmp_path / "..1")
        server.wait_for("tokmap_reloads_total", 1, result="ok")
        assert statuses() == [200, 401, 200, 401]
        assert served(server, Authorization="Bearer new")["m"]["max_length"] == 9


def test_replaced_files_are_unmapped_and_memory_is_flat(config, gpt2):
    def usage():
        wait_for(lambda: len(psutil.Process(server.process.pid).children(recursive=True)) == 2)
        return [server.metric(f"tokmap_process_{name}") for name in ("resident_memory_bytes", "open_fds")]

    # Or the load of reloading may start a deputy, with files of its own.
    with serve("--config", config, "--inline-below", 0) as server:
        for count in range(100 if support.FULL else 12):
            install(gpt2, config.with_name("a.tok"))
            reload(server)
            server.ask("/encode", text=text(30_000))
            if count == 2:
                memory, descriptors = usage()
        assert usage() == [pytest.approx(memory, abs=6 << 20), descriptors]
        for process in [front := psutil.Process(server.process.pid), *front.children(recursive=True)]:
            mapped = [
                line for line in Path(f"/proc/{process.pid}/maps").read_text().splitlines() if ".tok" in line
            ]
            assert [line.split()[5:] for line in mapped] == [[os.fspath(config.with_name("a.tok"))]]
