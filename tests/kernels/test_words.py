"""The cache and the batched merge loop never change an id, and text survives the trip through UTF-8."""

import itertools
import json
import random

import numpy as np
import pytest
import tokenizers

import support
import tokmap
from tokmap import _kernels

ALPHABETS = [
    "etaoinshr",
    "ab",
    "абвгдеонт",
    "的一是不了人我在",
    "कािीेंरत्",
    "a\0\x01",
    "0123456789",
    "😀👍\ufe0f",
    "=-_*",
]


def words(rng, count):
    """Lengths lie on both sides of every limit: a slot, a record, the lanes, and the heap."""
    lengths = [*range(1, 19), 31, 32, 33, 63, 64, 65, 127, 128, 254, 255, 256, 257, 700]
    return ["".join(rng.choices(rng.choice(ALPHABETS), k=rng.choice(lengths))) for _ in range(count)]


@pytest.mark.parametrize("name", ["gpt2", "smollm2", "t5", "bert", "llama3", "mistral_v1"])
def test_warm_cold_and_absent_caches_give_the_references_ids(name):
    rng = random.Random(3)
    pool = words(rng, 1500)
    reference = support.reference(name)
    cached, uncached = (tokmap.Tokenizer.open(support.compiled(name), cache=cache) for cache in (True, False))
    for _ in range(5):
        text = " ".join(rng.choices(pool, k=2000))
        assert cached.encode(text).tolist() == uncached.encode(text).tolist() == reference.encode(text).ids
    assert cached._model.kernels.cache_stats()[1] < uncached._model.kernels.cache_stats()[1]


@pytest.mark.parametrize("name", ["gpt2", "mistral_v1"])
def test_every_tier_gives_the_references_ids(name):
    rng = random.Random(9)
    text = " ".join(rng.choices(words(rng, 500), k=3000))
    tokenizer, expected = (
        tokmap.Tokenizer.open(support.compiled(name)),
        support.reference(name).encode(text).ids,
    )
    usual = _kernels.simd_in_use()
    try:
        for tier in _kernels.simd_tiers():
            _kernels.use_simd_tier(tier)
            assert [tokenizer.encode(text).tolist() for _ in range(3)] == [expected] * 3
    finally:
        _kernels.use_simd_tier(usual)


@pytest.mark.parametrize("name", ["gpt2", "llama3", "mistral_v1"])
def test_a_long_word_merges_in_windows_as_it_does_whole(name):
    rng = random.Random(7)
    tokenizer, reference = tokmap.Tokenizer.open(support.compiled(name)), support.reference(name)
    for alphabet in [*ALPHABETS, " ", "a", "-", " \n", "= "]:
        runs = (rng.choice(alphabet) * rng.choice([1, 1, 1, 2, 300]) for _ in range(150))
        for text in ("".join(runs), "".join(rng.choices(alphabet, k=rng.randrange(1000, 5000)))):
            ours, expected = tokenizer.encode_full(text), reference.encode(text)
            assert (ours.ids.tolist(), [*map(tuple, ours.offsets.tolist())]) == (
                expected.ids,
                expected.offsets,
            )


def assert_merges_agree(chars, merges, texts, folder):
    vocab = {token: id for id, token in enumerate([*chars, *map("".join, merges)])}
    reference = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, merges))
    reference.save(str(folder / "tokenizer.json"))
    tokmap.compile(folder / "tokenizer.json", folder / "model.tok")
    for text in texts:
        assert tokmap.Tokenizer.open(folder / "model.tok").encode(text).tolist() == reference.encode(text).ids


def test_windows_that_disagree_are_widened(tmp_path):
    """Pairs further right rank better, so where the text ends decides every token before it."""
    chars = [chr(0x4E00 + at) for at in range(3001)]
    merges = list(itertools.pairwise(chars))[::-1]
    assert_merges_agree(chars, merges, ["".join(chars), "".join(chars[:-1])], tmp_path)


def test_the_merge_of_id_zero_with_itself_finds_a_slot(tmp_path):
    """One of the other pairs hashes to the first slot."""
    chars = [chr(0x4E00 + at) for at in range(40)]
    merges = [(chars[left], chars[right]) for left, right in [(0, 0), (20, 0), (37, 27), (30, 5), (24, 1)]]
    assert_merges_agree(chars, merges, ["".join(itertools.chain(*merges))], tmp_path)


