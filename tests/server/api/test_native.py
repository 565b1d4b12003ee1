"""Every route and option, against the reference."""

import json

import numpy as np
import pytest

import support
from serving import read_reply, request_bytes, text

MODELS = {"gpt2": "gpt2", "bert": "bert", "text2text": "t5"}
DETAILS = [
    "tokens",
    "offsets",
    "type_ids",
    "attention_mask",
    "special_tokens_mask",
    "word_ids",
    "sequence_ids",
]


def as_reply(encoding, details=DETAILS):
    fields = {name: getattr(encoding, name) for name in ["ids", *details]}
    return json.loads(json.dumps({**fields, "count": len(encoding.ids)}))


@pytest.mark.parametrize("size", [0, 100, 50_000], ids=["empty", "inline", "pool"])
@pytest.mark.parametrize("model", MODELS)
def test_encode_count_and_decode(server, model, size):
    reference = support.reference(MODELS[model])
    for special in True, False:
        ids = reference.encode(text(size), add_special_tokens=special).ids
        request = {"model": model, "text": text(size), "add_special_tokens": special}
        assert server.ask("/encode", **request) == {"ids": ids, "count": len(ids)}
        assert server.ask("/count", **request) == {"count": len(ids)}
        ids = reference.encode(text(size)).ids
        decoded = server.ask("/decode", model=model, ids=ids, skip_special_tokens=special)
        assert decoded == {"text": reference.decode(ids, skip_special_tokens=special)}


def test_special_tokens_are_added_and_skipped_by_default(server):
    ids = support.reference("bert").encode("hello").ids
    assert server.ask("/encode", model="bert", text="hello")["ids"] == ids
    assert server.ask("/decode", model="bert", ids=ids) == {"text": "hello"}


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("truncate", [None, 21, True])
def test_pair_truncation_and_details(server, truncate, side):
    reference = support.reference("bert")
    if truncate:
        reference.enable_truncation(512 if truncate is True else truncate, direction=side)
    first, second = text(3000), text(60, seed=1)
    options = {"truncate": truncate, "truncate_side": side, "return": DETAILS}
    reply = server.ask("/encode", model="bert", text=first, pair=second, **options)
    assert reply == as_reply(reference.encode(first, second))


def test_only_the_details_asked_for(server):
    reply = server.ask("/encode", model="gpt2", text="a 你好", **{"return": ["offsets"]})
    assert reply == as_reply(support.reference("gpt2").encode("a 你好"), ["offsets"])


def test_parse_special_tokens(server):
    reference = support.reference("gpt2")
    for parse in True, False:
        reference.encode_special_tokens = not parse
        reply = server.ask("/encode", model="gpt2", text="a<|endoftext|>", parse_special_tokens=parse)
        assert reply["ids"] == reference.encode("a<|endoftext|>").ids


@pytest.mark.parametrize("size", [100, 50_000])
def test_plain_text_and_binary_bodies(server, ids_of, size):
    plain = {"Content-Type": "text/plain; charset=utf-8"}
    body, ids = text(size).encode(), ids_of(text(size))
    assert server.post("/encode?model=gpt2", content=body, headers=plain).json()["ids"] == ids
    assert server.post("/count?model=gpt2", content=body, headers=plain).json() == {"count": len(ids)}
    response = server.post(
        "/encode?model=gpt2", content=body, headers=plain | {"Accept": "application/octet-stream"}
    )
    assert response.headers["content-type"] == "application/octet-stream"
    assert np.frombuffer(response.content, "<u4").tolist() == ids


@pytest.mark.parametrize("prefix", [b"", b"\xef\xbb\xbf", b"\r\n"])
def test_a_body_is_json_whatever_its_content_type(server, ids_of, prefix):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    response = server.post(
        "/encode", content=prefix + b'{"text": "Hi",\r\n"model": "gpt2"}\r\n', headers=headers
    )
    assert response.json()["ids"] == ids_of("Hi")
    response = server.post(
        "/decode", content=b'{"ids": [], "model": "gpt2"}', headers={"Content-Type": "text/plain"}
    )
    assert response.json() == {"text": ""}


def test_messages_take_the_place_of_text(server):
    reference = support.reference("bert")
    chat = {
        "model": "bert",
        "messages": [{"role": "user", "content": "Hi"}],
        "tools": [{"type": "function", "function": {"name": "look"}}],
    }
    ids = reference.encode("<user>Hilook", add_special_tokens=False).ids
    jobs = server.metric("tokmap_queue_wait_seconds_count")
    assert server.ask("/encode", **chat)["ids"] == ids
    assert server.ask("/count", **chat) == {"count": len(ids)}
    assert (
        server.ask("/encode", **chat, add_special_tokens=True)["ids"] == reference.encode("<user>Hilook").ids
    )
    # A busy machine may spend a rendering's budget, but not every time.
    assert server.metric("tokmap_queue_wait_seconds_count") < jobs + 3, "a short chat runs inline"


@pytest.mark.parametrize("model", MODELS)
def test_stream_pieces_join_to_the_whole(server, model):
    reference = support.reference(MODELS[model])
    ids = reference.encode("Hello 你好 🙂 naïve tokenization, friends.").ids
    pieces, state = [], None
    for index, token in enumerate(ids):
        reply = server.ask(
            "/decode/stream", model=model, ids=[token], state=state, final=index == len(ids) - 1
        )
        pieces.append(reply["text"])
        state = reply["state"]
    assert "".join(pieces) == reference.decode(ids)


