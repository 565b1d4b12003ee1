"""GGUF files on the Hub, against a stand-in on loopback that has 40 GB of zeros after each header."""

import io
import json
import logging
import re
import threading
from http.server import ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from llama_cpp import samples
from sources.locate.test_hub import Hub, point_at
from tokmap.errors import SourceError
from tokmap.sources import reader
from tokmap.sources.locate import gguf_header

COMMIT, SIZE = "e" * 40, 40 << 30
NAMES = {
    "own/one": ["m.Q4_K_M.gguf", "mmproj-m.gguf"],
    "own/tags": ["a-mtp-Q4_K_M.gguf", "m-Q4_K_M-imat.gguf", "m-Q4_K_M.gguf", "m-Q4_K_MX.gguf"],
    "own/many": ["m-Q4_K_M.gguf", "m-Q8_0.gguf", "BF16/m-BF16-00001-of-00002.gguf"],
}


class GgufHub(Hub):
    def do_GET(self):
        route = re.match(r"(?:/api/models)?/(own/\w+)(?:/(\w+)/\w+/?([^?]*))?", self.path)
        if not route:
            return self.answer(404, b"")
        repo, action, name = route.groups()
        if action == "tree":
            tree = [{"type": "file", "path": name, "size": SIZE, "oid": "0" * 40} for name in NAMES[repo]]
            self.answer(200, json.dumps(tree).encode())
        elif action != "resolve":
            siblings = [{"rfilename": name} for name in NAMES[repo]]
            self.answer(200, json.dumps({"id": repo, "sha": COMMIT, "siblings": siblings}).encode())
        elif name not in NAMES[repo]:
            self.answer(404, b"", {"X-Error-Code": "EntryNotFound"})
        elif self.server.refusals:
            self.answer(self.server.refusals.pop(), b"")
        else:
            first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            self.server.fetched.append((name, last))
            body = self.server.header.ljust(last + 1, b"\0")
            self.answer(206, body[first:]) if self.server.has_ranges else self.answer(200, body + bytes(999))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), GgufHub) as server:
        server.fetched, server.has_ranges, server.refusals = [], True, []
        server.header = samples.write(tmp_path / "m.gguf", "llama", [*map(chr, range(256, 512))]).read_bytes()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        point_at(monkeypatch, server.server_port)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(gguf_header, "_READ", 1000)
        yield server
        server.shutdown()


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("own/one", "m.Q4_K_M.gguf"),
        ("own/many/m-Q8_0.gguf", "m-Q8_0.gguf"),
        ("own/many:q4_k_m", "m-Q4_K_M.gguf"),
        ("own/tags:Q4_K_M", "m-Q4_K_M-imat.gguf"),
        ("own/many/BF16", "BF16/m-BF16-00001-of-00002.gguf"),
    ],
)
def test_only_the_header_is_fetched_and_only_once(hub, monkeypatch, source, name, has_ranges):
    hub.has_ranges = has_ranges
    spec = reader.read(source)
    assert (len(spec.vocab), spec.info.hub_id) == (256, source[:8].rstrip("/"))
    assert hub.fetched == [(name, 999), (name, 1999), (name, 2999)]
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert reader.read(source).vocab == spec.vocab


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("own/many", r"several GGUF files .*name one, as in 'own/many/BF16/m-BF16"),
        ("own/many:Q2_K", "has no Q2_K file among"),
        ("own/many/other.gguf", "has no such file"),
        ("mistyped.gguf", "No such file"),
    ],
)
def test_a_source_that_names_no_one_file(hub, source, message):
    with pytest.raises(SourceError, match=message):
        reader.read(source)


def test_a_busy_hub_is_asked_again_and_the_log_has_each_line_once(hub, caplog, monkeypatch):
    own_lines = io.StringIO()
    monkeypatch.setattr(logging.getLogger("huggingface_hub"), "handlers", [logging.StreamHandler(own_lines)])
    hub.refusals = [429]
    assert len(reader.read("own/one").vocab) == 256
    assert "429" in caplog.text and not own_lines.getvalue()
