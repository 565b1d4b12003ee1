"""A tokenizer.json is read as the reference holds it, which the reference shows by writing it out again."""

import json

import pytest
import tokenizers
from hypothesis import example, given
from hypothesis import strategies as st

import support
from source_samples import byte_level, write_file
from tokmap.errors import SourceError, UnsupportedError
from tokmap.format import flat_export
from tokmap.sources import reader
from tokmap.sources.formats.tokenizer_json import reference_float

SEQUENCE_KEYS = {
    "normalizer": "normalizers",
    "pre_tokenizer": "pretokenizers",
    "post_processor": "processors",
    "decoder": "decoders",
}
WORDS = {"type": "WordLevel", "vocab": {"a": 0, "b": 1, "?": 2}, "unk_token": "?"}
ENDS = {"sep": ["b", 1], "cls": ["a", 0]}
BERT = {"clean_text": True, "handle_chinese_chars": False, "lowercase": True}


def flattened(component, key):
    if component is None:
        return []
    if component["type"] == "Sequence":
        return [step for child in component[key] for step in flattened(child, key)]
    return [component]


def assert_as_reference(path):
    spec = reader.read(path)
    ours = flat_export.pipeline(spec)
    theirs = json.loads(tokenizers.Tokenizer.from_file(str(path)).to_str())
    for stage, key in SEQUENCE_KEYS.items():
        assert flattened(ours[stage], key) == flattened(theirs[stage], key)
    assert (spec.decoders is None) == (theirs["decoder"] is None)
    assert ours["added_tokens"] == theirs["added_tokens"]

    model = theirs["model"]
    vocab = model.pop("vocab")
    if model["type"] == "Unigram":
        assert spec.vocab == [piece for piece, _ in vocab]
        model["scores"] = [score for _, score in vocab]
    else:
        assert {token: i for i, token in enumerate(spec.vocab) if token is not None} == vocab
    if model["type"] == "BPE":
        del model["dropout"]
        model |= {key: model[key] or None for key in ("continuing_subword_prefix", "end_of_word_suffix")}
    assert ours["model"] == model


def added(content, token_id, **flags):
    off = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return {"content": content, "id": token_id} | off | flags


@pytest.mark.parametrize("name", ["gpt2", "roberta", "t5", "bert", "smollm2", "mistral_v3", "deberta_v3"])
def test_published_files(name):
    assert_as_reference(support.tokenizer_json(name))


@pytest.mark.parametrize(
    "document",
    [
        {"normalizer": BERT},
        {"normalizer": {"type": "Bert", **BERT, "strip_accents": False}},
        {"normalizer": {"normalizers": [{"strip_left": True, "strip_right": False}, {"prepend": "_"}]}},
        {
            "normalizer": {
                "type": "Sequence",
                "normalizers": [{"normalizers": [{"type": "NFC"}]}, {"type": "Nmt"}],
            }
        },
        {"normalizer": {"pattern": {"Regex": "a+"}, "content": ""}},
        {
            "pre_tokenizer": {
                "type": "Metaspace",
                "replacement": "▁",
                "add_prefix_space": True,
                "str_rep": "▁",
            }
        },
        {
            "pre_tokenizer": {
                "type": "Metaspace",
                "replacement": "_",
                "prepend_scheme": "first",
                "split": None,
            }
        },
        {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}},
        {"pre_tokenizer": {"type": "Punctuation"}},
        {"pre_tokenizer": {"type": "FixedLength"}},
        {"pre_tokenizer": {"type": "CharDelimiterSplit", "delimiter": "😀"}},
        {"post_processor": ENDS},
        {"post_processor": {"type": "RobertaProcessing", **ENDS}},
        {
            "post_processor": {
                "type": "BertProcessing",
                **ENDS,
                "trim_offsets": True,
                "add_prefix_space": False,
            }
        },
        {"decoder": {"suffix": "</w>"}},
        {"decoder": {"prefix": "##", "cleanup": False}},
        {"decoder": {"pad_token": "a", "word_delimiter_token": "|", "cleanup": True}},
        {"decoder": {"content": " ", "start": 1, "stop": 0}},
        {"decoder": {"type": "Sequence", "decoders": []}},
        {"model": {"vocab": {"a": 0, "?": 5}, "unk_token": "?"}},
        {
            "model": {
                "vocab": {"?": 0},
                "unk_token": "?",
                "continuing_subword_prefix": "",
                "max_input_chars_per_word": 3,
            }
        },
        {
            "model": {"vocab": [["a", -1], ["a", -2.5], ["b", 1e-7]]},
            "added_tokens": [added("c", 9), added("a", 0)],
        },
        {
            "model": {
                "vocab": {"a": 0, "aa": 1},
                "merges": ["#version: 0.2", "a a"],
                "fuse_unk": None,
                "dropout": 0,
            }
        },
        {
            "model": {
                "vocab": {"a": 0, "##b": 1, "ab": 2},
                "merges": [["a", "##b"]],
                "continuing_subword_prefix": "##",
            }
        },
        {"added_tokens": [added("z", 40), added("", 41), added("b", 7, special=True), added("y", 3)]},
        {"added_tokens": [added("z", 3), added("z", 4, lstrip=True), added("y", 5)]},
    ],
)
def test_legacy_spellings_and_defaults(document, tmp_path):
    assert_as_reference(write_file(tmp_path, "t.json", {"model": WORDS} | document))


