"""A long body's own reader, and the tools that it keeps, change no reply."""

import json
import random

import pytest

import support
from chat import agent_requests, generate, recording
from chat.samples import HELLO, WEATHER, said
from tokmap.engines.requests import kept_tools

SHOW = "{{ messages | tojson }}{{ tools | tojson }}{{ messages[-1].content }}"
# Whitespace after the JSON makes any body long.
PADDING = b" " * 20_000


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
@pytest.mark.parametrize("make", [generate.request, agent_requests.messages, agent_requests.responses])
def test_a_long_body_gets_the_reply_of_a_short_one(engine, make):
    answer = recording.answerer(support.compiled("smollm2"), chat_template=SHOW, engine=engine)
    answered = 0
    for seed in range(150):
        path, body = make(random.Random(seed))
        short = json.dumps(body, ensure_ascii=seed % 2).encode()
        # The second time, its tools have been kept.
        replies = [answer(path, each) for each in (short, short + PADDING, short + PADDING)]
        assert len({recording.summary(reply.status, reply.body) for reply in replies}) == 1, (path, body)
        answered += replies[0].status == 200
    assert answered > 30


@pytest.mark.parametrize(
    "messages",
    [
        [said("system", "x-anthropic-billing-header: 1\nBe brief."), *HELLO],
        [*HELLO, said("developer", "Be brief.")],
        [{"content": "Hello", "role": "user"}],
        [],
    ],
)
def test_long_chats_that_only_look_simple(messages):
    answer = recording.answerer(support.compiled("smollm2"), chat_template=SHOW)
    body = json.dumps({"messages": messages}).encode()
    short, long = (answer(recording.CHAT, each) for each in (body, body + PADDING))
    assert recording.summary(short.status, short.body) == recording.summary(long.status, long.body)


def test_kept_tools_are_apart_for_each_tenant_and_bounded():
    answer = recording.answerer(support.compiled("smollm2"))

    def send(salt, description="a"):
        tool = {"function": WEATHER["function"] | {"description": description}}
        body = {"messages": HELLO, "tools": [tool], "cache_salt": salt}
        assert answer(recording.CHAT, json.dumps(body).encode() + PADDING).status == 200
        return len(kept_tools._kept)

    kept_tools._kept.clear()
    assert [send("one"), send("one"), send("two")] == [1, 1, 2]
    assert max(send("one", str(number) * 30_000) for number in range(40)) < 15
