"""Padding, truncation and windows, against tokenizers; and the config's sides, against transformers."""

import contextlib
import json
import pickle
import random

import numpy as np
import pytest

import support
import tokmap
from pipeline import compare, generate, known_bugs

FIELDS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
ALL_FIELDS = [*FIELDS.values(), "special_tokens_mask", "tokens", "offsets", "word_ids", "sequence_ids"]
QUICK_NAMES = ["bert", "roberta", "t5", "gpt2", "mistral_v1"]
ROUNDS = 500 if support.FULL else 60


def draw_options(rng, has_pairs):
    strategies = ["longest_first", "only_first", *["only_second"] * has_pairs]
    cutting = {
        "truncate": rng.randint(9, 24),
        "truncate_side": rng.choice(["left", "right"]),
        "truncate_strategy": rng.choice(strategies),
        "stride": rng.choice([0, 0, 1, 2]),
    }
    padding = {
        "pad": rng.choice([True, True, 120]),
        "pad_side": rng.choice(["left", "right"]),
        "pad_to_multiple_of": rng.choice([None, 1, 8]),
        "pad_id": 3,
    }
    return padding | (cutting if rng.random() < 0.8 else {})


def ask(reference, texts, pairs, adds, options):
    reference.no_truncation()
    if "truncate" in options:
        reference.enable_truncation(
            options["truncate"],
            stride=options["stride"],
            strategy=options["truncate_strategy"],
            direction=options["truncate_side"],
        )
    reference.enable_padding(
        direction=options["pad_side"],
        pad_id=3,
        pad_token=reference.id_to_token(3) or "",
        length=None if options["pad"] is True else options["pad"],
        pad_to_multiple_of=options["pad_to_multiple_of"],
    )
    with compare.asking_reference():
        return reference.encode_batch(
            [*zip(texts, pairs, strict=True)] if pairs else texts,
            is_pretokenized=options["is_split_into_words"],
            add_special_tokens=adds,
        )


def lists(encoding, names):
    return {name: np.asarray(getattr(encoding, name)).tolist() for name in names}


def check(ours, reference, rng, texts, pairs):
    options, adds = draw_options(rng, bool(pairs)), rng.random() < 0.8
    pieces = texts + (pairs or [])
    options["is_split_into_words"] = rng.random() < 0.4
    if options["is_split_into_words"]:
        texts, pairs = (each and [text.split(" ")[:12] for text in each] for each in (texts, pairs))
        pieces = [word for words in texts + (pairs or []) for word in words]
    expected = ask(reference, texts, pairs, adds, options)
    actual = ours.encode_full_batch(texts, adds, pairs=pairs, **options)
    rows = [(at, row) for at, each in enumerate(expected) for row in (each, *each.overflowing)]
    names = [
        name for name in ALL_FIELDS if name != "sequence_ids" or not known_bugs.misplaces_sequences(reference)
    ]
    mine = [row for each in actual for row in (each, *each.overflowing)]
    if [lists(row, ["offsets"]) for row in mine] != [lists(row, ["offsets"]) for _, row in rows]:
        assert any(known_bugs.shifts_offsets(reference, piece) for piece in pieces), options
        names.remove("offsets")
    for encodings in actual, pickle.loads(pickle.dumps(actual)):
        found = [
            (at, lists(row, names)) for at, each in enumerate(encodings) for row in (each, *each.overflowing)
        ]
        compare.assert_same(found, [(at, lists(row, names)) for at, row in rows], str(options))
    batch = ours.encode_batch(texts, adds, pairs=pairs, **options)
    assert [ids.tolist() for ids in batch] == [each.ids for each in expected]

    if len({len(row) for _, row in rows}) == 1:
        matrices = ours.encode_arrays(texts, adds, pairs=pairs, offsets=True, **options)
        assert {matrix.dtype for matrix in matrices.values()} == {np.dtype(np.int64)}
        if "stride" in options:
            assert matrices.pop("overflow_to_sample_mapping").tolist() == [at for at, _ in rows]
        assert matrices.pop("offset_mapping").tolist() == [row.offsets.tolist() for row in mine], options
        assert {name: matrix.tolist() for name, matrix in matrices.items()} == {
            name: [getattr(row, field) for _, row in rows] for name, field in FIELDS.items()
        }, options
        options.pop("stride", None)
        firsts = ours.encode_arrays(texts, adds, pairs=pairs, offsets=True, **options)
        assert firsts["input_ids"].tolist() == [each.ids for each in expected]
        assert firsts["offset_mapping"].tolist() == [each.offsets.tolist() for each in actual]


