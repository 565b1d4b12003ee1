"""The Python API's own promises. What the pipeline computes is compared with the reference elsewhere."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import support
import tokmap


@pytest.fixture(scope="module")
def bert():
    return tokmap.Tokenizer.open(support.compiled("bert"))


@pytest.fixture(scope="module")
def gpt2():
    return tokmap.Tokenizer.open(support.compiled("gpt2"))


@pytest.fixture(scope="module")
def long_texts():
    rng = random.Random(6)
    return [" ".join(f"w{rng.randrange(9999)}é" for _ in range(rng.choice([0, 5, 3000]))) for _ in range(60)]


def test_ids_are_a_uint32_array_that_the_caller_owns(gpt2):
    first, second = gpt2.encode("Hello, world"), gpt2.encode("Something else")
    assert first.dtype == np.uint32
    assert first.flags.writeable
    assert [first.tolist(), second.tolist()] == [
        support.reference("gpt2").encode(text).ids for text in ("Hello, world", "Something else")
    ]
    assert gpt2.count("Hello, world") == len(first)
    assert (
        gpt2.encode("naïve".encode()).tolist()
        == gpt2.encode(np.str_("naïve")).tolist()
        == support.reference("gpt2").encode("naïve").ids
    )


@pytest.mark.parametrize("threads", [None, 1, 3])
def test_a_batch_keeps_its_order(bert, long_texts, threads):
    expected = [encoding.ids for encoding in support.reference("bert").encode_batch(long_texts)]
    assert [ids.tolist() for ids in bert.encode_batch(iter(long_texts), threads=threads)] == expected
    assert bert.encode_batch([], threads=threads) == []


def test_threads_may_share_a_tokenizer(gpt2, long_texts):
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda text: gpt2.decode(gpt2.encode(text)), long_texts * 4)) == long_texts * 4


def test_a_batch_of_pairs_is_truncated_and_padded(bert):
    reference = support.reference("bert")
    reference.enable_truncation(12)
    reference.enable_padding()
    texts, pairs = ["one", "a much longer first text than fits"], ["two", "and a second that is long as well"]
    expected = reference.encode_batch(list(zip(texts, pairs, strict=True)))
    for ours, theirs in zip(
        bert.encode_full_batch(texts, pairs=pairs, truncate=12, pad=True), expected, strict=True
    ):
        for field in ("ids", "type_ids", "attention_mask", "special_tokens_mask"):
            assert getattr(ours, field).tolist() == getattr(theirs, field)
        assert ours.tokens == theirs.tokens
    assert len(bert.encode("word " * 600, truncate=True)) == bert.max_length == 512


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        iter,
        np.array,
        lambda ids: np.array(ids * 2, np.uint32)[: len(ids)],
        lambda ids: [*np.array(ids)],
    ],
)
def test_decode_takes_any_sequence_of_integers(gpt2, form):
    assert gpt2.decode(form(support.reference("gpt2").encode("Hello, world").ids)) == "Hello, world"


@pytest.mark.parametrize(
    "ids",
    [
        [-1],
        [50257],
        [2**32],
        [2**200],
        [1.0],
        [True],
        ["1"],
        [None],
        [[1]],
        "12",
        b"1",
        5,
        None,
        np.array([1.5]),
        np.array([[1]], np.uint32),
        np.array([2**31], np.uint32),
    ],
)
def test_bad_ids_are_refused(gpt2, ids):
    with pytest.raises(tokmap.InputError) as raised:
        gpt2.decode(ids)
    assert raised.value.param == "ids"


@pytest.mark.parametrize(
    ("call", "param"),
    [
        (lambda t: t.encode(None), "text"),
        (lambda t: t.encode(b"\xff"), "text"),
        (lambda t: t.encode("a", pair="\ud800"), "pair"),
        (lambda t: t.encode("a", truncate=1), "truncate"),
        (lambda t: t.encode("a", truncate="8"), "truncate"),
        (lambda t: t.encode("a", truncate_side="middle"), "truncate_side"),
        (lambda t: t.encode("a", pad=10**12), "pad"),
        (lambda t: t.encode_batch("a"), "texts"),
        (lambda t: t.encode_batch(["a"], pairs=[]), "pairs"),
        (lambda t: t.encode_batch(["a"], threads=0), "threads"),
        (lambda t: t.decode_stream(state="nonsense"), "state"),
    ],
)
def test_bad_arguments_are_named(bert, call, param):
    with pytest.raises(tokmap.InputError) as raised:
        call(bert)
    assert raised.value.param == param


def test_padding_needs_a_pad_token(gpt2):
    with pytest.raises(tokmap.InputError, match="no pad token"):
        gpt2.encode_batch(["a", "b c"], pad=True)


@pytest.mark.parametrize("name", ["roberta", "t5"])
def test_the_whole_vocabulary_maps_both_ways(name):
    tokenizer, vocab = tokmap.Tokenizer.open(support.compiled(name)), support.reference(name).get_vocab()
    assert {token: tokenizer.token_to_id(token) for token in vocab} == vocab
    assert {tokenizer.id_to_token(id): id for id in range(tokenizer.vocab_size)} == vocab
    assert (
        tokenizer.token_to_id("no such token")
        is tokenizer.id_to_token(-1)
        is tokenizer.id_to_token(2**70)
        is None
    )


def test_a_stream_goes_on_from_its_state(gpt2):
    text, state, pieces = "中文 🙂 naïve", None, []
    for id in gpt2.encode(text):
        stream = gpt2.decode_stream(state=state)
        pieces.append(stream.step(id))
        state = stream.state
    assert "".join(pieces) == text
    cut = gpt2.decode_stream()
    assert (cut.step(gpt2.encode("🙂")[:1]), cut.finish()) == ("", "\ufffd")
