"""No operator's slip opens the server or passes for success, and what is on disk is served in the end."""

import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time

import httpx
import psutil
import pytest

import support
import tokmap
from serving import COMMAND, is_gone, serve, wait_for

CHAT = {"messages": [{"role": "user", "content": "a"}]}
WORDS = ["?", "a", "one", "two", "three"]


def vocabulary(shift):
    """A tokenizer.json that compiles at once, in which a word's id is its place in WORDS plus `shift`."""
    vocab = {word: id for id, word in enumerate([*(f"unused{n}" for n in range(shift)), *WORDS])}
    model = {"type": "WordLevel", "vocab": vocab, "unk_token": "?"}
    return json.dumps({"version": "1.0", "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": model})


def template(word):
    return f"{{% for message in messages %}}{word} {{{{ message.content }}}}{{% endfor %}}"


def write_model(folder, shift=0, word="one"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(vocabulary(shift))
    (folder / "chat_template.jinja").write_text(template(word))


def chat_ids(server, key="", **fields):
    response = server.post("/encode", json=CHAT | fields, headers={"Authorization": f"Bearer {key or '-'}"})
    return response.json().get("ids", response.status_code)


def fails(server):
    server.wait_for("tokmap_last_reload_successful", 0)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Paths are relative, and so look like Hub ids."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    write_model(tmp_path / "org/model")
    tokmap.compile(tmp_path / "org/model", tmp_path / "m.tok")
    return tmp_path


def test_a_reload_never_removes_the_last_key_and_waits_for_a_new_key_file(here):
    (here / "keys").write_text("old  # the router's\nwith#hash\n")
    (config := here / "c.toml").write_text('api_key_file = "keys"')
    with serve("m.tok", "--config", "c.toml", "--watch") as server:
        config.write_text("")
        fails(server)
        assert [chat_ids(server, key) for key in ("", "old", "with#hash")] == [401, [2, 1], [2, 1]]
        assert "no API key would be left" in server.log()
        config.write_text('api_key_file = "later"')
        wait_for(lambda: "cannot read later" in server.log())
        (here / "later").write_text("new")
        server.wait_for("tokmap_last_reload_successful", 1)
        assert [chat_ids(server, key) for key in ("", "old", "new")] == [401, 401, [2, 1]]


@pytest.mark.parametrize("in_config", [False, True])
def test_a_missing_folder_stays_a_path_and_is_taken_when_it_is_back(here, in_config):
    (here / "c.toml").write_text('[models.m]\nsource = "org/model"')
    with serve(*(["--config", "c.toml"] if in_config else ["org/model"]), "--watch") as server:
        shutil.rmtree(here / "org")
        fails(server)
        assert (chat_ids(server), "Hub" in server.log()) == ([2, 1], False)
        write_model(here / "org/model", shift=5)
        wait_for(lambda: chat_ids(server) == [7, 6])
        assert server.metric("tokmap_last_reload_successful") == 1


def test_a_failed_reload_is_tried_again_without_watch_and_counted_once(here):
    (jinja := here / "t.jinja").write_text(template("two"))
    (here / "c.toml").write_text('chat_template = "t.jinja"')
    with serve("m.tok", "--config", "c.toml") as server:
        jinja.unlink()
        server.process.send_signal(signal.SIGHUP)
        fails(server)
        jinja.write_text(template("three")[:20])
        wait_for(lambda: "not valid" in server.log())
        assert chat_ids(server) == [3, 1]
        jinja.write_text(template("three"))
        wait_for(lambda: chat_ids(server) == [4, 1])
        assert [server.metric("tokmap_reloads_total", result=each) for each in ("failed", "ok")] == [1, 1]


def test_a_file_that_is_fixed_by_chmod_is_taken(here):
    # Root reads a file whatever its mode, unless it gives that right up.
    drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    if drop and not shutil.which("setpriv"):
        support.unavailable("root needs setpriv to be denied a file")
    write_model(here / "new", shift=5)
    tokmap.compile(here / "new", here / "new.tok")
    (here / "new.tok").chmod(0)
    with serve("m.tok", "--watch", prefix=drop) as server:
        (here / "new.tok").rename(here / "m.tok")
        fails(server)
        (here / "m.tok").chmod(0o644)
        wait_for(lambda: chat_ids(server) == [7, 6])


@pytest.mark.parametrize("length", [0, 40])
def test_half_a_template_keeps_the_last_good_version_and_is_named_at_a_start(here, length):
    with serve("org/model", "--watch") as server:
        (here / "org/model/chat_template.jinja").write_text(template("two")[:length])
        fails(server)
        assert chat_ids(server) == [2, 1]
        assert "keeping its last good version: the chat template 'default' is broken" in server.log()
    checked = subprocess.run([*COMMAND, "org/model", "--check"], capture_output=True, text=True, timeout=60)
    assert (checked.returncode, "WARNING Chats for model will fail" in checked.stderr) == (1, True)


def test_check_loads_all_that_a_start_would_and_exits(here):
    def check(*flags):
        result = subprocess.run(
            [*COMMAND, "m.tok", "--check", *flags], capture_output=True, text=True, timeout=60
        )
        return result.returncode, result.stdout + result.stderr

    status, report = check("--api-key=k")
    assert (status, "m: digest" in report, "1 API key" in report, "Listening" in report) == (
        0,
        True,
        True,
        False,
    )
    for flag in "--api-key-file=absent", "--ssl-certfile=absent", "absent.tok":
        status, report = check(flag)
        assert (status, "absent" in report) == (1, True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_server_that_ends_during_a_compile_leaves_nothing(here, number):
    def compilers():
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(server.process.pid).children()
            return [child for child in children if "-P" in child.cmdline() and child.num_threads() > 1]

    for name in "cache", "tmp":
        (here / name).mkdir()
    env = {"TOKMAP_CACHE_DIR": str(here / "cache"), "TMPDIR": str(here / "tmp")}
    (here / "c.toml").write_text("")
    with serve("m.tok", "--config", "c.toml", "--drain-delay", 0, env=env) as server:
        (here / "c.toml").write_text(f'[models.big]\nsource = "{support.tokenizer_json("gemma4")}"')
        server.process.send_signal(signal.SIGHUP)
        (child,) = wait_for(compilers)
        server.process.send_signal(number)
        assert server.process.wait(30) == (0 if number == signal.SIGTERM else -number)
        wait_for(lambda: is_gone(child), 0 if number == signal.SIGTERM else 60)
    assert (
        [path for path in (here / "cache").rglob("*") if path.is_file()] == [*(here / "tmp").iterdir()] == []
    )


@pytest.mark.parametrize("seed", [0, *support.only_in_full(range(1, 6))])
def test_random_slips_never_open_the_server_and_whole_files_are_served_exactly(here, seed):
    rng, stop, unkeyed = random.Random(seed), threading.Event(), set()
    compiled = []
    for shift in range(3):
        write_model(here / "draft", shift)
        tokmap.compile(here / "draft", here / "draft.tok")
        compiled.append((here / "draft.tok").read_bytes())

    def version(number):
        """Each file's content, and then what a chat gets from each model that is served."""
        shifts, words = rng.choices(range(3), k=2), rng.choices(WORDS[2:], k=2)
        keys, name = f"keys{rng.randrange(2)}", rng.choice("bc")
        config = f'api_key_file = "{keys}"\n[models.a]\nsource = "m.tok"\nchat_template = "t.jinja"\n'
        files = {
            "c.toml": f'{config}[models.{name}]\nsource = "org/model"\n'.encode(),
            keys: f"# version {number}\nkey-{number}.\n".encode(),
            "m.tok": compiled[shifts[0]],
            "t.jinja": template(words[0]).encode(),
            "org/model/tokenizer.json": vocabulary(shifts[1]).encode(),
            "org/model/chat_template.jinja": template(words[1]).encode(),
        }
        ids = [[shift + WORDS.index(word), shift + 1] for shift, word in zip(shifts, words, strict=True)]
        return files, {"b": 404, "c": 404} | dict(zip(["a", name], ids, strict=True))

    def write(name, content):
        (here / name).parent.mkdir(parents=True, exist_ok=True)
        if rng.random() < 0.5:
            (here / name).write_bytes(content)
        else:
            (here / ".new").write_bytes(content)
            (here / ".new").rename(here / name)

    def knock():
        with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
            while not stop.wait(0.02):
                unkeyed.add(client.post("/encode", json=CHAT | {"model": "a"}).status_code)

    for name, content in version(0)[0].items():
        write(name, content)
    with serve("--config", "c.toml", "--watch") as server, contextlib.ExitStack() as stack:
        (knocking := threading.Thread(target=knock)).start()
        stack.callback(knocking.join)
        stack.callback(stop.set)
        for number in range(1, 12 if support.FULL else 4):
            files, expected = version(number)
            for name in rng.choices(list(files), k=5):
                match rng.choice(["remove", "remove the folder", "cut", "empty", "edit"]):
                    case "remove":
                        (here / name).unlink(missing_ok=True)
                    case "remove the folder":
                        shutil.rmtree(here / "org", ignore_errors=True)
                    case slip:
                        size = {"cut": rng.randrange(len(files[name])), "empty": 0, "edit": None}[slip]
                        write(name, files[name][:size])
                if rng.random() < 0.5:
                    server.process.send_signal(signal.SIGHUP)
                time.sleep(rng.choice([0, 0.05, 1.1]))
            for name in rng.sample(list(files), len(files)):
                write(name, files[name])
            key = f"key-{number}."
            wait_for(lambda: {name: chat_ids(server, key, model=name) for name in "abc"} == expected)  # noqa: B023
            server.wait_for("tokmap_last_reload_successful", 1)
            assert chat_ids(server, f"key-{number - 1}.", model="a") == 401
        assert "Traceback" not in server.log()
    assert unkeyed == {401}
