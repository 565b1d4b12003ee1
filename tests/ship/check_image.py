"""`make check-image`: builds the Dockerfile with buildah and runs the result. Needs root.

The base image and the layers stay in buildah's storage, so that a second run is quick.
"""

import contextlib
import json
import os
import re
import shutil
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil
import pytest

import support
from serving import text, wait_for
from ship.programs import ROOT, answers, attempt, background, free_port, run
from sources.locate.test_hub import Hub

BASE = "localhost/tokmap-check-base"
IMAGE = "localhost/tokmap-check"
TOKEN = "hf_" + os.urandom(8).hex()

# What `docker run --read-only --cap-drop ALL` does, inside new mount and process namespaces.
CONFINE = """
root=$1 user=$2; shift 2
mount --bind "$root" "$root"
mount -t proc proc "$root/proc"
mount -t tmpfs -o mode=755 tmpfs "$root/dev"
for device in null urandom; do touch "$root/dev/$device"; mount --bind /dev/$device "$root/dev/$device"; done
ln -s /proc/self/fd "$root/dev/fd"
mount -o remount,bind,ro "$root"
exec setpriv --no-new-privs chroot --userspec="$user" "$root" env -i "$@"
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    if attempt("buildah", "inspect", "--type=image", BASE).returncode:
        suite = re.search(r"ARG BASE=debian:(\w+)", (ROOT / "Dockerfile").read_text())[1]
        run("mmdebstrap", "--variant=minbase", suite, folder / "base.tar")
        container = run("buildah", "from", "scratch").strip()
        run("buildah", "add", container, folder / "base.tar", "/")
        run("buildah", "commit", "--rm", container, BASE)

    context = folder / "context"
    left_out = {str(ROOT): [".git", ".venv", ".data", "build", "models"]}
    shutil.copytree(ROOT, context, ignore=lambda folder, _: left_out.get(folder, []))
    (context / "models/local").mkdir(parents=True)
    shutil.copy(support.tokenizer_json("bert"), context / "models/local")
    options = ["--isolation=chroot", "--pull-never", "--layers", "--force-rm", f"--tag={IMAGE}"]
    if certificates := os.environ.get("SSL_CERT_FILE"):
        options.append(f"--secret=id=ca,src={certificates}")

    def build(*flags, **arguments):
        flags += tuple(f"--build-arg={name}={value}" for name, value in {"BASE": BASE, **arguments}.items())
        return attempt("buildah", "bud", *options, *flags, context)

    return build


@contextlib.contextmanager
def unpacked(built):
    """The root folder and the description of the image that was just built."""
    assert built.returncode == 0, built.stdout + built.stderr
    container = run("buildah", "from", "--pull-never", IMAGE).strip()
    try:
        description = json.loads(run("buildah", "inspect", "--type=image", IMAGE))["OCIv1"]
        yield Path(run("buildah", "mount", container).strip()), description
    finally:
        run("buildah", "rm", container)


def confined(root, config, *command):
    namespaces = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    return [*namespaces, "sh", "-ec", CONFINE, "sh", root, config["User"], *config["Env"], *command]


@contextlib.contextmanager
def serving(root, config):
    port = free_port()
    flags = [f"--port={port}", "--host=127.0.0.1", "--workers=2"]
    with background(*confined(root, config, *config["Entrypoint"], *flags)) as process:
        wait_for(lambda: process.poll() is not None or answers(f"http://127.0.0.1:{port}/ready"))
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
            yield client
        (first_process,) = psutil.Process(process.pid).children()
        assert first_process.uids().real == 65532
        first_process.terminate()
        assert process.wait(30) == 0


def test_a_hub_model_is_served_without_root_on_a_read_only_file_system(build):
    name = support.HUB_MODELS["smollm2"]
    with unpacked(build(MODEL=name)) as (root, description):
        config = description["config"]
        assert "TOKMAP_HOST=0.0.0.0" in config["Env"]
        assert "Read-only file system" in attempt(*confined(root, config, "touch", "/tmp/file")).stderr
        assert not [path for path in root.glob("**/bin/*") if re.fullmatch(r"g?cc|pip3?|cython", path.name)]
        locked = (ROOT / "deploy/constraints.txt").read_text().replace("-", "_")
        installed = {path.stem.lower().replace("-", "==") for path in root.glob("opt/**/*.dist-info")}
        assert {each.partition("==")[0] for each in installed - set(locked.split())} == {"tokmap"}
        imports = "import tokmap.cli.serve, tokmap.server.http.application, tokmap.server.http.lifecycle"
        loaded = attempt(*confined(root, config, "python", "-v", "-c", imports)).stderr
        assert re.search(r"code object from '.*lifecycle.*\.pyc'", loaded)
        assert not re.findall(r"code object from /.*\.py$", loaded, re.MULTILINE)

        with serving(root, config) as client:
            (model,) = client.get("/models").json()["models"]
            assert (model["name"], model["load_path"]) == (name, "binary")
            reply = client.post("/encode", json={"text": text(100_000)}).json()
            assert reply["ids"] == support.reference("smollm2").encode(text(100_000)).ids
            assert client.post("/tokenize", json={"messages": [{"role": "user", "content": "Hi"}]}).is_success
            assert "<textarea" in client.get("/").text


def test_a_local_model_with_a_name_and_flags(build):
    built = build(MODEL="models/local", NAME="mine", COMPILE_FLAGS="--max-length 77")
    with unpacked(built) as (root, description), serving(root, description["config"]) as client:
        assert client.get("/models").json()["models"][0]["max_length"] == 77
        reply = client.post("/encode", json={"model": "mine", "text": text(200)}).json()
        assert reply["ids"] == support.reference("bert").encode(text(200)).ids


class PrivateHub(Hub):
    def do_GET(self):
        if self.headers["Authorization"] == f"Bearer {TOKEN}":
            super().do_GET()
        else:
            self.answer(401, b"", {"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET


def test_the_hub_token_opens_a_private_model_and_stays_out_of_the_image(build, tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), PrivateHub) as hub:
        hub.fetched = set()
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        arguments = {"MODEL": "own/private", "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        refused = build(**arguments)
        built = build(f"--secret=id=hf_token,src={tmp_path / 'token'}", **arguments)
        hub.shutdown()
    assert refused.returncode and "private" in refused.stderr
    with unpacked(built) as (root, description):
        assert "tokenizer.json" in hub.fetched
        assert TOKEN not in json.dumps(description) + built.stdout + built.stderr
        assert attempt("grep", "-rF", TOKEN, root).returncode == 1
