"""Real tokenizers against the reference. TOKMAP_TEST_FULL=1 gives each one all text and every character."""

import json
import random

import numpy as np
import pytest
from click.testing import CliRunner

import support
from pipeline import compare, generate
from support import FULL
from tokmap import Tokenizer, unicode
from tokmap.cli import main

NAMES = [*support.HUB_MODELS, *support.DATA_MODELS]
# Beside a letter, a digit, a blank and itself, a character shows its class to every grammar.
CONTEXT = "a{0} {0}{0}1"


@pytest.fixture(scope="module", params=NAMES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def both(name):
    return Tokenizer.open(support.compiled(name)), support.reference(name)


def check(both, text, **options):
    ours, reference = both
    ids = compare.check_encode(ours, reference, text, **options).ids
    compare.check_decode(ours, reference, ids, skip_special_tokens=len(text) % 2 == 0)
    return ids


def check_many(both, texts):
    """The other fields take ten times as long as the ids, so the full run compares them on a sample."""
    ours, reference = both
    for index, text in enumerate(texts):
        if not FULL or index % 40 == 0:
            check(both, text)
        else:
            [expected] = reference.encode_batch_fast([text])
            compare.assert_same(ours.encode(text).tolist(), expected.ids, f"ids of {text[:40]!a}")


def test_splitting_takes_the_simd_path(name):
    inspected = CliRunner().invoke(main, ["inspect", "--json", str(support.compiled(name))])
    facts = json.loads(inspected.stdout)
    assert all(path.startswith("simd") for path in facts["split"].split(", ")), facts["split"]
    assert not facts["uses_regex"]


def test_cases(both):
    rng = random.Random(0)
    cases = support.cases()
    for text in cases:
        compare.check_stream(*both, check(both, text)[:200], rng.random() < 0.5, rng)
        check(both, text, add_special_tokens=False, parse_special_tokens=False)
        side = rng.choice(["left", "right"])
        check(both, text[:300], pair=rng.choice(cases)[:300], truncate=rng.randint(8, 40), truncate_side=side)


def test_corpora(both):
    for corpus in support.CORPORA:
        check_many(both, support.documents(corpus, None if FULL else 8))


def test_random_text(both):
    rng = random.Random(0)
    added = [token.content for token in both[1].get_added_tokens_decoder().values()][:8]
    for _ in range(300 if FULL else 15):
        check(both, generate.rough_text(rng, added))
        for _ in range(10):
            check(both, generate.text(rng, added, longest=rng.choice([8, 80])))


def test_random_ids(both):
    rng = random.Random(0)
    size = both[0].vocab_size
    for _ in range(2_000 if FULL else 100):
        # The lowest ids hold the bytes and most special tokens.
        ids = [rng.randrange(rng.choice([300, 1100, size])) for _ in range(rng.randint(1, 12))]
        # Some vocabularies have holes, which tokmap refuses to decode.
        ids = [id for id in ids if both[1].id_to_token(id) is not None]
        compare.check_stream(*both, ids, rng.random() < 0.5, rng)


def test_every_character(both, name):
    """The quick run shares the characters out, and thins the private and unassigned ones."""
    points = np.arange(unicode.CODE_POINTS)
    chosen = (points < 0xD800) | (points > 0xDFFF)
    if not FULL:
        chosen &= ~(unicode.members("Cn") | unicode.members("Co")) | (points % 97 == 0)
        chosen &= (points % len(NAMES) == NAMES.index(name)) | (points < 0x400)
    characters = list(map(chr, points[chosen]))
    blocks = (characters[start : start + 64] for start in range(0, len(characters), 64))
    check_many(both, ("".join(map(CONTEXT.format, block)) for block in blocks))
