"""SGLang's own routes. tests/chat/suites/sglang.py has its recorded answers."""

import pytest

from chat import samples
from chat.samples import said

TEXTS = ["Hello <|eot_id|> 世界", "", " b"]
CHAT = [said("system", "Be brief."), said("user", "Hi")]


@pytest.mark.parametrize("path", ["/v1/tokenize", "/tokenize"])
def test_prompts(llama, reference, path):
    ids = [reference.encode(text) for text in TEXTS]
    reply = llama.ask(path, prompt=TEXTS)
    assert (reply["tokens"], reply["count"]) == (ids, [*map(len, ids)])
    one = llama.ask(path, prompt=TEXTS[0], add_special_tokens=False)
    assert one["tokens"] == reference.encode(TEXTS[0], add_special_tokens=False)


@pytest.mark.parametrize("path", ["/v1/detokenize", "/detokenize"])
def test_ids(llama, reference, path):
    ids = [reference.encode(text) for text in TEXTS]
    assert llama.ask(path, tokens=ids)["text"] == reference.batch_decode(ids, skip_special_tokens=True)
    assert llama.ask(path, tokens=ids[0], skip_special_tokens=False)["text"] == reference.decode(ids[0])


def test_chats(llama, reference):
    def ids(messages, **options):
        return reference.apply_chat_template(messages, add_generation_prompt=True, **options)["input_ids"]

    tools = [samples.WEATHER]
    assert llama.ask("/v1/tokenize", messages=CHAT, tools=tools)["tokens"] == ids(CHAT, tools=tools)
    begun = llama.ask("/v1/tokenize", messages=[*CHAT, said("assistant", "Hel")], continue_final_message=True)
    assert begun["tokens"] == ids(CHAT) + reference.encode("Hel", add_special_tokens=False)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/tokenize", {}),
        ("/v1/tokenize", {"prompt": "a", "messages": CHAT}),
        ("/v1/detokenize", {"tokens": [10**7]}),
    ],
)
def test_errors_have_sglangs_body(llama, path, body):
    error = llama.post(path, json=body).json()
    assert (error["object"], error["code"]) == ("error", 400)
