"""Rank files and tekken.json give the ids of tiktoken."""

import base64
import hashlib
import json
import random

import pytest
import tiktoken
from tiktoken_ext import openai_public

import support
from source_samples import PATTERN, TEXTS, opened, rank_file, real_texts, small_ranks, tekken, write_file
from tokmap.errors import SourceError, UnsupportedError
from tokmap.sources import reader
from tokmap.sources.formats import ranks

FILES = {"o200k_base": "o200k_base.tiktoken", "llama3": "llama3.tokenizer.model"}


def encoding(tokens, pattern, special_tokens=None):
    return tiktoken.Encoding(
        "test", pat_str=pattern, mergeable_ranks=tokens, special_tokens=special_tokens or {}
    )


def load(path):
    return {
        base64.b64decode(token): int(rank) for token, rank in map(bytes.split, path.read_bytes().splitlines())
    }


@pytest.mark.parametrize("name", FILES)
def test_published_files_need_no_options(name, data, tmp_path):
    stated = json.loads((data / "original" / "patterns_and_special_tokens.json").read_text())[name]
    original = data / "original" / FILES[name]
    reference = encoding(load(original), stated["makers_pattern"], stated["added_tokens"])
    tokenizer = opened(write_file(tmp_path, "renamed", original.read_bytes().replace(b"\n", b"\r\n")))
    for text in [*real_texts(), " ".join(stated["added_tokens"])]:
        ids = reference.encode(text, allowed_special="all")
        assert tokenizer.encode(text, add_special_tokens=False).tolist() == ids, text
        assert tokenizer.decode(ids, skip_special_tokens=False) == text
    assert tokenizer.encode("").tolist() == ([128000] if name == "llama3" else [])


@pytest.mark.parametrize("name", ["r50k_base", "p50k_base", "cl100k_base", "o200k_base"])
def test_openais_encodings_are_described_as_tiktoken_describes_them(name, monkeypatch):
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda _url, expected_hash: expected_hash)
    stated = getattr(openai_public, name)()
    assert ranks.PUBLISHED[stated["mergeable_ranks"]] == ranks.Encoding(
        stated["pat_str"], stated["special_tokens"]
    )


def test_r50k_base_rebuilt_from_gpt2(tmp_path):
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    byte_of = {character: byte for byte, character in bytes_to_unicode().items()}
    vocab = sorted(support.reference("gpt2").get_vocab().items(), key=lambda item: item[1])[:-1]
    tokens = {bytes(map(byte_of.get, token)): rank for token, rank in vocab}
    assert hashlib.sha256(rank_file(tokens)).hexdigest() in ranks.PUBLISHED
    tokenizer = opened(write_file(tmp_path, "r50k", rank_file(tokens)))
    reference = encoding(tokens, openai_public.r50k_pat_str, {"<|endoftext|>": 50256})
    for text in TEXTS:
        assert tokenizer.encode(text).tolist() == reference.encode(text, allowed_special="all")


@pytest.mark.parametrize("seed", range(25))
def test_one_merge_per_token_is_tiktokens_algorithm_on_any_ranks(seed, tmp_path):
    """Random ranks have what trained ones seldom do: a token that ranks before its own parts."""
    rng = random.Random(seed)
    words = sorted({"".join(rng.choices("abc", k=rng.randint(2, 6))).encode() for _ in range(120)})
    tokens = [bytes([byte]) for byte in range(256)] + words
    rng.shuffle(tokens)
    by_rank = {token: rank for rank, token in enumerate(tokens)}
    tokenizer = opened(write_file(tmp_path, "a.tiktoken", rank_file(by_rank)), pattern="[abc]+")
    text = " ".join("".join(rng.choices("abc", k=rng.choice([3, 6, 12, 40, 300]))) for _ in range(200))
    assert tokenizer.encode(text).tolist() == encoding(by_rank, "[abc]+").encode(text)


def test_other_files_take_their_pattern_and_special_tokens_as_options(tmp_path):
    path = write_file(tmp_path, "own.tiktoken", rank_file(small_ranks()))
    with pytest.raises(SourceError, match="--pattern"):
        reader.read(path)
    special_tokens = {"<tool>": 400, "<s>": 300}
    tokenizer = opened(path, pattern=PATTERN, special_tokens=special_tokens)
    reference = encoding(small_ranks(), PATTERN, special_tokens)
    for text in [*TEXTS, "unreachable"]:
        assert tokenizer.encode(text).tolist() == reference.encode(text, allowed_special="all")


@pytest.mark.parametrize(
    ("content", "options", "error", "message"),
    [
        (
            rank_file(small_ranks()) + b"YWJj\n",
            {},
            SourceError,
            "line 272 is not a base64 token and its rank",
        ),
        (rank_file(small_ranks()) + b"YQ== 999\n", {}, SourceError, "lists the token b'a' again"),
        (rank_file(small_ranks() | {b"xy": 3}), {}, UnsupportedError, "share the id 3"),
        (rank_file({b"a": 0}), {}, UnsupportedError, "the byte 0x00 has no rank"),
        (rank_file(small_ranks() | {b"a" * 1025: 999}), {}, UnsupportedError, "the limit is 1,024"),
        (rank_file(small_ranks()), {"special_tokens": {"<s>": 5}}, UnsupportedError, "share the id 5"),
        (rank_file(small_ranks()), {"special_tokens": ["<s>"]}, SourceError, "special_tokens"),
        (tekken(), {}, SourceError, "pattern is for tiktoken files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(content, options, error, message, tmp_path):
    with pytest.raises(error, match=message):
        reader.read(write_file(tmp_path, "file", content), pattern=PATTERN, **options)


def test_tekken(data):
    path = data / "original" / "tekken_240718.json"
    tokenizer, reference = opened(path), support.reference("mistral_tekken")
    specials = " ".join(token.content for token in reference.get_added_tokens_decoder().values())
    for text in [*real_texts(), specials]:
        assert tokenizer.encode(text).tolist() == reference.encode(text).ids, text
    assert tokenizer.vocab_size == 131072


def test_tekken_uses_the_special_tokens_it_lists_and_only_the_ranks_it_counts(tmp_path):
    listed = [{"rank": rank, "token_str": token} for rank, token in enumerate(["<unk>", "<s>", "[THINK]"])]
    tokenizer = opened(write_file(tmp_path, "t.json", tekken("v13", special_tokens=listed)))
    reference = encoding(dict(list(small_ranks().items())[:-4]), PATTERN)
    expected = [1, 2, 29, *(30 + rank for rank in reference.encode("the nation"))]
    assert tokenizer.encode("[THINK]<SPECIAL_29>the nation").tolist() == expected


def test_a_recent_tekken_file_has_no_default_special_tokens(tmp_path):
    with pytest.raises(SourceError, match="'v11', has no defaults"):
        reader.read(write_file(tmp_path, "t.json", tekken("v11")))
