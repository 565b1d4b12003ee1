"""tokmap verify FILE --against URL."""

import contextlib
import http.server
import json
import socket
import threading

import pytest
from click.testing import CliRunner

import support
from chat.samples import HELLO, REQUESTS, said
from server.following import stand_in
from serving import serve
from tokmap.cli import main
from tokmap.verify.engine.requests import route_of

BODIES = [{"model": "llama3", **request} for request in (REQUESTS["tool result"], {"prompt": ["a", "b é"]})]
LINES = "".join(json.dumps(body, ensure_ascii=False) + "\n" for body in BODIES)


@pytest.fixture
def verify(files, tmp_path):
    def run(url, content, *flags):
        (tmp_path / "requests").write_bytes(content.encode())
        arguments = ["verify", files["llama3"], "--against", url, tmp_path / "requests", *flags]
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        json.dumps(BODIES, indent=2),
        "\n".join(json.dumps({"custom_id": "1", "body": body}) for body in BODIES),
        "[1] A plain prompt\r\n\r\nand another",
    ],
    ids=["lines", "bom and crlf", "list", "batch file", "text"],
)
def test_the_same_ids(verify, engines, content):
    result = verify(engines["llama3"].base_url, content)
    assert result.exit_code == 0, result.output
    assert "Same ids as the engine: 2 requests" in result.output


def test_the_first_difference_is_shown_in_context(verify, engines):
    result = verify(
        engines["llama3"].base_url, LINES, "--default-chat-template-kwargs", '{"date_string": "26 May"}'
    )
    first, ours, theirs, _ = result.output.splitlines()
    assert result.exit_code == 1
    assert first.startswith("First difference in request 1")
    assert first.endswith("Today Date: 26'")
    assert "'ĠMay'" in ours
    assert "'ĠJul'" in theirs


def test_a_request_that_the_engine_refuses_is_counted_apart(verify, engines):
    refused = json.dumps({"model": "llama3", "messages": [said("user", "word " * 5000)]})
    assert "2 requests" in verify(engines["llama3"].base_url, LINES + refused).output
    result = verify(engines["llama3"].base_url, refused)
    assert result.exit_code == 1
    assert "maximum context length" in result.output


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (LINES, ["--max-model-len", "20"], "tokmap refuses it"),
        ('{"model": "other", "prompt": "a"}', [], "does not exist"),
        ('{"text": "a"}', [], "neither `messages` nor `prompt`"),
        (LINES + '{"prompt"', [], "line 3"),
        ("# Monday's traffic\n" + LINES, [], "not valid JSON"),
        ("", [], "nothing"),
    ],
    ids=range(6),
)
def test_failures_give_their_cause(verify, engines, content, flags, cause):
    result = verify(engines["llama3"].base_url, content, *flags)
    assert result.exit_code == 1
    assert cause in result.output


def test_an_engine_that_is_down(verify):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        result = verify(f"http://127.0.0.1:{held.getsockname()[1]}", LINES)
    assert result.exit_code == 1
    assert "no answer from" in result.output


def test_an_engine_with_a_key(verify, files):
    with serve(files["llama3"], "--api-key", "secret") as server:
        assert "--engine-key" in verify(server.url, LINES).output
        assert verify(f"{server.url}/v1", LINES, "--engine-key", "secret").exit_code == 0


@contextlib.contextmanager
def engine_without_render_routes(tokenize):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200 if self.path == "/tokenize" else 403)
            self.end_headers()
            self.wfile.write(tokenize(request).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_tokenize_is_the_fallback(verify, reference):
    ids = reference.apply_chat_template(HELLO, add_generation_prompt=True)["input_ids"]
    for reply, expected in [
        (json.dumps({"tokens": ids}), "Same ids"),
        (json.dumps({"tokens": ids[:-1]}), "engine: no more tokens"),
        ("<html>", "holds no ids"),
    ]:
        with engine_without_render_routes(lambda _, reply=reply: reply) as url:
            assert expected in verify(url, json.dumps({"messages": HELLO})).output


def test_the_built_in_requests_tell_the_files_ids_from_the_engines():
    import transformers

    reference = transformers.AutoTokenizer.from_pretrained(support.HUB_MODELS["smollm2"])

    def tokenize(request):
        if "prompt" in request:
            return json.dumps({"tokens": reference.encode(request["prompt"])})
        for message in request["messages"]:
            if isinstance(message["content"], list):
                message["content"] = "\n".join(part["text"] for part in message["content"])
        options = {"add_generation_prompt": True, **request}
        return json.dumps(
            {"tokens": reference.apply_chat_template(options.pop("messages"), **options)["input_ids"]}
        )

    with engine_without_render_routes(tokenize) as url:
        arguments = ["verify", str(support.compiled("smollm2")), "--against", url]
        same, other = (CliRunner().invoke(main, [*arguments, *flags]) for flags in ([], ["--ids-of", "file"]))
    assert (same.exit_code, other.exit_code) == (0, 1), same.output
    assert "Same ids as the engine: 18 requests" in same.output
    assert "digits after blank lines" in other.output


def test_sglang_is_recognised_and_asked_in_its_own_terms(tmp_path):
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}{{ add_generation_prompt }}"
    bodies = [
        {"messages": HELLO, "add_generation_prompt": False},
        {"model": "served", "system": "Be brief.", "messages": HELLO, "max_tokens": 9},
        {"instructions": "Be brief.", "input": "Hello"},
        {"prompt": ["a", "b"]},
        {"input": [*HELLO, said("system", "Only the engine's template knows where this goes.")]},
    ]
    (tmp_path / "requests").write_text(json.dumps(bodies))
    with stand_in.running(kind="sglang", template=template) as engine:
        arguments = ["verify", support.compiled("smollm2"), "--against", engine.url, tmp_path / "requests"]
        same, other = (
            CliRunner().invoke(main, [*map(str, arguments), *flags])
            for flags in (["--chat-template", template], [])
        )
    assert (same.exit_code, other.exit_code) == (0, 1), same.output
    assert "--engine sglang" in same.output
    assert "4 requests" in same.output
    assert "no ids for request 5" in same.output
    assert "First difference in request 1 (/v1/tokenize)" in other.output
    assert {path for path, _, body in engine.seen if body} == {"/v1/tokenize"}


@pytest.mark.parametrize(
    ("body", "url", "route"),
    [
        (REQUESTS["tool result in parts"], None, "/v1/chat/completions/render"),
        ({"messages": HELLO}, "/v1/messages", "/v1/messages/render"),
        ({"messages": HELLO, "system": "Be brief."}, None, "/v1/messages/render"),
        ({"messages": HELLO, "tools": [{"name": "f", "input_schema": {}}]}, None, "/v1/messages/render"),
        ({"messages": [said("user", [{"type": "tool_result"}])]}, None, "/v1/messages/render"),
        ({"input": "Hello"}, None, "/v1/responses/render"),
    ],
)
def test_each_api_goes_to_its_own_route(body, url, route):
    assert route_of(body, url) == route
