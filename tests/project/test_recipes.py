"""Runs the code in docs/recipes.md."""

import contextlib
import re

import numpy as np
import pytest

import support
from chat.samples import said
from serving import serve

SETUP, LANGCHAIN, LLAMA_INDEX, ONNX, GATEWAY = re.findall(
    r"```python\n(.*?)```", (support.ROOT / "docs" / "recipes.md").read_text(), re.DOTALL
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    names = {"__name__": __name__, "text": "\n\n".join(support.documents("english", 3))}
    with contextlib.chdir(tmp_path_factory.mktemp("recipes")):
        exec(SETUP, names)

    def run(code):
        exec(code, names)
        return names

    return run


def assert_chunks(chunks, text):
    assert 200 < max(map(len, support.reference("minilm").encode_batch(chunks))) <= 256
    assert text.strip().startswith(chunks[0])
    assert text.strip().endswith(chunks[-1])


def test_langchain(run):
    names = run(LANGCHAIN)
    assert_chunks([document.page_content for document in names["documents"]], names["text"])


def test_llama_index(run):
    names = run(LLAMA_INDEX)
    assert_chunks([node.text for node in names["nodes"]], names["text"])
    assert all(names["text"][node.start_char_idx : node.end_char_idx] == node.text for node in names["nodes"])


def test_onnx_runtime(run):
    embed = run(ONNX)["embed"]
    cat, kitten, taxes, _ = embed(
        ["A cat sleeps.", "The kitten is having a nap.", "File your taxes", "a " * 999]
    )
    assert cat @ kitten > 0.5 > 0.2 > cat @ taxes
    assert np.allclose(embed(["A cat sleeps."])[0], cat, atol=1e-4)


def test_the_budget_check(run):
    within_budget = run(GATEWAY)["within_budget"]
    messages = [
        said("system", "Be brief."),
        said("user", "word " * 99),
        said("assistant", "Yes"),
        said("user", "Why?"),
    ]
    request = {"model": "smollm2", "messages": messages, "max_tokens": 50, "temperature": 0}
    with serve(support.compiled("smollm2")) as server:
        assert within_budget(server.url, request, 999) == request
        assert within_budget(server.url, request, 100)["messages"] == [messages[0], messages[3]]
        with pytest.raises(ValueError, match="more than the limit of 0"):
            within_budget(server.url, request, 10)
