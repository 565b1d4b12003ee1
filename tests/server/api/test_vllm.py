"""/tokenize, /detokenize, /tokenizer_info and /v1/models, and the operator's chat options."""

import json
import sys

import pytest
import transformers

import support
import tokmap
from chat import samples
from chat.peers import MAX_LENGTH
from chat.samples import HELLO, WEATHER, said
from serving import serve

CHAT = "/v1/chat/completions/render"
TEXT = "Hello, 世界 👋<|eot_id|>"


def test_a_prompt(llama, reference):
    ids = reference.encode(TEXT)
    expected = {"count": len(ids), "max_model_len": MAX_LENGTH, "tokens": ids, "token_strs": None}
    assert llama.ask("/tokenize", prompt=TEXT, unknown_field=1) == expected
    reply = llama.ask("/tokenize", prompt=TEXT, add_special_tokens=False, return_token_strs=True)
    assert reply["token_strs"] == reference.convert_ids_to_tokens(ids[1:])


def test_a_prompt_may_exceed_the_models_length(llama):
    assert llama.ask("/tokenize", prompt=" a" * 200_000)["count"] == 200_001


def test_every_way_to_send_a_chat_agrees(llama, files, reference):
    ids = reference.apply_chat_template(HELLO, tools=[WEATHER], add_generation_prompt=True)["input_ids"]
    chat = {"messages": HELLO, "tools": [WEATHER]}
    assert llama.ask("/tokenize", **chat, prompt="loses to messages")["tokens"] == ids
    assert llama.ask("/tokenize", **chat, add_special_tokens=True)["tokens"] == [reference.bos_token_id, *ids]
    assert llama.ask(CHAT, **chat)["token_ids"] == ids
    assert llama.ask("/encode", **chat)["ids"] == ids
    assert llama.ask("/count", **chat)["count"] == len(ids)
    tokenizer = tokmap.Tokenizer.open(files["llama3"])
    assert tokenizer.encode_chat(**chat).tolist() == ids
    assert tokenizer.render_chat(**chat) == reference.decode(ids)


def test_where_vllms_tokenize_differs_from_its_render_route(several):
    request = {
        "model": "llama3",
        "messages": [said("assistant", "a", reasoning_content="kept")],
        "tools": [],
        "chat_template": "{{ tools }} {{ messages[0].reasoning }}",
    }
    for path, key, expected in ("/tokenize", "tokens", "None "), (CHAT, "token_ids", "None kept"):
        decoded = several.ask("/detokenize", model="llama3", tokens=several.ask(path, **request)[key])
        assert decoded["prompt"] == expected


def test_numbers_in_tools_reach_the_template_as_python_reads_them(several):
    parameters = '{"z": 100000000000000000001, "a": 1e-7, "b": 1.0, "c": 1E3}'
    template = "{{ tools[0].function.parameters | tojson }}"
    tool = {"function": {"name": "f", "parameters": "HERE"}}
    body = json.dumps({"model": "llama3", "messages": HELLO, "tools": [tool], "chat_template": template})
    ids = several.post(CHAT, content=body.replace('"HERE"', parameters)).json()["token_ids"]
    assert several.ask("/detokenize", model="llama3", tokens=ids)["prompt"] == json.dumps(
        json.loads(parameters)
    )


def test_detokenize_keeps_special_tokens_and_skips_unknown_ids(llama, reference):
    for ids in [], reference.encode(TEXT), [9906, 200_000, 0]:
        assert llama.ask("/detokenize", tokens=ids)["prompt"] == reference.decode(ids)
    assert llama.ask("/detokenize", tokens=[2**63 - 1])["prompt"] == ""


@pytest.mark.parametrize("name", ["t5", "gpt2"])
def test_detokenize_cleans_up_spaces_as_transformers_does(tmp_path, name):
    (tmp_path / "tokenizer.json").symlink_to(support.tokenizer_json(name))
    (tmp_path / "tokenizer_config.json").write_text('{"clean_up_tokenization_spaces": true}')
    reference = transformers.TokenizersBackend.from_pretrained(tmp_path)
    ids = reference.encode("So , it is n't ' his ' ? I 'm sure ! We 're , we 've , he 's .")
    with serve(tmp_path) as server:
        assert server.ask("/detokenize", tokens=ids)["prompt"] == reference.decode(ids)
        assert isinstance(server.ask("/tokenize", prompt="")["max_model_len"], int)


