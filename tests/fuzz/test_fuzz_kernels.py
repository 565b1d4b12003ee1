"""Long, rough text through random tokenizers, against the reference."""

import contextlib

import tokmap
from pipeline import compare, generate


def test_kernels_on_rough_text(generators, tmp_path):
    compared = 0
    for rng in generators(25):
        with contextlib.suppress(compare.ReferenceFailure, tokmap.UnsupportedError):
            ours, reference, texts = compare.random_tokenizer(rng, tmp_path)
            uncached = tokmap.Tokenizer.open(ours.path, cache=False)
            for _ in range(8):
                text = generate.rough_text(rng, rng.sample(texts, 5))
                ids = compare.check_encode(ours, reference, text).ids
                compare.assert_same(uncached.encode(text).tolist(), ids, "ids without the cache")
                compare.check_decode(ours, reference, ids, rng.random() < 0.5)
                compared += 1
    assert compared > 100
