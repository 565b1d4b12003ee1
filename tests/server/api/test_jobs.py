"""/count, /count/batch and /fit, and the options that feed a model."""

import pytest

import support
from chat import samples
from chat.samples import said
from serving import text

TURNS = [said("system", "Be brief."), *[said("user", text(300)), said("assistant", text(90, 1))] * 6][:-1]


def test_count_takes_what_changes_a_count(server):
    reference, typed = support.reference("bert"), "a [SEP] b"
    assert server.ask("/count", model="bert", text=typed, pair="c")["count"] == len(
        reference.encode(typed, "c")
    )
    reference.encode_special_tokens = True
    texts, pairs = [typed, "", text(900)], ["c", "d e", ""]
    assert server.ask("/count/batch", model="bert", texts=texts, pairs=pairs, parse_special_tokens=False) == {
        "counts": [len(reference.encode(*both)) for both in zip(texts, pairs, strict=True)]
    }
    assert server.ask("/count/batch", model="bert", texts=texts, add_special_tokens=False) == {
        "counts": [len(support.reference("bert").encode(each, add_special_tokens=False)) for each in texts]
    }


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"tools": [samples.WEATHER]},
        {"add_generation_prompt": False},
        {"chat_template_kwargs": {"date_string": "A day that is rather long"}},
    ],
)
def test_a_chats_count_is_that_of_transformers(llama, reference, fields):
    options = {"add_generation_prompt": True} | fields | fields.get("chat_template_kwargs", {})
    options.pop("chat_template_kwargs", None)
    ids = reference.apply_chat_template(TURNS, **options)["input_ids"]
    assert llama.ask("/count", messages=TURNS, **fields) == {"count": len(ids)}
    assert llama.ask("/encode", messages=TURNS, **fields)["ids"] == ids


def test_fit(llama, reference):
    kept = [0, 7, 8, 9, 10, 11]
    count = len(
        reference.apply_chat_template([TURNS[at] for at in kept], add_generation_prompt=True)["input_ids"]
    )
    assert llama.ask("/fit", messages=TURNS, limit=count + 20) == {"kept": kept, "count": count}
    assert llama.ask("/fit", messages=TURNS)["kept"] == [*range(len(TURNS))]


@pytest.mark.parametrize("count", [3, 900])
def test_padding_and_windows(server, count):
    """The larger batch is spread over the workers."""
    reference = support.reference("bert")
    reference.enable_truncation(30, stride=4, strategy="only_second")
    reference.enable_padding(direction="left", pad_id=7, pad_to_multiple_of=16)
    texts, pairs = ["Who?"] * count, [text(20 + at * 40 % 170, at) for at in range(count)]
    options = {
        "truncate": 30,
        "stride": 4,
        "truncate_strategy": "only_second",
        "pad_id": 7,
        "pad_side": "left",
    }
    options |= {"pad_to_multiple_of": 16, "return": ["attention_mask", "overflowing"]}

    def fields(encoding):
        return {"ids": encoding.ids, "count": 32, "attention_mask": encoding.attention_mask}

    assert server.ask("/encode/batch", model="bert", texts=texts, pairs=pairs, **options)["results"] == [
        fields(each) | {"overflowing": [*map(fields, each.overflowing)]}
        for each in reference.encode_batch([*zip(texts, pairs, strict=True)])
    ]


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/fit", {"limit": 9}, 400, "Give `messages`"),
        ("/fit", {"messages": TURNS, "limit": 9}, 400, "more than the limit of 9"),
        ("/count", {"text": "a", "add_generation_prompt": False}, 400, "`add_generation_prompt` needs"),
        ("/count/batch", {"texts": ["a"], "pairs": []}, 400, "`pairs` has 0 items"),
        ("/count/batch", {"texts": [""] * 300_000}, 413, "--max-batch-size"),
        (
            "/encode",
            {"text": "a " * 90_000, "truncate": 9000, "stride": 8997, "return": ["overflowing"]},
            413,
            "--max-padded-tokens",
        ),
    ],
)
def test_refusals(server, path, body, status, message):
    reply = server.post(path, json={"model": "bert", **body})
    assert (reply.status_code, message in reply.json()["error"]["message"]) == (status, True), reply.text


def test_too_many_pairs_are_named(server):
    reply = server.post("/count/batch", json={"model": "bert", "texts": ["a"], "pairs": [""] * 300_000})
    assert (reply.status_code, reply.json()["error"]["param"]) == (413, "pairs")