def test_tokenizer_info(llama, several):
    info = llama.get("/tokenizer_info").json()
    assert (info["bos_token"], info["eos_token"]) == ("<|begin_of_text|>", "<|eot_id|>")
    assert info["chat_template"] == samples.template(samples.LLAMA)
    assert isinstance(info["tokenizer_class"], str)
    assert several.get("/tokenizer_info?model=llama3").json() == info
    assert several.get("/tokenizer_info").status_code == 400


def test_models_lists_aliases_as_adapters(llama, engines):
    [expected] = engines["llama3"].get("/v1/models").json()["data"]
    listing = llama.get("/v1/models").json()
    base, alias = listing["data"]
    assert listing["object"] == "list"
    assert all(base[key] == expected[key] for key in expected.keys() - {"created", "root"})
    assert (alias["id"], alias["parent"]) == ("sql-lora", "llama3")


@pytest.mark.parametrize(
    ("path", "body", "status", "kind", "param"),
    [
        ("/tokenize", "{", 400, "Bad Request", "body"),
        ("/tokenize", "{}", 400, "Bad Request", "body.prompt"),
        ("/tokenize", '{"prompt": [1]}', 400, "Bad Request", "body.prompt"),
        ("/tokenize", '{"prompt": "\\ud800"}', 400, "Bad Request", "body.prompt"),
        ("/tokenize", '{"prompt": "a", "model": "other"}', 404, "NotFoundError", "model"),
        ("/tokenize", '{"messages": []}', 400, "BadRequestError", "messages"),
        (
            "/tokenize",
            json.dumps({"messages": HELLO, "chat_template": "{{ 1 }}"}),
            400,
            "BadRequestError",
            "chat_template",
        ),
        (
            "/tokenize",
            '{"messages": [{"a": ' + "[" * 200 + "]" * 200 + "}]}",
            400,
            "BadRequestError",
            "messages",
        ),
        ("/detokenize", '{"tokens": [-1]}', 400, "Bad Request", "body.tokens"),
        (
            CHAT,
            json.dumps({"messages": [said("system", "")], "tools": [WEATHER]}),
            400,
            "BadRequestError",
            "messages",
        ),
    ],
    ids=range(10),
)
def test_errors(llama, path, body, status, kind, param):
    response = llama.post(path, content=body)
    error = response.json()["error"]
    assert (response.status_code, error["code"], error["type"], error["param"]) == (
        status,
        status,
        kind,
        param,
    )


def test_the_operators_options(files, reference, tmp_path):
    source = "{{ greeting }} {{ messages[0].content[0].text }} {{ tools }}"
    (tmp_path / "chat.jinja").write_text(source)
    options = [
        *("--chat-template", tmp_path / "chat.jinja", "--default-chat-template-kwargs", '{"greeting": "Oh"}'),
        *("--chat-template-content-format", "openai", "--exclude-tools-when-tool-choice-none"),
        *("--max-model-len", 99, "--alias", "*", "--max-detailed-tokens", 5),
    ]
    with serve(files["llama3"], *options) as server:
        reply = server.ask(CHAT, model="any-lora", messages=HELLO, tools=[WEATHER], tool_choice="none")
        assert reference.decode(reply["token_ids"]) == "Oh Hello None"
        assert server.ask("/tokenize", prompt="")["max_model_len"] == 99
        assert server.get("/tokenizer_info").json()["chat_template"] == source
        detailed = {"prompt": "a b c d e", "return_token_strs": True, "return_token_offsets": True}
        for path in "/tokenize", "/v1/completions/render":
            assert server.post(path, json=detailed).status_code == 413
        assert [card["id"] for card in server.get("/v1/models").json()["data"]] == ["llama3"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize(
    "source",
    [
        "{{ 'a' | center(2 * 10**9) | length }}",
        "{{ messages[0].content.ljust(2 * 10**9) | length }}",
        "{% set ns = namespace(s='ab') %}{% for i in range(30) %}{% set ns.s = ns.s + ns.s %}{% endfor %}",
    ],
    ids=range(3),
)
def test_a_template_cannot_take_the_memory(several, source):
    restarts = several.metric("tokmap_worker_restarts_total")
    response = several.post(CHAT, json={"model": "llama3", "messages": HELLO, "chat_template": source})
    assert response.status_code == 413
    assert "memory" in response.text
    assert several.ask(CHAT, model="llama3", messages=HELLO)["token_ids"]
    assert several.metric("tokmap_worker_restarts_total") == restarts
