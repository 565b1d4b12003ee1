"""`create_app` is a FastAPI application like any other, and gives the bytes that `tokmap serve` does."""

import json
import socket
import threading

import httpx
import psutil
import pytest
import uvicorn
from fastapi import FastAPI, HTTPException
from fastapi.testclient import TestClient

import support
import tokmap
from serving import SPINNING_TEMPLATE, text, wait_for
from tokmap.server.api.routes import ROUTES

CHAT = {"model": "gpt2", "messages": [{"role": "user", "content": "Hi"}]}
BODIES = {
    "/encode": [
        {"model": "bert", "text": text(100), "return": ["tokens", "offsets"]},
        {"model": "lora", "text": text(400_000)},
        CHAT,
        {"model": "nope", "text": ""},
    ],
    "/encode/batch": [{"model": "bert", "texts": [text(900)] * count, "pad": True} for count in (2, 200)],
    "/count": [{"model": "gpt2", "text": "Hi"}],
    "/decode": [{"model": "gpt2", "ids": [15496]}, {"model": "gpt2", "ids": [10097] * 300_000}],
    "/decode/batch": [{"model": "gpt2", "ids": [[1], [99_999]]}],
    "/decode/stream": [{"model": "gpt2", "ids": [8582]}],
    "/tokenize": [CHAT, {"model": "bert", "inputs": "Hi"}],
    "/detokenize": [{"model": "gpt2", "tokens": [1]}],
    "/v1/chat/completions/render": [CHAT],
    "/v1/completions/render": [{"model": "gpt2", "prompt": "Hi"}],
}
REQUESTS = [
    *(("POST", path, json.dumps(body), {}) for path, bodies in BODIES.items() for body in bodies),
    *((route.method, route.path, "{", {}) for route in ROUTES if route.path != "/v1/models"),
    (
        "POST",
        "/encode?model=gpt2",
        "Hi",
        {"Content-Type": "text/plain", "Accept": "application/octet-stream"},
    ),
    ("POST", "/encode", "{}", {"Content-Encoding": "gzip"}),
    *(("GET", path, "", {}) for path in ("/", "/health", "/ready", "/openapi.json", "/encode", "/nothing")),
    *(("POST", path, "", {}) for path in ("/health", "/models", "/nothing")),
    *(("HEAD", path, "", {}) for path in ("/health", "/version")),
    *((method, "/v1/models/org/name", "", {}) for method in ("GET", "POST")),
]


def application(**settings):
    sources = {
        "gpt2": support.compiled("gpt2"),
        "bert": support.compiled("bert"),
        "text2text": support.compiled("t5"),
    }
    return tokmap.create_app(
        sources, workers=1, alias="lora=gpt2", chat_template=SPINNING_TEMPLATE, **settings
    )


@pytest.fixture(scope="module")
def client():
    with TestClient(application()) as started:
        yield started


@pytest.mark.parametrize(
    ("method", "path", "body", "headers"),
    REQUESTS,
    ids=[f"{at} {each[1]}" for at, each in enumerate(REQUESTS)],
)
def test_the_short_cut_and_the_application_give_the_same_bytes(server, client, method, path, body, headers):
    def view(caller):
        response = caller.request(method, path, content=body, headers={"X-Request-Id": "r1", **headers})
        names = ["content-type", "content-length", "allow", "content-security-policy"]
        names += ["x-request-id"] * (path not in ("/", "/openapi.json"))
        return response.status_code, [response.headers.get(name) for name in names], response.content

    assert view(client) == view(server.client)


def test_it_has_every_route_and_counts_them(client):
    assert {route.path for route in ROUTES} <= {route.path_format for route in client.app.routes}
    client.post("/count", json={"model": "bert", "text": "Hi"})
    assert 'tokmap_tokens_total{model="bert",route="/count"} 3.0' in client.get("/metrics").text


def test_the_lifespan_starts_and_stops_the_pool(gpt2):
    def family():
        return {child.pid for child in psutil.Process().children(recursive=True)}

    before, app = family(), tokmap.create_app(gpt2, workers=2)
    assert family() == before
    for _ in range(2):
        with TestClient(app) as client:
            assert len(family() - before) == 3
            assert client.post("/count", json={"text": "a " * 200_000}).json() == {"count": 200_001}
        assert family() <= before


def test_it_takes_middleware_routes_and_a_key(gpt2):
    app = tokmap.create_app([gpt2], workers=1, api_key="k")

    @app.middleware("http")
    async def stamp(request, call_next):
        response = await call_next(request)
        response.headers["x-stamp"] = "1"
        return response

    @app.get("/mine")
    def mine():
        raise HTTPException(404, "none of mine")

    with TestClient(app, headers={"Authorization": "Bearer k"}) as client:
        response = client.post("/count", json={"text": "a " * 200_000})
        assert (response.json(), response.headers["x-stamp"]) == ({"count": 200_001}, "1")
        assert client.post("/count", json={"text": ""}, headers={"Authorization": ""}).status_code == 401
        assert client.get("/mine").json() == {"detail": "none of mine"}
        assert {"/mine", "/encode"} <= set(client.get("/openapi.json").json()["paths"])


def test_it_can_be_mounted_under_another_server(gpt2, ids_of):
    outer, inner = FastAPI(), tokmap.create_app(gpt2, workers=1, max_body_bytes="100KB")
    outer.mount("/tokens", inner)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = uvicorn.Server(uvicorn.Config(outer, http="h11", log_config=None))
        thread = threading.Thread(target=host.run, args=[[listener]])
        thread.start()
        wait_for(lambda: host.started)
        with httpx.Client(
            base_url=f"http://127.0.0.1:{listener.getsockname()[1]}/tokens", trust_env=False
        ) as client:
            try:
                for size in 10, 50_000:
                    assert client.post("/encode", json={"text": text(size)}).json()["ids"] == ids_of(
                        text(size)
                    )
                assert client.post("/encode", json={"text": text(200_000)}).status_code == 413
            finally:
                host.should_exit = True
                thread.join()
    # A mounted application is given no lifespan, which is what stops it.
    with TestClient(inner):
        pass


def test_a_wrong_setting_or_source_is_named(gpt2):
    with pytest.raises(tokmap.InputError, match=r"`worker`.*`workers`"):
        tokmap.create_app(gpt2, worker=1)
    with pytest.raises(tokmap.FileError, match="missing"), TestClient(tokmap.create_app("missing.tok")):
        pass