@pytest.mark.parametrize("name", ["smollm2", "t5", "deepseek_v4", "mistral_v3"])
def test_repeated_passages_give_the_references_ids(name):
    rng = random.Random(8)
    tokenizer, reference = tokmap.Tokenizer.open(support.compiled(name)), support.reference(name)
    added = [token.content for token in reference.get_added_tokens_decoder().values()]
    passages = [" ".join(words(rng, 4)) + rng.choice(["", rng.choice(added)]) for _ in range(30)]
    passages += [passage[:-1] + "!" for passage in passages]
    for round in range(24):
        reference.encode_special_tokens = round % 3 == 0
        text = "".join(passage + rng.choice(added) for passage in rng.choices(passages, k=25))
        ids = tokenizer.encode(text, parse_special_tokens=not reference.encode_special_tokens)
        assert ids.tolist() == reference.encode(text).ids
        if round % 8 == 0:
            # Enough to start the cache, and to overflow it.
            tokenizer.encode("".join(f"{added[0]}{round} {at} {'filler words ' * 300}" for at in range(900)))


def test_ids_stay_right_after_the_cache_has_overflowed():
    rng = np.random.default_rng(4)
    tokenizer, reference = tokmap.Tokenizer.open(support.compiled("gpt2")), support.reference("gpt2")
    letters = np.frombuffer(b"abcdefghijklmnopqrstuvwxyz   ", np.uint8)
    first = rng.choice(letters, 50_000).tobytes().decode()
    expected = reference.encode(first).ids
    for _ in range(4):
        assert tokenizer.encode(first).tolist() == expected
        tokenizer.encode(rng.choice(letters, 2_000_000).tobytes().decode())


def test_the_cache_rests_on_words_that_never_repeat_and_then_returns():
    rng = random.Random(6)
    _kernels.size_word_cache()
    tokenizer, reference = tokmap.Tokenizer.open(support.compiled("gpt2")), support.reference("gpt2")
    novel = " ".join("".join(rng.choices("abcdefghij", k=9)) for _ in range(20_000))
    plain = "The same few words come again and again. " * 1000

    def misses(text):
        before = tokenizer._model.kernels.cache_stats()[1]
        assert tokenizer.encode(text).tolist() == reference.encode(text).ids
        return tokenizer._model.kernels.cache_stats()[1] - before

    assert misses(novel) > 19_000
    assert misses(plain) and misses(plain)
    assert [misses(plain) for _ in range(8)][-1] == 0


@pytest.mark.parametrize("highest", [0x7F, 0xFF, 0x7FF, 0xFFFF, 0x10FFFF])
def test_every_width_of_string_survives_encoding_and_decoding(highest):
    rng = random.Random(highest)
    tokenizer = tokmap.Tokenizer.open(support.compiled("gpt2"))
    for length in range(200):
        points = [
            rng.randint(0, highest) if rng.random() < rng.choice([0.05, 0.9]) else 97 for _ in range(length)
        ]
        text = "".join(chr(point) for point in points if not 0xD800 <= point <= 0xDFFF)
        decoded = tokenizer.decode(tokenizer.encode(text))
        assert (decoded, decoded.isascii()) == (text, text.isascii())
        with pytest.raises(tokmap.InputError, match="surrogate"):
            tokenizer.encode(text[: length // 2] + "\udc00" + text[length // 2 :])


def test_broken_bytes_decode_as_in_the_reference():
    rng = random.Random(5)
    tokenizer, reference = tokmap.Tokenizer.open(support.compiled("gpt2")), support.reference("gpt2")
    whole = reference.encode("naïve 中文 текст \ud7ff\ue000\u0800\x80 and some plain words " * 2).ids
    for _ in range(3000):
        ids = whole[rng.randrange(8) :]
        ids[rng.randrange(len(ids))] = rng.randrange(256)
        assert tokenizer.decode(ids) == reference.decode(ids)


def test_a_stream_that_ends_in_any_two_high_bytes_gives_the_whole_decode():
    tokenizer, reference = tokmap.Tokenizer.open(support.compiled("gpt2")), support.reference("gpt2")
    high = [id for id in range(256) if not reference.decode([id]).isascii()]
    for ids in itertools.product(high, repeat=2):
        stream = tokenizer.decode_stream()
        assert stream.step(ids) + stream.finish() == reference.decode(ids)


def test_ids_to_json():
    edges = [0, *(10**power + step for power in range(7) for step in (-1, 0, 1)), 9_999_999]
    for ids in ([], [7], edges, [*edges, 10_000_000], [2**32 - 1] * 1000):
        assert (
            _kernels.ids_to_json(np.array(ids, np.uint32)) == json.dumps(ids, separators=(",", ":")).encode()
        )
