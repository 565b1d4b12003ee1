"""llama.cpp's routes, against the recorded answers of llama-server."""

import json

import pytest

import support
from chat import samples
from llama_cpp import chats
from serving import serve

RECORDED = json.loads(chats.RECORDED.read_text())
TEMPLATES = [name for name in RECORDED if name != "texts"] if support.FULL else ["none", *samples.TEMPLATES]
FAILED = "-"
ALWAYS_ANSWERED = {"none", samples.LLAMA, samples.QWEN2}
# These lean on what only llama.cpp's own Jinja allows, and get an error.
NOT_FOR_JINJA2 = {
    "Kimi-K2-Instruct",
    "Kimi-K2-Thinking",
    "fireworks-ai-llama-3-firefunction-v2",
    "llama-cpp-deepseek-r1",
}


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    model = chats.write_model(tmp_path_factory.mktemp("gguf") / "model.gguf")
    with serve(model, "--trust-request-chat-template") as server:
        yield server


def test_texts_and_ids(gguf):
    fields = {"/tokenize": "tokens", "/detokenize": "content"}
    answers = [gguf.ask(path, **body)[fields[path]] for path, body in chats.text_requests()]
    assert [*map(chats.digest, answers)] == RECORDED["texts"].split()


@pytest.mark.parametrize("name", TEMPLATES)
def test_prompts(gguf, name):
    template = {} if name == "none" else {"chat_template": chats.templates()[name].read_text()}
    replies = [gguf.post("/apply-template", json=chat | template).json() for chat in chats.CHATS.values()]
    for chat, reply, expected in zip(chats.CHATS, replies, RECORDED[name].split(), strict=True):
        if "prompt" in reply:
            assert expected in (chats.digest(reply["prompt"]), FAILED), chat
        elif expected != FAILED and name not in NOT_FOR_JINJA2:
            assert chat in ("parts", "prefill") and name not in ALWAYS_ANSWERED, reply
            assert "is not supported for this template" in reply["error"]["message"]


def test_a_chats_ids_are_those_of_its_prompt(gguf):
    chat = chats.CHATS["turns"]
    prompt = gguf.ask("/apply-template", **chat)["prompt"]
    assert (
        gguf.ask("/encode", **chat)["ids"]
        == gguf.ask("/tokenize", content=prompt, add_special=True)["tokens"]
    )


def test_errors_have_llama_cpps_body(gguf):
    for path, body in ("/tokenize", {"content": 5}), ("/apply-template", {}):
        error = gguf.post(path, json=body).json()["error"]
        assert (error["code"], error["type"]) == (400, "invalid_request_error")
