"""The key, the log and the metrics."""

import json

import pytest

from serving import serve, text


def test_the_key_guards_all_but_the_probes_metrics_and_documentation(gpt2):
    with serve(gpt2, env={"TOKMAP_API_KEY": "s3cret\n"}) as server:
        key = {"Authorization": "Bearer s3cret"}
        paths = server.get("/openapi.json", headers=key).json()["paths"]
        routes = [(method, path) for path in paths for method in paths[path]]
        for method, path in [*routes, ("get", "/openapi.json"), ("get", "/docs")]:
            is_open = path in ("/health", "/ready", "/metrics", "/openapi.json", "/docs")
            for wrong in b"", b"Bearer s3cre", b"Basic s3cret", b"Bearer \xff":
                response = server.client.request(method, path, headers={"Authorization": wrong})
                assert response.status_code == (200 if is_open else 401), path
        assert server.get("/models").headers["www-authenticate"] == "Bearer"
        assert server.post("/count", json={"text": "Hi"}, headers=key).json() == {"count": 1}
        assert "s3cret" not in server.log()


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_requests_leave_no_text_in_the_log_or_the_labels(gpt2, log_format):
    template = "{{ raise_exception(messages[0].content) }}"
    with serve(
        gpt2, "--log-level", "debug", "--log-format", log_format, "--chat-template", template
    ) as server:
        for body in {"text": "private"}, {"private": 1}, {"text": "", "model": "private"}:
            server.post("/encode?private", json=body)
        server.post("/encode", json={"messages": [{"role": "user", "content": "private"}]})
        server.get("/private")
        server.workers()[0].kill()
        server.wait_for("tokmap_worker_restarts_total", 1)
        assert "private" not in server.log() + server.get("/metrics").text
        lines = server.log().splitlines()
    if log_format == "json":
        lines = [json.loads(line)["message"] for line in lines]
    assert sum("/encode" in line for line in lines) == 4


def test_metrics_count_work_in_the_front_and_in_the_workers(gpt2, ids_of):
    with serve(gpt2, "--workers", 2) as server:
        assert (
            0 < server.metric("tokmap_load_seconds", path="binary") < server.metric("tokmap_startup_seconds")
        )
        labels = {"route": "/encode", "model": "gpt2"}
        tokens = received = sent = hits = 0
        for size in 1000, 50_000:
            response = server.post("/encode", json={"text": text(size)})
            tokens += len(ids_of(text(size)))
            received += len(response.request.content)
            sent += len(response.content)
            assert server.metric("tokmap_tokens_total", **labels) == tokens
            assert server.metric("tokmap_request_bytes_total", **labels) == received
            assert server.metric("tokmap_response_bytes_total", **labels) == sent
            assert hits < (hits := server.metric("tokmap_cache_hits_total", model="gpt2")) <= tokens
        assert server.metric("tokmap_requests_total", **labels, status="200") == 2
        assert server.metric("tokmap_request_seconds_count", **labels) == 2
        server.post("/decode", json={"ids": [99_999]})
        assert server.metric("tokmap_requests_total", route="/decode", model="gpt2", status="400") == 1
        assert server.metric("tokmap_workers") == 2
