"""The caches that models and processes share, and the limit on scratch memory."""

import mmap
import os
import random
import signal
import time

import pytest

import support
import tokmap
from tokmap import _kernels
from tokmap.runtime import encode
from tokmap.runtime.costs.worst_case import FIXED_SCRATCH

END = "<|endoftext|>"


@pytest.fixture(autouse=True)
def defaults():
    yield
    _kernels.share_passages(None)
    _kernels.size_word_cache()
    _kernels.limit_scratch(None)


def opened(name):
    return tokmap.Tokenizer.open(support.compiled(name))


def messages(seed, count):
    rng = random.Random(seed)
    return [
        END + "".join(rng.choices("the quick brown fox 中é", k=rng.randrange(1, 400))) for _ in range(count)
    ]


def test_models_that_share_both_caches_keep_their_own_ids():
    _kernels.size_word_cache(0)
    _kernels.share_passages(mmap.mmap(-1, 1 << 20))
    text = "".join(messages(1, 100)) + " some words again" * 3000
    expected = {name: support.reference(name).encode(text).ids for name in ("gpt2", "smollm2", "bert")}
    tokenizers = {name: opened(name) for name in expected}
    for name in [*expected] * 3:
        assert tokenizers[name].encode(text).tolist() == expected[name]


def test_a_closed_models_words_are_not_taken_for_a_later_ones():
    text = " some words again" * 3000
    first, other = opened("gpt2")._model, opened("smollm2")._model
    expected = support.reference("smollm2").encode(text).ids
    for _ in range(3):
        first.encode(text)
    del first
    for _ in range(4200):
        engine = _kernels.Kernels(other.file.image, other.file.sections, other.plan)
        assert engine.encode(text[:17], False, True).tolist() == expected[:3]


def test_one_process_finds_the_passages_of_another():
    _kernels.share_passages(mmap.mmap(-1, 1 << 20))
    text = "".join(set(messages(2, 50)))
    if (child := os.fork()) == 0:
        opened("smollm2").encode(text)
        os._exit(0)
    os.waitpid(child, 0)
    assert opened("smollm2").encode(text).tolist() == support.reference("smollm2").encode(text).ids
    assert _kernels.passage_stats() == (text.count(END),) * 2


def test_writers_that_are_stopped_and_killed_leave_no_wrong_id():
    _kernels.share_passages(mmap.mmap(-1, 1 << 16))
    tokenizer, reference, texts = opened("smollm2"), support.reference("smollm2"), messages(3, 150)
    expected = {text: reference.encode(text).ids for text in texts}
    rng = random.Random(3)
    for _ in range(5):
        if (child := os.fork()) == 0:
            for _ in range(100_000):
                tokenizer.encode("".join(rng.choices(texts, k=50)))
            os._exit(0)
        try:
            time.sleep(0.002)
            for sent in [signal.SIGSTOP, signal.SIGCONT] * 3:
                os.kill(child, sent)
                assert all(
                    tokenizer.encode(text).tolist() == expected[text] for text in rng.choices(texts, k=500)
                )
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    assert min(_kernels.passage_stats()) > 1000


def test_any_damage_to_the_passages_is_only_a_miss():
    memory = mmap.mmap(-1, 1 << 16)
    _kernels.share_passages(memory)
    tokenizer, text, rng = opened("smollm2"), "".join(messages(4, 20)), random.Random(4)
    expected = support.reference("smollm2").encode(text).ids
    for _ in range(200):
        assert tokenizer.encode(text).tolist() == expected
        for _ in range(50):
            memory[rng.randrange(128, len(memory))] ^= 1 << rng.randrange(8)


def test_conversations_that_outgrow_the_passages_still_find_some():
    _kernels.share_passages(mmap.mmap(-1, 1 << 18))
    tokenizer, text = opened("smollm2"), "".join(messages(5, 400))
    for _ in range(20):
        tokenizer.encode(text)
    hits, misses = _kernels.passage_stats()
    assert misses > 1000 and hits > misses / 2


def encode_within(limit, work):
    _kernels.limit_scratch(_kernels.scratch_in_use() + int(limit))
    return work()


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5", "mistral_v1", "mistral_v3"])
@pytest.mark.parametrize("unit", ["a", " ", "2 ", "ﷺ", "한", "\u0301", "中", "\x04"])
def test_the_worst_texts_stay_within_their_costs(name, unit):
    model, size = opened(name)._model, 120_000
    worst, text = model.costs, unit * (size // len(unit.encode()))
    encoding = encode_within(FIXED_SCRATCH + size * worst.scratch, lambda: encode.full(model, text, False))
    assert len(encoding) <= size * worst.ids
    encode_within(FIXED_SCRATCH + size * worst.scratch_with_offsets, lambda: encoding.offsets)


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5", "mistral_v1"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_truncating_and_counting_need_only_a_few_copies_of_the_text(name, side):
    model, text = opened(name)._model, "2 " * 2_000_000
    encoding = encode_within(6 * len(text), lambda: encode.full(model, text, truncate=64, truncate_side=side))
    assert len(encode_within(6 * len(text), lambda: encoding.offsets)) == 64
    assert encode_within(6 * len(text), lambda: encode.count(model, text)) >= len(text) // 2


def test_a_call_past_the_limit_is_refused_and_the_next_is_answered():
    tokenizer = opened("t5")
    with pytest.raises(MemoryError):
        encode_within(10 << 20, lambda: tokenizer.encode("ﷺ" * 1_000_000))
    assert tokenizer.encode("Hello").tolist() == support.reference("t5").encode("Hello").ids