def test_a_repeated_merge_is_kept_in_file_order(tmp_path):
    model = {"vocab": {"a": 0, "b": 1, "ab": 2, "ba": 3}, "merges": ["a b", "b a", "a b"]}
    assert reader.read(write_file(tmp_path, "t.json", {"model": model})).merges.tolist() == [
        [0, 1],
        [1, 0],
        [0, 1],
    ]


@given(st.from_regex(r"-?(0|[1-9][0-9]{0,24})\.[0-9]{1,30}([eE][+-]?[0-9]{1,2})?", fullmatch=True))
@example("-13.129216194152832")
@example("0.000000000000000000000123456789012345678901")
@example("1.8446744073709551615")
@example("1.8446744073709551616")
@example("1.5e-320")
def test_scores_are_rounded_as_the_reference_rounds_them(literal):
    reference = tokenizers.Tokenizer.from_str(f'{{"model": {{"vocab": [["a", {literal}]]}}}}')
    assert reference_float(literal) == json.loads(reference.to_str())["model"]["vocab"][0][1]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"model": byte_level()["model"] | {"dropout": 0.1}}, UnsupportedError, "dropout"),
        ({"model": {"type": "Morfessor"}}, UnsupportedError, "unknown model type 'Morfessor'"),
        ({"normalizer": {"type": "Stem"}}, UnsupportedError, "unknown normalizer type 'Stem'"),
        ({"pre_tokenizer": {"type": "Jieba"}}, UnsupportedError, "unknown pre_tokenizer type 'Jieba'"),
        ({"post_processor": {"type": "Wrap"}}, UnsupportedError, "unknown post_processor type 'Wrap'"),
        (
            {"decoder": {"type": "Sequence", "decoders": [{"type": "X"}]}},
            UnsupportedError,
            "decoder type 'X'",
        ),
        (
            {
                "normalizer": {"type": "Lowercase"},
                "added_tokens": [added("Z", 3, normalized=True), added("Z", 3)],
            },
            UnsupportedError,
            "'Z' is listed both as normalized and as not",
        ),
        ({"version": "2.0"}, UnsupportedError, "version '2.0'"),
        ({"model": WORDS | {"vocab": {"a": 0, "b": 0}}}, UnsupportedError, "'a' and 'b' share the id 0"),
        (
            {"model": WORDS | {"vocab": {"a": 1}}, "added_tokens": [added("z", 2)]},
            UnsupportedError,
            "share the id 1",
        ),
        ({"model": WORDS | {"vocab": {"a": 2**21 - 1}}}, UnsupportedError, "ids must be below 2,097,151"),
        ({"model": WORDS | {"vocab": {"a": True}}}, SourceError, "id of 'a' is True"),
        ({"model": {"vocab": {"a": 0}, "merges": ["a a"]}}, SourceError, "needs 'aa'"),
        ({"model": {"vocab": {"a": 0}, "merges": ["a a a"]}}, SourceError, "not a pair"),
        ({"model": {"vocab": [["a", 0]], "unk_id": 1}}, SourceError, "unk_id"),
        ({"pre_tokenizer": {"type": "Digits", "individual_digits": 1}}, SourceError, "individual_digits"),
        (
            {"pre_tokenizer": {"type": "Metaspace", "replacement": "_", "add_prefix_space": False}},
            SourceError,
            "never",
        ),
        (
            {"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/////w=="}},
            SourceError,
            "truncated",
        ),
        ({"added_tokens": [{"content": "a"}]}, SourceError, r"added_tokens\[0\]\['id'\]"),
        (
            {
                "post_processor": {
                    "single": [{"SpecialToken": {"id": "x", "type_id": 0}}],
                    "pair": [],
                    "special_tokens": {},
                }
            },
            SourceError,
            "cannot use 'x'",
        ),
    ],
)
def test_refusals_name_the_cause(change, error, message, tmp_path):
    with pytest.raises(error, match=message):
        reader.read(write_file(tmp_path, "t.json", {"model": WORDS} | change))


def test_too_many_pieces_or_merges_are_refused_before_they_are_looked_at(tmp_path):
    for model, limit in (
        ({"vocab": [0] * 2**21}, "2,097,151"),
        ({"vocab": {}, "merges": [0] * 2**22}, "4,194,303"),
    ):
        with pytest.raises(UnsupportedError, match=f"the limit is {limit}"):
            reader.read(write_file(tmp_path, "t.json", json.dumps({"model": model})))
