"""The render routes, against vLLM's Rust renderer."""

import pytest

from chat import samples
from chat.peers import MAX_LENGTH
from chat.samples import HELLO, said

CHAT = "/v1/chat/completions/render"
COMPLETION = "/v1/completions/render"
LONG = "word " * MAX_LENGTH


@pytest.mark.parametrize(
    ("model", "template"),
    [("qwen", None), ("qwen", samples.QWEN2), ("llama3", None)],
    ids=["qwen3", "qwen2", "llama"],
)
def test_chats_get_the_engines_ids(several, engines, model, template):
    common = {"model": model, "chat_template": template and samples.template(template)}
    for request in [*samples.REQUESTS.values(), *map(samples.random_request, range(40))]:
        expected = engines[model].post(CHAT, json=request | common).json()["token_ids"]
        assert several.ask(CHAT, **request, **common)["token_ids"] == expected, request


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": "Hello, 世界<|eot_id|>", "temperature": 0.5, "stream": True, "priority": 3},
        {"prompt": ["one", "two words"], "max_tokens": 5, "add_special_tokens": False},
        {"prompt": [1, 2, 3], "ignore_eos": True},
        {"prompt": [[1, 2, 3], [4]], "truncate_prompt_tokens": 2},
        # vllm-rs cuts a BOS off here, where vLLM's Python keeps it.
        {
            "prompt": "a b c d",
            "truncate_prompt_tokens": 3,
            "truncation_side": "left",
            "add_special_tokens": False,
        },
        {"prompt": "a b c d e", "truncate_prompt_tokens": 3, "truncation_side": "right"},
        {"prompt": LONG, "truncate_prompt_tokens": -1, "truncation_side": "right"},
    ],
    ids=range(7),
)
def test_completions_get_the_engines_reply(llama, engines, fields):
    request = {"json": {"model": "llama3", **fields}, "headers": {"X-Request-Id": "abc"}}
    expected = engines["llama3"].post(COMPLETION, **request).json()
    replies = llama.post(COMPLETION, **request).json()
    for reply, theirs in zip(replies, expected, strict=True):
        for key in ("request_id", "model", "token_ids", "stream", "priority"):
            assert reply[key] == theirs[key]
        assert reply["sampling_params"]["ignore_eos"] == theirs["sampling_params"]["ignore_eos"]


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (COMPLETION, {"prompt": LONG}),
        (COMPLETION, {"prompt": "a", "max_tokens": MAX_LENGTH + 1}),
        (COMPLETION, {"prompt": "a", "truncate_prompt_tokens": MAX_LENGTH + 1}),
        (COMPLETION, {"prompt": "a", "model": "other"}),
        (CHAT, {"messages": [said("user", LONG)]}),
        (CHAT, {"messages": HELLO, "max_completion_tokens": MAX_LENGTH + 1, "max_tokens": 1}),
        (CHAT, {"messages": "Hello"}),
    ],
    ids=range(7),
)
def test_refusals_are_the_engines(llama, engines, path, fields):
    expected = engines["llama3"].post(path, json={"model": "llama3", **fields})
    response = llama.post(path, json={"model": "llama3", **fields})
    assert response.status_code == expected.status_code != 200
    assert response.json()["error"] | {"message": ""} == expected.json()["error"] | {"message": ""}


def test_truncating_without_a_side_keeps_bos_and_the_tail(llama, reference):
    reference.truncation_side = "left"
    expected = reference("a b c d é", truncation=True, max_length=3, return_offsets_mapping=True)
    [reply] = llama.ask(COMPLETION, prompt="a b c d é", truncate_prompt_tokens=3, return_token_offsets=True)
    assert reply["token_ids"] == expected["input_ids"]
    assert list(map(tuple, reply["token_offsets"])) == expected["offset_mapping"]
    assert reply["token_ids"][0] == reference.bos_token_id


def test_the_output_budget_is_clamped_to_the_room_left(llama):
    def budget(path, **fields):
        reply = llama.ask(path, **fields)
        reply = reply[0] if path == COMPLETION else reply
        return reply["sampling_params"]["max_tokens"], MAX_LENGTH - len(reply["token_ids"])

    assert budget(COMPLETION, prompt="a")[0] == 16
    assert budget(CHAT, messages=HELLO, max_tokens=9, max_completion_tokens=7)[0] == 7
    for fields in ({}, {"max_tokens": MAX_LENGTH}):
        given, room = budget(CHAT, messages=HELLO, **fields)
        assert given == room


def test_a_requests_id_is_in_its_reply(llama):
    assert llama.ask(CHAT, messages=HELLO, request_id="r")["request_id"] == "chatcmpl-r"


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({}, "prompt"),
        ({"prompt": ""}, "prompt"),
        ({"prompt": []}, "prompt"),
        ({"prompt": ["a"] * 1025}, "prompt"),
        ({"prompt": ["a", 1]}, "body.prompt"),
        ({"prompt": [-1]}, "body.prompt"),
        ({"prompt": [4_000_000_000]}, "body.prompt"),
        ({"prompt": [[]]}, None),
        ({"prompt": "a", "truncate_prompt_tokens": 0}, None),
        ({"prompt": "a", "suffix": "b"}, "suffix"),
        ({"prompt_embeds": "AAAA"}, "prompt_embeds"),
        ({"prompt": "a", "use_beam_search": True}, "use_beam_search"),
    ],
)
def test_bad_completions(llama, fields, param):
    response = llama.post(COMPLETION, json=fields)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
