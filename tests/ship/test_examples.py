"""Runs everything in examples/ against a real server."""

import json
import re
import shutil
import sys

import pytest

import support
from serving import serve
from ship.programs import ROOT, attempt, find, run

EXAMPLES = ROOT / "examples"
TEXT = 'Hello, "wörld" 你好 🙂'


@pytest.fixture(scope="module")
def url():
    with serve(support.compiled("gpt2"), "--max-body-bytes=10000") as server:
        yield server.url


@pytest.fixture(scope="module")
def reference():
    return support.reference("gpt2")


@pytest.fixture
def check_client(url, reference):
    """A client prints a text's ids and their decoding, and shows the server's message when refused."""

    def check(*command, **options):
        ids, decoded = run(*command, url, TEXT, **options).splitlines()
        assert list(map(int, re.findall(r"\d+", ids))) == reference.encode(TEXT).ids
        assert decoded == TEXT
        refused = attempt(*command, url, "x" * 10_000, **options)
        assert refused.returncode and "--max-body-bytes" in refused.stderr

    return check


def test_curl(url, reference):
    find("curl")
    script = EXAMPLES / "curl.sh"
    encoded, batch, decoded, counted = map(json.loads, run("sh", script, url).splitlines())
    expected = reference.encode("Hello, world")
    assert (encoded["ids"], encoded["tokens"]) == (expected.ids, expected.tokens)
    assert [result["ids"] for result in batch["results"]] == [expected.ids[:1], expected.ids[:2]]
    assert decoded == {"text": "Hello, world"}
    assert counted == {"count": len(reference.encode(script.read_text()))}


def test_python(check_client):
    check_client(sys.executable, EXAMPLES / "client.py")


def test_node_with_types_from_the_openapi_document(url, check_client, tmp_path):
    folder = shutil.copytree(
        EXAMPLES / "node", tmp_path / "node", ignore=shutil.ignore_patterns("build", "node_modules")
    )
    run("npm", "ci", "--no-audit", "--no-fund", "--prefer-offline", cwd=folder)
    run("npm", "run", "types", "--", f"{url}/openapi.json", cwd=folder)
    # This line compiles only if the generated types reject it.
    with (folder / "client.ts").open("a") as source:
        source.write('// @ts-expect-error\n() => client.POST("/decode", { body: { ids: "text" } });\n')
    assert run("npm", "start", "--", url, "Hello", cwd=folder).endswith("Hello\n")
    check_client("node", folder / "build/client.js")


def test_go_calls_the_service(check_client):
    check_client("go", "run", "./service", cwd=EXAMPLES / "go")


def test_go_loads_a_flat_export(reference, tmp_path):
    flat = tmp_path / "tokenizer.bin"
    run(sys.executable, "-m", "tokmap", "export", support.compiled("gpt2"), "-o", flat)
    tokens = ["!", "Ġworld", "<|endoftext|>"]
    assert run("go", "run", "./flat", flat, *tokens, cwd=EXAMPLES / "go").splitlines() == [
        f"BPE, {reference.get_vocab_size()} tokens, 1 special, maximum length 1024",
        *(f"{token} {reference.token_to_id(token)}" for token in tokens),
    ]
    flat.write_bytes(flat.read_bytes()[:1000])
    assert "unexpected EOF" in attempt("go", "run", "./flat", flat, cwd=EXAMPLES / "go").stderr
