"""Unigram's words are cut into parts, which must change no id, whatever ties rounding has to decide."""

import random

import pytest

import support
import tokmap
from pipeline import compare

METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
# Each group is a kind of character at whose edges a cut is tried.
GROUPS = ["ab", "AB", "01", "-=<", "é中"]


def random_text(rng, runs):
    edges = ["", "", "", "", "", " ", " ", "  ", "\n", "▁", "?"]
    return "".join(
        "".join(rng.choices(rng.choice(GROUPS), k=rng.randint(1, 6))) + rng.choice(edges) for _ in range(runs)
    )


@pytest.mark.parametrize("seed", [*range(12), *support.only_in_full(range(12, 200))])
def test_random_vocabularies_with_many_ties(seed, tmp_path):
    rng = random.Random(seed)
    pieces = {"▁", *rng.sample("".join(GROUPS), 9), *(random_text(rng, 2).strip()[:4] for _ in range(3))}
    pieces |= {
        rng.choice(["", "", "▁"]) + "".join(rng.choices(group, k=rng.randint(1, 3))) for group in GROUPS * 6
    }
    # Sums of tenths depend on their order, and so on what comes before in the word.
    vocab = [["<unk>", 0.0], *([piece, -rng.randint(1, 9) / 10] for piece in sorted(pieces - {""}))]
    splits = [{"type": "WhitespaceSplit"}, METASPACE][seed % 2 :]
    description = {
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splits},
        "model": {"type": "Unigram", "vocab": vocab, "unk_id": 0},
    }
    ours, reference = compare.open_both(description, tmp_path)
    assert "part_cuts" in ours._model.plan["pre_tokenizers"][0]
    for runs in [*range(1, 30), 2500, 2500]:
        text = random_text(rng, runs)
        compare.check_encode(ours, reference, text)
        compare.check_encode(ours, reference, text, truncate=rng.randint(1, 3 * runs))


@pytest.mark.parametrize("name", ["t5", "deberta_v3"])
def test_words_of_more_parts_than_a_batch_holds(name):
    ours, reference = tokmap.Tokenizer.open(support.compiled(name)), support.reference(name)
    for count in 500, 1500, 9000:
        word = "a-------b1" * count
        compare.check_encode(ours, reference, f"{'x(y) ' * 900}{word} and {word[:99]}")
