"""Random combinations of every component against the reference. TOKMAP_TEST_ROUNDS tries more."""

import contextlib
import os
import random
import re

import pytest
from tokenizers import Tokenizer, decoders, models, normalizers

import support
import tokmap
from pipeline import compare, generate_models

ROUNDS = int(os.environ.get("TOKMAP_TEST_ROUNDS", "1"))
PER_TEST = 50
# What each refusal's message says, and the words in which docs/compatibility.md names it.
REFUSALS = {
    "normalize to the same text": "two added tokens that normalize to the same text",
    "normalizes to nothing": "An added token that normalizes to nothing",
    r"TemplateProcessing step is given \d+ sequences": "leaves it more than two sequences",
    "a Replace that can match nothing": "a Replace that inserts at an empty match",
    "empty suffix or word delimiter": "An empty BPEDecoder suffix",
}


@contextlib.contextmanager
def allowing_refusals(*patterns):
    try:
        yield
    except tokmap.UnsupportedError as refusal:
        if not any(re.search(pattern, str(refusal)) for pattern in patterns):
            raise


def random_options(rng, texts):
    options = {
        "add_special_tokens": False,
        "parse_special_tokens": False,
        "pair": rng.choice(texts),
        "truncate": rng.randint(12, 20),
        "truncate_side": "left",
        "pad": rng.randint(1, 30),
    }
    return {name: value for name, value in options.items() if rng.random() < 0.25}


def check_text(ours, reference, text, options, rng):
    if "pad" not in ours.role_to_id:
        options.pop("pad", None)
    try:
        ids = compare.check_encode(ours, reference, text, **options).ids
    except compare.ReferenceFailure as failure:
        # An error, unlike a panic, is meant: a character is unknown, and there is no unknown token.
        # Truncation may stop before it.
        if type(failure.__cause__) is Exception and "truncate" not in options:
            with pytest.raises(tokmap.TokmapError):
                ours.encode(text, **options)
        raise
    known = sorted(reference.get_vocab().values())
    for some in ids, rng.choices(rng.choices(known, k=4) + ids, k=rng.randint(1, 12)):
        # Only the stream may be refused, after the whole decode has been compared.
        with allowing_refusals("cannot stream"):
            compare.check_stream(ours, reference, some, rng.random() < 0.5, rng)


def check_tokenizer(seed, folder):
    """Returns how many texts were compared: all that the reference has an answer to, or none if refused."""
    rng = random.Random(seed)
    compared = 0
    with contextlib.suppress(compare.ReferenceFailure), allowing_refusals(*REFUSALS):
        ours, reference, texts = compare.random_tokenizer(rng, folder)
        for text in texts:
            with contextlib.suppress(compare.ReferenceFailure):
                check_text(ours, reference, text, random_options(rng, texts), rng)
                compared += 1
    return compared


@pytest.mark.parametrize("first", range(0, 6 * ROUNDS * PER_TEST, PER_TEST))
def test_random_tokenizers(first, tmp_path):
    counts = []
    for seed in range(first, first + PER_TEST):
        print("seed", seed)
        counts.append(check_tokenizer(seed, tmp_path))
    # The generator must not drift to what the reference fails on, or to what is refused.
    assert sum(count > 20 for count in counts) > 0.7 * PER_TEST


def test_a_last_token_that_later_repeats_the_one_before_is_not_streamed(tmp_path):
    reference = Tokenizer(models.WordLevel({"a</w>": 0, "b": 1}, "b"))
    reference.decoder = decoders.Sequence([decoders.BPEDecoder(), decoders.CTC()])
    assert (reference.decode([0, 0]), reference.decode([0, 0, 1])) == ("a a", "a b")
    reference.save(str(tmp_path / "t.json"))
    with pytest.raises(tokmap.UnsupportedError, match="cannot stream"):
        tokmap.load(tmp_path / "t.json").decode_stream()


@pytest.mark.parametrize("words", REFUSALS.values())
def test_each_allowed_refusal_is_documented(words):
    assert words in (support.ROOT / "docs" / "compatibility.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("first", range(0, ROUNDS * PER_TEST, PER_TEST))
def test_merges_inside_and_across_characters(first, tmp_path):
    """Characters that share bytes, so that a neighbour's merge may take a part of one."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    for seed in range(first, first + PER_TEST):
        print("seed", seed)
        rng = random.Random(seed)
        characters = rng.sample("a ¢£âã\u6f22\u6f23\u68a2\u68bc\u58a2\u6f3c\U000228a2", rng.randint(2, 6))
        texts = ["".join(rng.choices(characters, k=rng.choice([1, 2, 3, 9, 40]))) for _ in range(100)]
        words = [normalizers.ByteLevel().normalize_str(text) for text in texts[: rng.choice([5, 50])]]
        model = {"type": "BPE"} | generate_models.bpe(rng, words, affixed=0)
        ours, reference = compare.open_both({"pre_tokenizer": byte_level, "model": model}, tmp_path)
        # Long words are merged in windows, and in a run each merge depends on the one before.
        runs = [rng.choice(texts[:9])[: rng.randint(1, 4)] * rng.randint(1, 700) for _ in range(4)]
        for text in [*texts, "".join(texts), "".join(runs)]:
            compare.check_encode(ours, reference, text)
