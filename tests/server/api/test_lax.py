"""Bodies on vLLM's routes that the recorded suites cannot hold."""

import json
import tracemalloc

import pytest

import support
from chat import recording
from chat.samples import HELLO, said

PATHS = [recording.CHAT, "/tokenize"]


@pytest.fixture(scope="module")
def answer():
    return recording.answerer(support.compiled("smollm2"), max_memory=128 << 20)


def ids(reply):
    fields = json.loads(reply.body)
    return fields.get("token_ids") or fields["tokens"]


@pytest.mark.parametrize("path", PATHS)
def test_a_lone_surrogate_is_refused_only_where_it_is_read(answer, path):
    def ask(**fields):
        return answer(path, json.dumps({"messages": HELLO, **fields}).encode())

    assert ids(ask(user="\ud83d")) == ids(ask())
    refused = ask(messages=[said("user", "\ud83d")])
    assert refused.status == 400
    assert b"`messages[0].content` holds a lone surrogate" in refused.body


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("field", "status"),
    [
        (b'"x": [%b0], "add_generation_prompt": "yes"' % (b"[[[[]]]]," * 500_000), 200),
        (b'"messages": [%b{}]' % (b"{}," * 1_500_000), 413),
        (b'"messages": [%b{}]' % (b'{"role":"user"},' * 300_000), 413),
    ],
    ids=["ignored", "no roles", "empty messages"],
)
def test_a_huge_field_is_not_built(answer, path, field, status):
    body = b'{"messages": [{"role": "user", "content": "a"}], %b}' % field
    answer(path, json.dumps({"messages": HELLO}).encode())
    tracemalloc.start()
    try:
        assert answer(path, body).status == status
        assert tracemalloc.get_traced_memory()[1] < len(body)
    finally:
        tracemalloc.stop()
