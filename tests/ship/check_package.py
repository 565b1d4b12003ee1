"""`make check-package`: installs the last commit as users do, and serves from outside the checkout."""

import sys

import httpx
import pytest

import support
from serving import text, wait_for
from ship.programs import ROOT, answers, background, free_port, run


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("TOKMAP_CACHE_DIR", str(tmp_path / "cache"))


def assert_it_installs_and_serves(requirement, folder):
    run(sys.executable, "-m", "venv", folder / "venv")
    programs = folder / "venv/bin"
    run(programs / "pip", "install", requirement)
    assert run(programs / "python", "-c", "import tokmap; print(tokmap.__file__)").startswith(str(folder))
    port = free_port()
    with (
        background(programs / "tokmap", "serve", support.HUB_MODELS["smollm2"], f"--port={port}") as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        wait_for(lambda: server.poll() is not None or answers(f"{client.base_url}/ready"), 600)
        reply = client.post("/encode", json={"text": text(100_000)}).json()
        assert reply["ids"] == support.reference("smollm2").encode(text(100_000)).ids
        assert client.post("/tokenize", json={"messages": [{"role": "user", "content": "Hi"}]}).is_success
        assert "<textarea" in client.get("/").text


def test_a_wheel_built_from_the_sdist(tmp_path):
    run("git", "clone", ROOT, "clone")
    # With no flags, `build` makes the sdist and then the wheel from that.
    run(sys.executable, "-m", "build", "--outdir=dist", "clone")
    (wheel,) = tmp_path.glob("dist/*.whl")
    assert_it_installs_and_serves(wheel, tmp_path)
    assert list(tmp_path.glob("venv/**/tokmap-*.dist-info/licenses/LICENSE"))


def test_pip_install_from_a_git_url(tmp_path):
    assert_it_installs_and_serves(f"git+{ROOT.as_uri()}", tmp_path)


def test_cibuildwheel_accepts_its_options():
    builds = run(sys.executable, "-m", "cibuildwheel", "--platform=linux", "--print-build-identifiers", ROOT)
    assert {"cp311-manylinux_x86_64", "cp311-manylinux_aarch64"} <= set(builds.split())