@pytest.mark.parametrize(
    "name",
    [
        *QUICK_NAMES,
        *support.only_in_full(sorted({*support.HUB_MODELS, *support.DATA_MODELS} - {*QUICK_NAMES})),
    ],
)
def test_real_tokenizers(name):
    ours, reference = tokmap.Tokenizer.open(support.compiled(name)), support.reference(name)
    compared = 0
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        texts, pairs = ([generate.text(rng, ["word ", " two"], 24) for _ in range(3)] for _ in range(2))
        with contextlib.suppress(compare.ReferenceFailure):
            check(ours, reference, rng, texts, pairs if seed % 2 else None)
            compared += 1
    assert compared > ROUNDS / 2


def test_random_tokenizers(tmp_path):
    compared = 0
    for seed in range(ROUNDS // 2):
        rng = random.Random(seed)
        with contextlib.suppress(compare.ReferenceFailure, tokmap.UnsupportedError):
            ours, reference, texts = compare.random_tokenizer(rng, tmp_path)
            short = [text[:25] for text in texts[:4]]
            check(ours, reference, rng, short[:2], short[2:] if seed % 2 else None)
            compared += 1
    assert compared > ROUNDS / 5


@pytest.mark.parametrize("method", ["encode_batch", "encode_full_batch", "encode_arrays"])
def test_an_error_names_its_row(method):
    encode = getattr(tokmap.Tokenizer.open(support.compiled("bert")), method)
    many = ["word " * 100] * 300
    for texts, options, start in [
        (["a", None], {}, r"texts\[1\]: "),
        ([*many, "\ud800", "a", "\ud800"], {}, r"texts\[300\]: .*surrogate"),
        (["a", "b"], {"pairs": ["c", b"\xff"]}, r"pairs\[1\]: "),
        (["a", "b"], {"pairs": ["c", "\ud800"]}, r"pairs\[1\]: "),
        (
            ["a", many[0]],
            {"pairs": many[:2], "truncate": 20, "truncate_strategy": "only_second"},
            r"texts\[1\]: ",
        ),
        ([["a"], "b"], {"is_split_into_words": True}, r"texts\[1\]: .*must be a list"),
        (["a", "b"], {"truncate": 1}, "truncate must be"),
    ]:
        with pytest.raises(tokmap.InputError, match=f"^{start}"):
            encode(texts, **options)


@pytest.mark.parametrize("options", [{}, {"truncate": 300}, {"truncate": 40, "truncate_side": "left"}])
def test_a_batch_of_many_groups_on_threads(options):
    ours, reference = tokmap.Tokenizer.open(support.compiled("roberta")), support.reference("roberta")
    texts = ["", *support.documents("multilingual", 60), *["<s> a"] * 500]
    assert sum(map(len, texts)) > 1 << 16
    if options:
        reference.enable_truncation(options["truncate"], direction=options.get("truncate_side", "right"))
    expected = [each.ids for each in reference.encode_batch(texts)] * 4
    assert [ids.tolist() for ids in ours.encode_batch(texts * 4, threads=3, **options)] == expected
    with pytest.raises(tokmap.InputError, match="surrogate"):
        ours.encode_batch([*texts * 4, "\ud800"], threads=3)


def test_the_sides_are_the_configs(tmp_path):
    import transformers

    config = {"tokenizer_class": "TokenizersBackend", "pad_token": "[PAD]"}
    config |= {"padding_side": "left", "truncation_side": "left"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    (tmp_path / "tokenizer.json").symlink_to(support.tokenizer_json("bert"))
    tokmap.compile(tmp_path, tmp_path / "model.tok")
    ours, texts = tokmap.Tokenizer.open(tmp_path / "model.tok"), ["one two three four five", "six"]
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)(
        texts, padding=True, truncation=True, max_length=5, return_token_type_ids=True
    )
    assert {name: each.tolist() for name, each in ours.encode_arrays(texts, truncate=5).items()} == dict(
        theirs
    )
    assert [ids.tolist() for ids in ours.encode_batch(texts, truncate=5, pad=True)] == [
        [101, 2028, 2048, 2093, 102],
        [101, 2416, 102, 0, 0],
    ]


def test_refusals_say_what_to_give():
    gpt2 = tokmap.Tokenizer.open(support.compiled("gpt2"))
    assert gpt2.encode_arrays([])["input_ids"].shape == (0, 0)
    for options, message in [
        ({}, "give a pad_id"),
        ({"pad": 1, "pad_id": 0}, "give truncate too"),
        ({"stride": 1}, "stride needs truncate"),
        ({"truncate": 1, "stride": 1}, "stride must be less"),
        ({"truncate": 1, "truncate_strategy": "only_second"}, "only a pair"),
        ({"pairs": ["a"]}, "1 pairs for 2 texts"),
    ]:
        with pytest.raises(tokmap.InputError, match=message):
            gpt2.encode_arrays(["a b c", "a"], **options)
