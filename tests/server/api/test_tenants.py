"""No tenant can tell from the passage cache what another has sent."""

import itertools
import re

import pytest

import support
from serving import serve
from tokmap.server.models import tenants

NUMBERS = itertools.count()
BODIES = {
    "/v1/chat/completions/render": lambda chat: {"messages": chat},
    "/v1/chat/completions/input_tokens": lambda chat: {"messages": chat, "tool_choice": "none"},
    "/v1/completions/render": lambda chat: {"prompt": f"<|im_start|>{chat[0]['content']}<|im_end|>"},
    "/v1/messages/render": lambda chat: {"messages": chat, "model": "smollm2", "max_tokens": 1},
    "/v1/messages/count_tokens": lambda chat: {"messages": chat, "model": "smollm2"},
    "/v1/responses/render": lambda chat: {"input": chat},
    "/tokenize": lambda chat: {"messages": chat},
    "/v1/tokenize": lambda chat: {"messages": chat},
}


@pytest.fixture(scope="module", params=[16384, 0], ids=["in the front", "in a worker"])
def server(request):
    keys = "--api-key", "one", "--api-key", "two"
    with serve(support.compiled("smollm2"), *keys, "--inline-below", request.param) as server:
        yield server


def counts(server, path, text, key, salt):
    """The hits and misses of one request."""

    def read():
        return [
            *map(
                float,
                re.findall(
                    r"(?m)^tokmap_passage_cache_(?:hits|misses)_total (.+)", server.get("/metrics").text
                ),
            )
        ]

    before, body = read(), BODIES[path]([{"role": "user", "content": text}]) | {"cache_salt": salt}
    assert server.post(path, json=body, headers={"Authorization": f"Bearer {key}"}).status_code == 200
    return [after - earlier for after, earlier in zip(read(), before, strict=True)]


@pytest.mark.parametrize("path", BODIES)
def test_a_right_guess_counts_as_a_wrong_one(server, path):
    for guesser in ("two", "a"), ("one", "b"), ("one", None):
        secret, wrong, other = (f"The code is {next(NUMBERS):05}" for _ in range(3))
        counts(server, path, other, *guesser)
        first = counts(server, path, secret, "one", "a")
        assert counts(server, path, secret, *guesser) == counts(server, path, wrong, *guesser)
        # Its own tenant does find it.
        assert counts(server, path, secret, "one", "a")[1] < first[1]


def test_a_size_of_zero_turns_the_cache_off():
    with serve(support.compiled("smollm2"), "--passage-cache-bytes", 0) as server:
        assert [counts(server, "/tokenize", "Hello", "any", None) for _ in range(2)] == [[0, 0]] * 2


def test_the_counters_of_words_do_not_show_another_tenants(server):
    def words():
        return [server.metric(f"tokmap_cache_{name}_total") for name in ("hits", "misses")]

    counts(server, "/tokenize", "xkqzvbn", "one", "a")
    counts(server, "/tokenize", "Another tenant", "two", "a")
    before = words()
    counts(server, "/tokenize", "xkqzvbn qqjzwv", "two", "a")
    assert words() == before


def test_blurred_counts_keep_their_sum_and_their_ratio(monkeypatch):
    monkeypatch.setattr(tenants, "_seen", {b"one", b"two"})
    reports = [tenants.disclosed(1_900_000, 100_000) for _ in range(20)]
    assert len(set(reports)) > 10
    assert all(hits + misses == 2_000_000 and 60_000 < misses < 140_000 for hits, misses in reports)
