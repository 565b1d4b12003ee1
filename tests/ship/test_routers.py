"""The real Envoy and vllm-router in front of tokmap. `make test-full` installs both."""

import contextlib
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
import transformers

import support
from serving import serve, text, wait_for
from ship.programs import ROOT, answers, background, free_port

pytestmark = pytest.mark.full

MODEL = support.HUB_MODELS["smollm2"]
CHAT = "/v1/chat/completions/render"


class Engine(BaseHTTPRequestHandler):
    """Stands in for the engine behind the router, and names the path that it was asked for."""

    def do_GET(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = json.dumps({"engine": self.path}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET


@contextlib.contextmanager
def running(program, port, *arguments):
    folder = os.environ.get("TOKMAP_TEST_ROUTERS") or support.unavailable("TOKMAP_TEST_ROUTERS is not set")
    url = f"http://127.0.0.1:{port}"
    with (
        background(Path(folder, program), *arguments) as process,
        httpx.Client(base_url=url, timeout=60, trust_env=False) as client,
    ):
        wait_for(lambda: process.poll() is not None or answers(f"{url}/health"))
        yield client


def vllm_router(worker, metrics_port, *flags):
    port = free_port()
    flags += f"--port={port}", f"--prometheus-port={metrics_port}", "--worker-startup-check-interval=1"
    return running("vllm-router", port, "--host=127.0.0.1", "--worker-urls", worker, *flags)


@pytest.fixture(scope="module")
def server():
    with serve(f"m={support.compiled('smollm2')}", "--max-model-len=1000000") as server:
        yield server


@pytest.fixture(scope="module")
def envoy(server, tmp_path_factory):
    with ThreadingHTTPServer(("127.0.0.1", 0), Engine) as engine:
        threading.Thread(target=engine.serve_forever, daemon=True).start()
        ports = {8080: free_port(), 8100: server.client.base_url.port, 8000: engine.server_port}
        config = (ROOT / "deploy/envoy.yaml").read_text().replace("0.0.0.0", "127.0.0.1")
        for usual, port in ports.items():
            config = config.replace(f"port_value: {usual}}}", f"port_value: {port}}}")
        file = tmp_path_factory.mktemp("envoy") / "envoy.yaml"
        file.write_text(config)
        flags = ["--config-path", file, "--concurrency", 1, "--disable-hot-restart", "--log-level", "warn"]
        with running("envoy", ports[8080], *flags) as client:
            yield client
        engine.shutdown()


def chat(size, seed=0):
    return {"model": "m", "max_tokens": 8, "messages": [{"role": "user", "content": text(size, seed)}]}


def assert_chats_get_the_references_ids(client):
    reference = transformers.AutoTokenizer.from_pretrained(MODEL)
    bodies = [chat(size, seed) for size in (10, 3_000, 100_000) for seed in range(4)]
    with ThreadPoolExecutor(8) as callers:
        replies = list(callers.map(lambda body: client.post(CHAT, json=body), bodies))
    for body, reply in zip(bodies, replies, strict=True):
        expected = reference.apply_chat_template(body["messages"], add_generation_prompt=True)
        assert reply.json()["token_ids"] == expected["input_ids"]
    refused = client.post(CHAT, json={"model": "m", "messages": 1})
    assert refused.status_code == 400 and "messages" in refused.text


def test_envoy_gives_tokmap_the_routes_that_only_tokenize(envoy):
    assert_chats_get_the_references_ids(envoy)
    body = chat(50)
    count = envoy.post("/tokenize", json=body).json()["count"]
    assert envoy.post("/v1/tokenize", json=body).json()["count"] == count
    assert envoy.post("/v1/messages/count_tokens?beta=true", json=body).json()["input_tokens"] == count
    in_chunks = envoy.post("/tokenize", content=iter(json.dumps(body, indent=1).encode().splitlines()))
    assert in_chunks.json()["count"] == count
    for path in "/v1/chat/completions", "/v1/messages":
        assert envoy.post(path, json=body).json()["engine"] == path


def test_vllm_router_spreads_requests_over_tokmap(server):
    with vllm_router(server.url, free_port()) as router:
        assert_chats_get_the_references_ids(router)


def test_vllm_router_routes_by_tokmaps_ids(server, envoy):
    worker = str(envoy.base_url).rstrip("/")
    events = f"--kv-event-source={worker}=tcp://127.0.0.1:{free_port()}"
    metrics = free_port()
    with vllm_router(worker, metrics, "--policy=kv_aware", events, "--kv-event-model=m") as router:
        before = server.metric("tokmap_requests_total", status="200")
        for path, body in (
            ("/v1/chat/completions", chat(500)),
            ("/v1/completions", {"model": "m", "prompt": "Hi"}),
        ):
            assert router.post(path, json=body).json()["engine"] == path
        assert server.metric("tokmap_requests_total", status="200") == before + 2
        counted = httpx.get(f"http://127.0.0.1:{metrics}/metrics", trust_env=False).text
        assert 'vllm_router_kv_routing_inputs_total{transport="http",result="render"} 2' in counted
