"""Runs the code in docs/recipes.md. corpora/test_frameworks.py runs that for datasets and Ray."""

import numpy as np
import pytest

import support
from chat.samples import call, said
from project.walkthrough import recipes
from serving import serve

SETUP, FINE_TUNING, ROLLOUT, BUDGET, MARKDOWN, LANGCHAIN, LLAMA_INDEX, ONNX, LABELS, _, _ = recipes().values()
CHAT = [said("user", "Hi"), said("assistant", "Hello"), said("user", "Bye"), said("assistant", "Goodbye")]


def run(*recipes, text=None):
    """The names that the recipes leave behind."""
    names = {"__name__": __name__, "text": text or "\n\n".join(support.documents("english", 3))}
    for code in SETUP, *recipes:
        exec(code, names)
    return names


def test_fine_tuning():
    example = run(FINE_TUNING)["example"](CHAT)
    labels, decode = example["labels"], support.reference("smollm2").decode
    assert decode(labels[labels != -100].tolist(), False) == "Hello<|im_end|>Goodbye<|im_end|>"
    assert len(example["input_ids"]) == len(labels)


def test_a_rollout():
    reference = support.reference("smollm2")
    answers, replies = iter(CHAT[1::2]), iter([[CHAT[2]], []])

    def sample(ids):
        answer = next(answers)
        # One token for each letter, which encoding the answer again would not give.
        return [*map(reference.token_to_id, [*answer["content"], "<|im_end|>"])], answer

    names = run(ROLLOUT)
    ids, trained = names["rollout"](CHAT[:1], sample, lambda _: next(replies))
    assert reference.decode(ids, False) + "\n" == names["t"].render_chat(CHAT, add_generation_prompt=False)
    sampled = [*map(reference.id_to_token, np.array(ids)[trained].tolist())]
    assert sampled == [*"Hello", "<|im_end|>", *"Goodbye", "<|im_end|>"]


def test_an_agents_budget():
    within_budget, steps = run(BUDGET)["within_budget"], []
    for id in map(str, range(40)):
        steps.append(said("assistant", "", tool_calls=[call("ls", "{}", id)]))
        steps.append(said("tool", "log " * 400, tool_call_id=id))
    request = {"model": "smollm2", "messages": [CHAT[0], *steps], "max_completion_tokens": 500}
    with serve(support.compiled("smollm2")) as server:
        assert within_budget(server.url, request, 99_999) == request
        fitted = within_budget(server.url, request, 8000)
        assert fitted["messages"][0] == CHAT[0] and fitted["messages"][-2:] == steps[-2:]
        assert 7000 < len(server.ask("/v1/chat/completions/render", **fitted)["token_ids"]) <= 7500
        assert within_budget(server.url, {"input": "Hi"}, 99, "responses") == {"input": "Hi"}
        with pytest.raises(ValueError, match="more than the limit of 0"):
            within_budget(server.url, request, 10)


def test_markdown_chunks():
    passages = run(MARKDOWN, text="# Ferries\n\n## Fog\n\n" + "The captain rang the bell. " * 99)["passages"]
    assert len(passages) > 1 and passages[-1].startswith("Ferries > Fog\n\nThe captain")
    assert max(map(len, support.reference("minilm").encode_batch(passages))) <= 256


def test_token_classification():
    names = run(MARKDOWN, LABELS)
    tokens = support.reference("minilm").encode(names["words"], is_pretokenized=True).tokens
    starts_word = [not token.startswith(("##", "[")) for token in tokens]
    assert [label != -100 for label in names["aligned"]] == starts_word
    assert np.array(names["aligned"])[starts_word].tolist() == names["labels"]


def assert_chunks(chunks, text):
    assert 200 < max(map(len, support.reference("minilm").encode_batch(chunks))) <= 256
    assert text.strip().startswith(chunks[0])
    assert text.strip().endswith(chunks[-1])


def test_langchain():
    names = run(MARKDOWN, LANGCHAIN)
    assert_chunks([document.page_content for document in names["documents"]], names["text"])
    for document in names["documents"]:
        assert names["text"].startswith(document.page_content, document.metadata["start_index"])


def test_llama_index():
    names = run(MARKDOWN, LLAMA_INDEX)
    assert_chunks([node.text for node in names["nodes"]], names["text"])
    assert all(names["text"][node.start_char_idx : node.end_char_idx] == node.text for node in names["nodes"])


def test_onnx_runtime():
    embed = run(MARKDOWN, ONNX)["embed"]
    cat, kitten, taxes, _ = embed(
        ["A cat sleeps.", "The kitten is having a nap.", "File your taxes", "a " * 999]
    )
    assert cat @ kitten > 0.5 > 0.2 > cat @ taxes
    assert np.allclose(embed(["A cat sleeps."])[0], cat, atol=1e-4)
