"""The manual's examples run and print what it shows, and its tables are the code's."""

import re
import runpy

import pytest

import support
from project.walkthrough import Reader, blocks
from server.following import stand_in
from serving import serve

DOCS = support.ROOT / "docs"
PAGES = {page.name: page for page in [support.ROOT / "README.md", *sorted(DOCS.glob("*.md"))]}


@pytest.fixture(scope="module")
def engine():
    with stand_in.running() as engine:
        yield engine


# test_recipes.py runs the recipes, and checks what they give.
@pytest.mark.parametrize("name", [name for name in PAGES if blocks(PAGES[name]) and name != "recipes.md"])
def test_a_pages_examples_run(name, engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(support.ROOT / "examples")
    if name == "training.md":
        (tmp_path / "texts").mkdir()
        (tmp_path / "texts" / "english.txt").write_text("\n".join(support.documents("english", 20)), "utf-8")
    if name == "gguf.md":
        (tmp_path / "model.gguf").symlink_to(support.data_folder() / "llama.cpp" / "ggml-vocab-gpt-2.gguf")
    with Reader(engine.url) as reader:
        for block in blocks(PAGES[name]):
            reader.follow(*block)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("console", "$ echo one\n$ echo two\nthree\n"),
        ("sh", "true\nfalse | cat\n"),
        ("pycon", ">>> 1 + 1\n3\n"),
        ("sh", "docker build --build-arg UNKNOWN=1 .\n"),
    ],
)
def test_a_wrong_example_fails(language, text):
    with Reader("") as reader, pytest.raises(AssertionError):
        reader.follow("", language, text)


def test_the_generated_tables_are_current():
    refreshed = runpy.run_path(str(support.ROOT / "scripts" / "write_docs.py"))["refreshed"]
    for page in PAGES.values():
        text = page.read_text(encoding="utf-8")
        assert refreshed(text) == text, "run python -m scripts.write_docs"
    assert "/encode" in refreshed("<!-- generated: routes -->\n<!-- end -->")


def test_every_command_has_a_table():
    from tokmap.cli import main

    tables = re.findall(r"generated: (\w+) flags", PAGES["cli.md"].read_text(encoding="utf-8"))
    assert {*tables} == {"model", *main.list_commands(None)}


def test_the_metrics_and_alerts_are_those_listed(engine):
    page = PAGES["metrics.md"].read_text(encoding="utf-8")
    with serve(support.compiled("smollm2"), "--engine-url", engine.url) as server:
        served = re.findall(r"# TYPE tokmap_(?!process_)(\w+)", server.get("/metrics").text)
    assert {*served} == {*re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\| `[^|]*", page)))}
    alerts = (support.ROOT / "deploy" / "monitoring" / "alerts.yaml").read_text(encoding="utf-8")
    assert {*re.findall(r"alert: (\w+)", alerts)} == {*re.findall(r"`(Tokmap\w+)`", page)}


def test_the_index_has_every_page():
    index = PAGES["README.md"].read_text(encoding="utf-8").partition("## Documentation")[2]
    assert {*re.findall(r"\(docs/([\w-]+\.md)\)", index)} == PAGES.keys() - {"README.md"}
