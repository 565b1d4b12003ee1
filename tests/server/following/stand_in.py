"""Stands in for an engine's server, on loopback. Its ids are those of transformers, as an engine's are.

It takes chats of text, refuses the rest as an engine without a tool parser would, and can misbehave.
"""

import contextlib
import functools
import json
import threading
import time
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import support

MODEL = support.HUB_MODELS["smollm2"]
PICTURE_IDS = [7, 7, 7]


@functools.cache
def _tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(MODEL)


@dataclass(frozen=True)
class Setup:
    """How the engine was started."""

    kind: str = "vllm"
    names: tuple = ("served", "adapter")
    root: str = MODEL
    length: int = 4096
    template: str | None = None
    kwargs: dict = field(default_factory=dict)
    publishes: bool = True
    renders: bool = True
    key: str | None = None
    # "down", "hangs", "garbage", "endless" or "redirects".
    fault: str | None = None

    def ids(self, body):
        if "prompt" in body:
            return _tokenizer().encode(body["prompt"])
        contents = [message["content"] for message in body["messages"]]
        if "image_url" in json.dumps(contents):
            return PICTURE_IDS
        if body.get("tools") or body.get("continue_final_message") or {*map(type, contents)} != {str}:
            return None
        variables = self.kwargs | (body.get("chat_template_kwargs") or {})
        options = {"chat_template": self.template, "add_generation_prompt": True, "return_dict": False}
        return _tokenizer().apply_chat_template(body["messages"], **options, **variables)

    def pages(self):
        cards = [
            {"id": name, "owned_by": self.kind, "root": self.root, "parent": self.names[0] if at else None}
            | {"max_model_len": None if at else self.length}
            for at, name in enumerate(self.names)
        ]
        flags = {"chat_template": self.template, "default_chat_template_kwargs": self.kwargs or None}
        pages = {"/v1/models": {"data": cards}}
        if self.kind == "sglang":
            return pages | {"/server_info": {"version": "1.0.1", "model_path": self.root} | flags}
        if self.publishes:
            fingerprint = {"render_fingerprint": f"rf1:{hash(str(flags))}", "manifest": {"flags": flags}}
            pages["/inference/v1/render_fingerprint"] = fingerprint
        return pages | {"/version": {"version": "0.36.0"}}

    def answer(self, path, body):
        if body is None:
            return (200, self.pages()[path]) if path in self.pages() else (404, {"detail": "Not Found"})
        is_render = path in ("/v1/chat/completions/render", "/v1/completions/render")
        if not (self.renders and self.kind == "vllm" if is_render else path.endswith("/tokenize")):
            return 404, {"detail": "Not Found"}
        if body.get("model", self.names[0]) not in self.names:
            return 404, {"error": {"message": "No such model", "type": "NotFoundError"}}
        if (ids := self.ids(body)) is None:
            return 400, {"error": {"message": "Only chats of text", "type": "BadRequestError"}}
        if not is_render:
            return 200, {"tokens": ids, "count": len(ids), "max_model_len": self.length}
        result = {"token_ids": ids, "model": body.get("model"), "request_id": "the engine's"}
        return 200, [result] if "prompt" in body else result


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        engine, length = self.server, int(self.headers.get("Content-Length", 0))
        body, setup = json.loads(self.rfile.read(length)) if length else None, engine.setup
        engine.seen.append((self.path, dict(self.headers), body))
        self.close_connection = setup.fault is not None
        if setup.fault == "hangs":
            while engine.setup is setup:
                time.sleep(0.02)
        elif setup.fault == "endless":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n[")
            while engine.setup is setup:
                self.wfile.write(b"1," * 30_000)
        elif setup.fault == "garbage":
            self._send(200, "<html>")
        elif setup.fault == "redirects":
            self._send(307, {}, Location="/elsewhere")
        elif setup.key and self.headers.get("Authorization") != f"Bearer {setup.key}":
            self._send(401, {"error": "Unauthorized"})
        elif setup.fault is None:
            with engine.one_at_a_time:
                answer = setup.answer(self.path, body)
            self._send(*answer)

    do_POST = do_GET

    def _send(self, status, value, **headers):
        data = json.dumps(value).encode()
        self.send_response(status)
        for name, text in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, **setup):
        _tokenizer()
        super().__init__(("127.0.0.1", 0), _Handler)
        self.setup, self.seen, self.one_at_a_time = Setup(**setup), [], threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def restart(self, **changes):
        self.setup = replace(self.setup, **changes)

    def handle_error(self, *_):
        """tokmap hangs up on an engine that misbehaves."""


@contextlib.contextmanager
def running(**setup):
    with StandIn(**setup) as engine:
        threading.Thread(target=engine.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield engine
        finally:
            engine.restart(fault="down")
            engine.shutdown()
