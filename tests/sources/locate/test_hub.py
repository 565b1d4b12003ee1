"""Hub ids, against a small stand-in for the Hub on loopback."""

import hashlib
import json
import re
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants, file_download, hf_hub_download, snapshot_download

from source_samples import byte_level, tekken, word_list
from tokmap.errors import SourceError
from tokmap.sources import reader
from tokmap.sources.locate import hub as hub_module

COMMITS = {"main": "a" * 40, "old": "b" * 40}
CONFIG = b'{"model_type": "bert", "max_position_embeddings": 64}'
OTHERS = {"model.safetensors": b"weights", "onnx/config.json": b"{}", "onnx/spiece.model": b"x"}
OLD = {"vocab.txt": word_list().encode(), "config.json": CONFIG} | OTHERS
FILES = {COMMITS["old"]: OLD, COMMITS["main"]: OLD | {"tokenizer.json": json.dumps(byte_level()).encode()}}
COMMITS |= {"parts": "c" * 40, "mistral": "d" * 40}
FILES[COMMITS["parts"]] = {"model_index.json": b"{}", "unet/config.json": b"{}"} | {
    f"{part}/{name}": data for part in ("tokenizer", "tokenizer_2") for name, data in OLD.items()
}
FILES[COMMITS["mistral"]] = {
    "tekken.json": json.dumps(tekken()).encode(),
    "consolidated.safetensors": b"weights",
}
COMMITS |= {"chat": "e" * 40, "xet": "f" * 40}
FILES[COMMITS["xet"]] = FILES[COMMITS["main"]]
FILES[COMMITS["chat"]] = FILES[COMMITS["main"]] | {
    "tokenizer_config.json": b'{"added_tokens_decoder": {}}',
    "special_tokens_map.json": b"{}",
    "generation_config.json": b"{}",
    "chat_template.jinja": b"{{ 1 }}",
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        route = re.fullmatch(r"(?:/api/models)?/(own/\w+)(?:/(revision|tree|resolve)/(\w+)/?(.*))?", path)
        repo, action, revision, name = route.groups()
        commit = COMMITS.get(revision or "main", revision)
        if repo == "own/unknown":
            self.answer(401, b"", {"X-Error-Code": "RepoNotFound"})
        elif commit not in FILES:
            self.answer(404, b"", {"X-Error-Code": "RevisionNotFound"})
        elif action == "tree":
            tree = [
                {"type": "file", "path": n, "size": len(d), "oid": sha(d)} for n, d in FILES[commit].items()
            ]
            self.answer(200, json.dumps(tree).encode())
        elif action != "resolve":
            siblings = [{"rfilename": name} for name in FILES[commit]]
            self.answer(200, json.dumps({"id": repo, "sha": commit, "siblings": siblings}).encode())
        elif repo == "own/gated":
            self.answer(403, b"", {"X-Error-Code": "GatedRepo"})
        else:
            self.server.fetched.add(name)
            headers = {"X-Repo-Commit": commit, "ETag": sha(FILES[commit][name])}
            if commit == COMMITS["xet"]:
                token_route = f"http://127.0.0.1:{self.server.server_port}/own/unknown"
                headers |= {"X-Xet-Hash": "0" * 64, "X-Xet-Refresh-Route": token_route}
            self.answer(200, FILES[commit][name], headers)

    do_HEAD = do_GET

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def sha(data):
    return hashlib.sha1(data).hexdigest()


def point_at(monkeypatch, port):
    endpoint = f"http://127.0.0.1:{port}"
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    )


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.fetched = set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        point_at(monkeypatch, server.server_port)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield server
        server.shutdown()


