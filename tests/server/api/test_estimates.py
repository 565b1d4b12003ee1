"""Whatever a request holds, an operation's memory, reply and time stay within its own estimate."""

import itertools
import json
import multiprocessing
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import get_args

import pytest

import measuring
import support
from tokmap.server.api.native.schemas import Detail
from tokmap.server.api.routes import ROUTES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

UNITS = ["a", " ", "2 ", "\x01", "語", "\ufdfa", "🙂", "a\u0301", "word ", ".\n\n", "<|endoftext|>"]
ANSWER = {"role": "assistant", "content": "Yes"}
DETAILS = get_args(Detail)


def texts(draw):
    """One long text, or many short ones."""
    count = draw.choice([1, 1, 30, 3000])
    return ["".join(draw.sample(UNITS, draw.choice([1, 1, 3]))) * max(20_000 // count // 3, 1)] * count


def text(draw):
    return "".join(texts(draw))


def ids(draw):
    return [draw.choice([189, 10097, 1, 30_000])] * 40_000


def messages(draw):
    return [{"role": "user", "content": each} for each in texts(draw)]


def options(draw):
    return {
        "return": draw.sample(DETAILS, draw.choice([0, 0, 2, len(DETAILS)])),
        "truncate": draw.choice([None, None, 9]),
    }


def either(draw, field="text"):
    return {field: text(draw)} if draw.random() < 0.6 else {"messages": messages(draw)}


def content(draw):
    mixed = draw.choice(
        [text(draw), texts(draw), ids(draw), [each for text in texts(draw) for each in (text, 7)]]
    )
    return {"content": mixed, "with_pieces": draw.random() < 0.5}


BODIES = {
    "/encode": lambda draw: draw.choice(
        [either(draw) | options(draw)] * 3
        + [
            {"messages": messages(draw), "return": ["message_indices"]},
            {"words": texts(draw), "return": ["word_ids"]},
        ]
    ),
    "/encode/batch": lambda draw: (
        {"texts": texts(draw), "pad": draw.choice([None, True, 60])} | options(draw)
    ),
    "/count": lambda draw: draw.choice([either(draw), {"messages": messages(draw), "by_message": True}]),
    "/next-turn": lambda draw: {"messages": [*messages(draw), ANSWER], "new_messages": messages(draw)},
    "/diff": lambda draw: {"a": {"messages": messages(draw)}, "b": {"input": messages(draw)}},
    "/count/batch": lambda draw: {"texts": texts(draw)},
    "/fit": lambda draw: (
        draw.choice([{"messages": messages(draw)}, {"request": {"input": messages(draw)}}])
        | {"limit": draw.choice([9000, 10**6])}
    ),
    "/chunk": lambda draw: (
        {"text": text(draw), "max_tokens": draw.choice([60, 500]), "overlap": draw.choice([0, 40])}
        | {"return": draw.choice([[], ["ids"]]), "format": draw.choice(["text", "markdown"])}
    ),
    "/chunk/batch": lambda draw: {"texts": texts(draw), "max_tokens": draw.choice([60, 500])},
    "/decode": lambda draw: {"ids": ids(draw)},
    "/decode/batch": lambda draw: {"ids": draw.choice([[ids(draw)], [ids(draw)[:2]] * 9000])},
    "/decode/stream": lambda draw: {"ids": ids(draw)},
    "/tokenize": lambda draw: (
        draw.choice([either(draw, "prompt"), {"inputs": texts(draw)}, content(draw)])
        | {"return_token_strs": draw.random() < 0.5}
    ),
    "/detokenize": lambda draw: {"tokens": ids(draw)},
    "/apply-template": lambda draw: {"messages": messages(draw)},
    "/v1/tokenize": lambda draw: draw.choice([either(draw, "prompt"), {"prompt": texts(draw)}]),
    "/v1/detokenize": lambda draw: {"tokens": draw.choice([ids(draw), [ids(draw)], [ids(draw)[:2]] * 9000])},
    "/v1/completions/render": lambda draw: {"prompt": draw.choice([texts(draw), ids(draw)])},
    "/v1/chat/completions/render": lambda draw: {"messages": messages(draw)},
    "/v1/chat/completions/input_tokens": lambda draw: {"messages": messages(draw)},
    "/v1/messages/render": lambda draw: {"messages": messages(draw), "max_tokens": 1},
    "/v1/messages/count_tokens": lambda draw: {"messages": messages(draw)},
    "/v1/responses/render": lambda draw: {"input": messages(draw)},
    "/v1/responses/input_tokens": lambda draw: {"input": messages(draw)},
}


@pytest.fixture(scope="module")
def measure():
    """In a new process, as a worker is one. Here, earlier tests leave threads, and huge pages in the heap."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield lambda *arguments: process.submit(measuring.measure, *arguments).result()


def bodies(route):
    for seed in range(1 if route.method == "GET" else 200 if support.FULL else 10):
        draw = random.Random(f"{route.path} {seed}")
        fields = BODIES[route.path](draw) if route.method == "POST" else {}
        yield json.dumps(
            {"model": draw.choice(measuring.MODELS), **fields}, ensure_ascii=False, separators=(",", ":")
        ).encode()


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.path)
def test_the_estimate_is_a_bound(measure, route):
    answered = 0
    for seed, body in enumerate(bodies(route)):
        status, estimate, cost = measure(route.path, body)
        answered += status == 200
        assert cost.reply <= estimate.reply, seed
        assert cost.memory <= estimate.memory, seed
    assert answered > seed / 2


@pytest.mark.full
@pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.path)
def test_the_estimated_seconds_are_a_bound(measure, route):
    for seed, body in enumerate(itertools.islice(bodies(route), 30)):
        _, estimate, cost = measure(route.path, body, 3)
        assert cost.seconds <= estimate.seconds + 1e-3, seed


def test_the_measure_sees_memory(measure):
    body = json.dumps({"model": "gpt2", "text": "2 " * 100_000, "return": DETAILS}).encode()
    assert measure("/encode", body)[2].memory > 4 << 20


@pytest.mark.parametrize(("path", "field"), [("/decode/batch", "ids"), ("/v1/detokenize", "tokens")])
def test_too_many_lists_are_refused_before_any_is_built(measure, path, field):
    body = b'{"model":"gpt2","%b":[%b[]]}' % (field.encode(), b"[]," * 2_000_000)
    status, _, real = measure(path, body)
    assert (status, real.memory < len(body)) == (413, True)
