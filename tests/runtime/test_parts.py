"""Decoding in parts."""

import random

import pytest

import support
import tokmap
from tokmap.runtime.decoding.parts import decode_in_parts


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5", "mistral_v1"])
def test_the_parts_join_to_the_references_text(name):
    rng = random.Random(1)
    model, reference = tokmap.Tokenizer.open(support.compiled(name))._model, support.reference(name)
    valid = reference.encode("naïve 中文 текст 😀 isn't plain , words\n").ids
    for _ in range(60):
        ids = [rng.randrange(300) if rng.random() < 0.2 else id for id in valid * 3]
        skip = rng.random() < 0.5
        parts = list(decode_in_parts(model, ids, skip, rng.choice([1, 7, 30])))
        assert len(parts) > 2 and "".join(parts) == reference.decode(ids, skip)


def test_a_bad_id_is_refused_before_the_first_part():
    model = tokmap.Tokenizer.open(support.compiled("gpt2"))._model
    with pytest.raises(tokmap.InputError, match="not in the vocabulary"):
        decode_in_parts(model, [1] * 100_000 + [60_000])
