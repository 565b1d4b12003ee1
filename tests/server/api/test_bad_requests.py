"""Bad input gets a 4xx that names the field and the cause."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from serving import read_reply

DEEP = b"[" * 200 + b"]" * 200
CASES = [
    ("/encode", b'"text": 1', "text", "Expected `str | null`, got `int`"),
    ("/encode", b'"txet": "a"', "txet", "unknown field"),
    ("/encode", b'"pair": "a"', "text", "`text` or `messages`"),
    ("/encode", b'"text": "a", "messages": []', "messages", "not both"),
    ("/encode", b'"text": "a", "tools": []', "tools", "needs `messages`"),
    ("/encode", b'"text": "a\xff"', "text", "not valid UTF-8"),
    ("/encode", b'"text": "a\xed\xa0\x80"', "text", "not valid UTF-8"),
    ("/encode", b'"text": "a", "pair": "\\ud800"', "pair", "lone surrogate"),
    ("/encode", b'"text": "a", "truncate": -1', "truncate", ">= 0"),
    ("/encode", b'"text": "a", "truncate_side": "up"', "truncate_side", "'up'"),
    ("/encode", b'"text": "a", "return": ["words"]', "return", "'words'"),
    ("/encode", b'"text": "a",', None, "not valid JSON"),
    ("/encode", b'"text": NaN', None, "not valid JSON"),
    ("/encode", b'"messages": [{"role": "user", "content": "\\udc00"}]', "messages", "lone surrogate"),
    ("/encode", b'"messages": [{"role": "user", "x": %b}]' % DEEP, "messages", "nested more than"),
    ("/encode", b'"messages": [{"x": ' + b"[" * 100_000, None, "nested more than"),
    ("/count", b'"text": "a", "add_special_tokens": "yes"', "add_special_tokens", "Expected `bool"),
    ("/encode/batch", b'"texts": "a"', "texts", "Expected `array`"),
    ("/encode/batch", b'"texts": ["a"], "pairs": []', "pairs", "has 0 items"),
    ("/encode/batch", b'"texts": ["a", "b c"], "pad": true', "pad", "pad"),
    ("/decode", b'"skip_special_tokens": true', "ids", "missing required field"),
    ("/decode", b'"ids": [50257]', "ids", "50257"),
    ("/decode", b'"ids": [-1]', "ids", "-1"),
    ("/decode", b'"ids": [1.5]', "ids", "got `float`"),
    ("/decode", b'"ids": [true]', "ids", "got `bool`"),
    ("/decode", b'"ids": [100000000000000000000000]', "ids", "not in the vocabulary"),
    ("/decode/stream", b'"ids": [1], "state": "not a state"', "state", "state"),
]


@pytest.mark.parametrize("blanks", [0, 100_000], ids=["inline", "pool"])
@pytest.mark.parametrize(("path", "fields", "param", "cause"), CASES, ids=range(len(CASES)))
def test_bad_field(server, path, fields, param, cause, blanks):
    response = server.post(path, content=b'{"model": "gpt2",' + b" " * blanks + fields + b"}")
    error = response.json()["error"]
    assert response.status_code == 400
    assert error == {"message": error["message"], "type": "BadRequestError", "param": param, "code": 400}
    assert cause in error["message"]


@pytest.mark.parametrize("body", [b"", b"[]", b"null", b"\xff\xfe{\0}\0", b'{"\xff": 1}', b'"\\ud800"'])
def test_a_body_that_is_no_object(server, body):
    assert server.post("/encode", content=body).json()["error"]["code"] == 400


def test_plain_text_must_be_utf8(server):
    response = server.post("/encode?model=gpt2", content=b"a\xff", headers={"Content-Type": "text/plain"})
    assert response.status_code == 400
    assert "UTF-8" in response.json()["error"]["message"]


def test_a_binary_reply_cannot_hold_details(server):
    request = {"model": "gpt2", "text": "a", "return": ["tokens"]}
    response = server.post("/encode", json=request, headers={"Accept": "application/octet-stream"})
    assert response.json()["error"]["param"] == "return"


def test_the_model_must_be_named_and_served(server, gpt2):
    error = server.post("/encode", json={"text": "a"}).json()["error"]
    assert (error["code"], error["param"]) == (400, "model")
    for name in "nope", str(gpt2), "FacebookAI/roberta-base":
        error = server.post("/encode", json={"text": "a", "model": name}).json()["error"]
        assert (error["code"], error["type"], error["param"]) == (404, "NotFoundError", "model")
        assert "gpt2, bert" in error["message"]


@pytest.mark.parametrize("data", [b"\x16\x03\x01 not http\r\n\r\n", b"CONNECT test:1 HTTP/1.1\r\n\r\n"])
def test_what_is_not_a_request(server, data):
    with server.send(data) as connection:
        assert read_reply(connection)[0] == 400


SCALARS = (
    st.none() | st.booleans() | st.integers() | st.integers(0, 40) | st.floats() | st.text(st.characters())
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3), max_leaves=6)
VALID = {
    "/encode": {
        "text": "a b c",
        "pair": "d",
        "truncate": 9,
        "parse_special_tokens": True,
        "return": ["offsets"],
    },
    "/encode/batch": {"texts": ["a", "b c"], "pairs": ["", "d"], "pad": 4, "truncate": True},
    "/count": {"messages": [{"role": "user", "content": "a"}], "tools": None},
    "/decode/batch": {"ids": [[1]], "skip_special_tokens": False},
    "/decode/stream": {"ids": [1], "state": None, "final": True},
}


@settings(max_examples=300)
@given(st.data(), st.sampled_from(list(VALID)), st.sampled_from(["gpt2", "bert"]), VALUES)
def test_no_value_of_any_field_is_a_server_error(server, data, path, model, value):
    field = data.draw(st.sampled_from(list(VALID[path])))
    response = server.post(path, content=json.dumps({**VALID[path], "model": model, field: value}))
    assert response.status_code in (200, 400, 413), response.text