@pytest.fixture
def disconnect(monkeypatch):
    """Points the client at a port that is bound, so nobody else's, and refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield lambda: point_at(monkeypatch, closed.getsockname()[1])


@pytest.mark.parametrize(("revision", "file"), [(None, "tokenizer.json"), ("old", "vocab.txt")])
def test_only_tokenizer_files_are_fetched_and_then_no_network_is_needed(revision, file, hub, disconnect):
    info = reader.read("own/model", revision=revision).info
    assert (info.source_format, info.max_length) == (file, 64)
    assert hub.fetched == {file, "config.json"}
    disconnect()
    assert reader.read("own/model", revision=revision).info == info


def test_subfolders_are_named_and_can_be_the_source(hub):
    with pytest.raises(
        SourceError, match=r"\('tokenizer', 'tokenizer/onnx', 'tokenizer_2'.*'own/model/tokenizer'"
    ):
        reader.read("own/model", revision="parts")
    info = reader.read("own/model/tokenizer_2", revision="parts").info
    assert (info.hub_id, info.max_length) == ("own/model", 64)
    assert hub.fetched == {"tokenizer_2/vocab.txt", "tokenizer_2/config.json"}
    with pytest.raises(SourceError, match="own/model/unet: holds no"):
        reader.read("own/model/unet", revision="parts")


def test_mistrals_weights_are_seen_without_being_fetched_and_remembered_in_the_hub_cache(
    hub, tmp_path, monkeypatch
):
    assert reader.read("own/model", revision="mistral").info.mistral.weights
    assert hub.fetched == {"tekken.json"}
    kept = shutil.copytree(tmp_path / "hub", tmp_path / "kept", symlinks=True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(kept))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert reader.read("own/model", revision="mistral").info.mistral.weights


def test_a_silent_hub_is_given_up_for_the_cache(hub, monkeypatch, caplog):
    info = reader.read("own/model").info
    monkeypatch.setattr(hub_module, "_BRIEF_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        point_at(monkeypatch, silent.getsockname()[1])
        assert reader.read("own/model", revision=COMMITS["main"]).info == info
        assert not caplog.text
        assert reader.read("own/model").info == info
    assert f"timed out); using commit {COMMITS['main']} from the Hub cache" in caplog.text


def test_a_branch_that_moves_is_followed_and_remembered(hub, disconnect, monkeypatch):
    reader.read("own/model")
    monkeypatch.setitem(COMMITS, "main", COMMITS["old"])
    assert reader.read("own/model").info.source_format == "vocab.txt"
    disconnect()
    assert reader.read("own/model").info.source_format == "vocab.txt"


@pytest.mark.parametrize(
    ("absent", "decides"),
    [
        ("generation_config.json", False),
        ("special_tokens_map.json", False),
        ("chat_template.jinja", True),
        ("tokenizer_config.json", True),
        ("tokenizer.json", True),
    ],
)
def test_offline_in_a_cache_that_an_engine_filled(absent, decides, hub, monkeypatch, caplog):
    snapshot_download("own/model", revision="chat", ignore_patterns=absent)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    if decides:
        with pytest.raises(SourceError, match=f"the Hub cache lacks {absent}, which can change ids"):
            reader.read("own/model", revision="chat")
    else:
        assert reader.read("own/model", revision="chat").info.chat_templates == {"default": "{{ 1 }}"}
        assert f"going on without {absent}" in caplog.text


def test_offline_in_a_cache_with_no_listing(hub, monkeypatch):
    hf_hub_download("own/model", "tokenizer.json")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert reader.read("own/model").info.source_format == "tokenizer.json"


def test_a_file_that_xet_serves_is_fetched_without_it(hub, monkeypatch):
    """Xet writes under the home folder, which a container's read-only root forbids."""
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    monkeypatch.setattr(file_download, "xet_get", lambda **_: pytest.fail("Xet was used"))
    assert reader.read("own/model", revision="xet").info.max_length == 64
    assert not constants.HF_HUB_DISABLE_XET
    with pytest.raises(pytest.fail.Exception):
        hf_hub_download("own/model", "vocab.txt", revision="xet")


def test_a_hub_cache_that_cannot_be_written_is_done_without(hub, tmp_path):
    (tmp_path / "hub").write_text("a file, where a folder should be")
    assert reader.read("own/model").info.max_length == 64


@pytest.mark.parametrize(
    ("repo", "revision", "message"),
    [
        ("own/gated", None, "own/gated: the model is gated.*HF_TOKEN"),
        ("own/unknown", None, "own/unknown: no such file, folder or Hub model"),
        ("own/model", "v9", "no revision 'v9'"),
    ],
)
def test_refusals_name_the_cause(repo, revision, message, hub):
    with pytest.raises(SourceError, match=message):
        reader.read(repo, revision=revision)


def test_no_network_and_nothing_cached(hub, disconnect):
    disconnect()
    with pytest.raises(SourceError, match="not in the Hub cache, and the Hub cannot be reached"):
        reader.read("own/model")


def test_offline_mode_and_nothing_cached(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(SourceError, match="HF_HUB_OFFLINE"):
        reader.read("own/model")


def test_a_revision_of_a_local_path_is_refused(tmp_path):
    with pytest.raises(SourceError, match="only to a Hub id"):
        reader.read(tmp_path, revision="main")
