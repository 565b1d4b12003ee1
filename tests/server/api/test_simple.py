"""The short ways for simple texts and chats give the bytes of the general ones."""

import json
import random

import pytest

import support
from chat import agent_requests, generate, recording
from chat.samples import said
from tokmap.server.api.call import Call, Headers, Route, run
from tokmap.server.api.native import encoding
from tokmap.server.api.native import simple as native_simple
from tokmap.server.api.protocols.vllm import render, simple
from tokmap.server.api.routes import TASKS
from tokmap.server.config.settings import Settings
from tokmap.server.models.catalog import Catalog

SHOW = "{{ [messages, tools, documents, add_generation_prompt, continue_final_message, a] }}"
FIELDS = {
    "max_tokens": [None, 0, 1, 60, 200, 201, "5"],
    "max_completion_tokens": [None, 0, 7, 201],
    "stream": [None, True],
    "priority": [3],
    "cache_salt": ["salt", ""],
    "model": ["m", "other"],
    "temperature": [0.5],
    "ignore_eos": [True],
    "return_token_ids": [True],
}
OTHER_FIELDS = {
    "add_generation_prompt": False,
    "truncate_prompt_tokens": 3,
    "chat_template_kwargs": {"a": 2},
    "return_token_offsets": True,
    "use_beam_search": True,
    "kv_transfer_params": {"prompt_token_ids": [1]},
}
OTHER_MESSAGES = [
    said("system", "x-anthropic-billing-header: 1\nA"),
    said("user", "A", name="Ann"),
    said("assistant", None),
    said("developer", "A"),
    {"content": "A", "role": "user"},
]


def reply_of(operation, body, served):
    return run(Route("POST", "/", operation), Call(body, *served))


@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"chat_template": SHOW, "default_chat_template_kwargs": {"a": 1, "add_generation_prompt": False}},
        {"chat_template": SHOW, "chat_template_content_format": "openai"},
        {"chat_template": SHOW, "default_chat_template_kwargs": {"tools": []}},
        {"tokenizer_mode": "deepseek_v4"},
        {"tokenizer_mode": "cohere"},
    ],
    ids=range(6),
)
def test_the_same_bytes(flags, monkeypatch):
    settings = Settings(
        sources=(f"{recording.MODEL}={support.compiled('smollm2')}",), max_model_len=200, **flags
    )
    served, general, handed_on = (Headers(request_id="1"), settings, Catalog(settings)), render.chat, []
    monkeypatch.setattr(render, "chat", lambda *given: handed_on.append(given[0]) or general(*given))
    for seed in range(200):
        draw = random.Random(seed)
        roles = draw.choices(["system", "user", "assistant"], k=draw.randrange(5))
        request = {"messages": [said(role, generate.words(draw, ("<|im_end|>",))) for role in roles]}
        request |= {name: draw.choice(FIELDS[name]) for name in draw.sample(sorted(FIELDS), 2)}
        if draw.random() < 0.15:
            request.update([draw.choice(list(OTHER_FIELDS.items()))])
        if draw.random() < 0.15:
            request["messages"].append(draw.choice(OTHER_MESSAGES))
        body = json.dumps(request).encode() + b" " * draw.choice([0, 0, 5000])
        assert reply_of(simple.chat, body, served) == reply_of(general, body, served)
    assert len(handed_on) < 150 or flags.get("tokenizer_mode") == "cohere"


@pytest.fixture(scope="module")
def served():
    settings = Settings(sources=(f"{recording.MODEL}={support.compiled('smollm2')}",), chat_template=SHOW)
    return Headers(request_id="1"), settings, Catalog(settings)


def test_a_text_gets_the_same_bytes(served):
    literals = [
        b"\\",
        b'"',
        b"\\ud83d",
        b"\\ude00",
        b"\\u00e9",
        b"\\u0",
        b"\\n\\/",
        b"\x01",
        b"\xff",
        b"\xe8\xaa",
    ]
    literals += [b"\xed\xa0\x80", b"\xc0\x80", b"\\u0000", *["語🙂 word<|im_end|>".encode()] * 12]
    endings = [b"", b"", b',"parse_special_tokens":false', b',"model":"other"', b',"add_special_tokens":null']
    statuses = set()
    for seed in range(1500):
        draw = random.Random(seed)
        text = b'"%b"' % b"".join(draw.choices(literals, k=draw.randrange(5)))
        body = b'{"text": %b %b}' % (
            text if seed % 50 else draw.choice([b"1", b"null", b'["a"]']),
            draw.choice(endings),
        )
        # A longer body has another reader.
        body += b" " * 2000 * (seed % 2)
        short, general = (reply_of(way, body, served) for way in (native_simple.encode, encoding.encode_one))
        assert short == general, body
        statuses.add(short.status)
    assert statuses == {200, 400, 404}


def test_messages_get_the_same_bytes(served, monkeypatch):
    route, taken = TASKS["/v1/messages/render"], []
    bodies = [agent_requests.messages(random.Random(seed))[1] for seed in range(400)]
    bodies += [
        {name: body[name] for name in ("model", "max_tokens", "messages", "system") if name in body}
        for body in bodies
    ]

    def replies():
        return [run(route, Call(json.dumps(body).encode(), *served)) for body in bodies]

    short = replies()
    monkeypatch.setattr(simple, "answer", lambda *_: taken.append(1))
    assert short == replies()
    assert len(taken) > 50