@pytest.mark.parametrize("model", MODELS)
def test_a_stream_starts_after_a_prompt(server, model):
    reference = support.reference(MODELS[model])
    ids = reference.encode("The capital is Paris.", add_special_tokens=False).ids
    first = server.ask("/decode/stream", model=model, prompt=ids[:3], ids=ids[3:])
    assert reference.decode(ids[:3]) + first["text"] == reference.decode(ids)
    for wrong in {"prompt": [1 << 20]}, {"prompt": ids, "state": first["state"]}:
        error = server.post("/decode/stream", json={"model": model, **wrong}).json()["error"]
        assert (error["code"], error["param"]) == (400, "prompt")


@pytest.mark.parametrize("model", MODELS)
def test_words_take_the_place_of_text(server, model):
    words, pair = ["Tokenizing", "", "New York", "naïve"], ["isn't", "hard"]
    expected = support.reference(MODELS[model]).encode(words, pair, is_pretokenized=True)
    assert server.ask("/encode", model=model, words=words, pair=pair, **{"return": DETAILS}) == as_reply(
        expected
    )
    assert server.ask("/encode", model=model, words=words, pair=pair) == as_reply(expected, [])
    for wrong, param in [
        ({"words": words, "text": "a"}, "words"),
        ({"words": words, "pair": "a"}, "pair"),
        ({"text": "a", "pair": pair}, "pair"),
        ({"words": words, "return": ["prompt"]}, "return"),
    ]:
        assert server.post("/encode", json={"model": model, **wrong}).json()["error"]["param"] == param


def test_the_end_of_a_stream_flushes_a_broken_character(server, ids_of):
    half = ids_of("🙂")[:1]
    held = server.ask("/decode/stream", model="gpt2", ids=half)
    assert held["text"] == ""
    last = server.ask("/decode/stream", model="gpt2", state=held["state"], final=True)
    assert last["text"] == support.reference("gpt2").decode(half)


def test_models_and_aliases(server, ids_of):
    models = {model["name"]: model for model in server.get("/models").json()["models"]}
    assert list(models) == list(MODELS)
    assert models["gpt2"]["aliases"] == ["lora"]
    assert (models["bert"]["vocab_size"], models["bert"]["max_length"]) == (30522, 512)
    assert models["bert"]["special_tokens"]["cls"] == {"token": "[CLS]", "id": 101}
    assert server.ask("/encode", model="lora", text="Hi")["ids"] == ids_of("Hi")


def test_probes_and_unknown_routes(server):
    assert server.get("/health").json() == server.get("/ready").json() == {"status": "ok"}
    assert server.client.head("/health").status_code == 200
    assert server.post("/v1/embeddings", json={}).json()["error"]["code"] == 404
    response = server.get("/encode")
    assert (response.status_code, response.headers["allow"]) == (405, "POST")


def test_the_openapi_document_describes_every_route(server):
    document = server.get("/openapi.json").json()
    own = "encode encode/batch count decode decode/batch decode/stream models health ready metrics"
    assert {f"/{name}" for name in own.split()} <= set(document["paths"])
    schemas = document["components"]["schemas"]
    request = document["paths"]["/encode"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert request == {"$ref": "#/components/schemas/EncodeRequest"}
    assert {"text", "return", "truncate"} <= set(schemas["EncodeRequest"]["properties"])
    assert schemas["EncodeReply"]["required"] == ["ids", "count"]


@pytest.mark.parametrize("field", ["prompt", "inputs", "content"])
def test_the_openapi_document_has_each_dialects_error(server, field):
    document = server.get("/openapi.json").json()

    def fits(value, schema):
        if "$ref" not in schema:
            return True
        schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        return isinstance(value, dict) and all(
            name in value and fits(value[name], schema["properties"][name]) for name in schema["required"]
        )

    response = server.post("/tokenize", json={field: "Hi", "model": {}})
    errors = document["paths"]["/tokenize"]["post"]["responses"]["4XX"]["content"]["application/json"]
    assert response.is_client_error
    assert any(fits(response.json(), schema) for schema in errors["schema"]["anyOf"])


def test_an_offer_of_http2_is_declined(server, ids_of):
    offer = ["Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAEAAEAA"]
    with server.send() as connection:
        for _ in range(2):
            connection.sendall(request_bytes("/encode", {"model": "gpt2", "text": "Hi"}, *offer))
            assert read_reply(connection) == (200, {"ids": ids_of("Hi"), "count": 1})


def test_pipelined_requests_are_answered_in_order(server, ids_of):
    texts = [text(size) for size in (10, 300_000, 20, 30_000, 30)]
    requests = [request_bytes("/count", {"model": "gpt2", "text": each}) for each in texts]
    with server.send(b"".join(requests) + request_bytes("/count", b"", "Connection: close")) as connection:
        replies = connection.makefile("rb").read().split(b'{"count":')[1:]
    assert [int(reply.partition(b"}")[0]) for reply in replies] == [len(ids_of(each)) for each in texts]
