"""A batch gives the reference's results, whole or spread over the workers."""

import json
import random

import pytest

import support
from serving import read_reply, request_bytes, text


def texts(count, seed=0):
    sizes = random.Random(seed).choices([0, 1, 30, 300, 1500], k=count)
    return [text(size, seed + index) for index, size in enumerate(sizes)]


def jobs(server):
    return server.metric("tokmap_queue_wait_seconds_count")


@pytest.fixture(scope="module")
def bert():
    return support.reference("bert")


@pytest.mark.parametrize("count", [0, 5, 400])
@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("pad", [None, True, 200])
def test_encode_batch(server, count, paired, pad):
    reference = support.reference("bert")
    reference.enable_truncation(700)
    if pad:
        reference.enable_padding(length=None if pad is True else pad)
    first, second = texts(count), texts(count, seed=1) if paired else None
    expected = reference.encode_batch(list(zip(first, second, strict=True)) if paired else first)
    details = {"return": ["attention_mask", "type_ids"]}
    before = jobs(server)
    reply = server.ask(
        "/encode/batch", model="bert", texts=first, pairs=second, pad=pad, truncate=700, **details
    )
    assert reply["results"] == [
        {
            "ids": each.ids,
            "count": len(each),
            "attention_mask": each.attention_mask,
            "type_ids": each.type_ids,
        }
        for each in expected
    ]
    assert (jobs(server) - before > 3) == (count == 400)


@pytest.mark.parametrize("count", [0, 5, 400])
@pytest.mark.parametrize("adds", [True, False])
def test_count_batch(server, bert, count, adds):
    before = jobs(server)
    reply = server.ask("/count/batch", model="bert", texts=texts(count), add_special_tokens=adds)
    assert reply == {"counts": [*map(len, bert.encode_batch(texts(count), add_special_tokens=adds))]}
    assert (jobs(server) - before > 3) == (count == 400)
    assert (
        server.post("/count/batch", json={"model": "bert", "texts": texts(count), "truncate": 9}).status_code
        == 400
    )


@pytest.mark.parametrize("count", [0, 5, 400])
def test_decode_batch(server, bert, count):
    batch = [each.ids for each in bert.encode_batch(texts(count))]
    before = jobs(server)
    reply = server.ask("/decode/batch", ids=batch, model="bert", skip_special_tokens=False)
    assert [each["text"] for each in reply["results"]] == bert.decode_batch(batch, skip_special_tokens=False)
    assert (jobs(server) - before > 3) == (count == 400)


@pytest.mark.parametrize("seed", range(12))
def test_text_that_looks_like_json_is_not_cut(server, ids_of, seed):
    rng = random.Random(seed)
    traps = [",", ", ", '","', "\\", '\\","', '"],"texts":["', "]}", "", "a", '"', "word " * 400]
    batch = rng.choices(rng.sample(traps[:-1], 3) + traps[-1:], weights=[100, 100, 100, 1], k=12_000)
    fields = [("texts", batch), ("model", "gpt2"), ("return", []), ("pad", None)]
    rng.shuffle(fields)
    layout = rng.choice([{"indent": 1}, {"separators": (",", ":")}, {"ensure_ascii": False}])
    results = server.post("/encode/batch", content=json.dumps(dict(fields), **layout)).json()["results"]
    expected = {each: ids_of(each) for each in traps}
    assert [result["ids"] for result in results] == [expected[each] for each in batch]


def test_a_large_batch_occupies_every_worker(server):
    request = request_bytes("/encode/batch", {"model": "gpt2", "texts": texts(400)})
    with server.paused():
        connection = server.send(request)
        server.wait_for("tokmap_workers_busy", 2)
    with connection:
        assert read_reply(connection)[0] == 200


@pytest.mark.parametrize(
    ("path", "field", "good", "bad", "cause"),
    [
        ("/encode/batch", "texts", "some words here", 7, "Expected `str`"),
        ("/encode/batch", "texts", "some words here", "\ud800", "lone surrogate"),
        ("/count/batch", "texts", "some words here", 7, "Expected `str`"),
        ("/decode/batch", "ids", [1000, 2000, 3000], [60_000], "60000"),
        ("/decode/batch", "ids", [1000, 2000, 3000], ["a"], "Expected `int`"),
    ],
)
def test_an_error_in_a_spread_batch_names_its_item(server, path, field, good, bad, cause):
    batch = [good] * 10_000
    batch[7654] = bad
    error = server.post(path, content=json.dumps({"model": "gpt2", field: batch})).json()["error"]
    assert (error["code"], error["param"]) == (400, field)
    assert f"{field}[7654]" in error["message"]
    assert cause in error["message"]


@pytest.mark.parametrize("ending", [b",]}", b",,[1]]}", b"]]}", b"],[[1]]}", b"", b'],"extra":1}'])
def test_a_spread_batch_must_still_be_json(server, ending):
    body = b'{"model":"gpt2","ids":[[' + b"1," * 50_000 + b"1]" + ending
    assert server.post("/decode/batch", content=body).status_code == 400
