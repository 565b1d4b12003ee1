"""New vocabularies, against the trainer of tokenizers."""

import json
import random

import pytest
import tokenizers
from tokenizers import pre_tokenizers, trainers

import support
import tokmap
from pipeline import generate

ROUNDS = 1000 if support.FULL else 40


def corpus(documents=25):
    return [text[:4000] for name in support.CORPORA for text in support.documents(name, documents)]


def shell(name, folder):
    """A real tokenizer.json with few special tokens and almost no vocabulary, which is quick to read."""
    source = json.loads(support.tokenizer_json(name).read_text())
    added = source["added_tokens"][:3]
    tokens = [*(token["content"] for token in added), *"abc"]
    source["added_tokens"] = [token | {"id": at} for at, token in enumerate(added)]
    source["model"] |= {"vocab": {token: at for at, token in enumerate(tokens)}, "merges": []}
    source |= {"post_processor": None, "truncation": None, "padding": None}
    (folder / "shell.json").write_text(json.dumps(source))
    return folder / "shell.json"


def train_reference(source, texts, **options):
    """As transformers' train_new_from_iterator, it gives the special tokens to the trainer alone."""
    described = json.loads(source.read_text())
    reference = tokenizers.Tokenizer.from_str(json.dumps(described | {"added_tokens": []}))
    special = [token["content"] for token in described["added_tokens"]]
    special += [f"<0x{byte:02X}>" for byte in range(256)] if described["model"].get("byte_fallback") else []
    alphabet = pre_tokenizers.ByteLevel.alphabet() if "ByteLevel" in str(described["pre_tokenizer"]) else []
    trainer = trainers.BpeTrainer(
        show_progress=False, special_tokens=special, initial_alphabet=alphabet, **options
    )
    reference.train_from_iterator(texts, trainer)
    return json.loads(reference.to_str())["model"]


def check(source, texts, output, **options):
    tokmap.train(texts, output, like=source, **options)
    ours, theirs = json.loads(output.read_text())["model"], train_reference(source, texts, **options)
    assert ours["merges"] == theirs["merges"], options
    assert ours["vocab"] == theirs["vocab"]


@pytest.mark.parametrize("name", ["gpt2", "llama3", "qwen", "deepseek_v4", "smollm2", "mistral_v1"])
def test_the_merges_are_the_references(name, tmp_path):
    size = 12 if name == "mistral_v1" else 25
    texts = corpus(size * 20 if support.FULL else size)
    check(shell(name, tmp_path), texts, tmp_path / "out.json", vocab_size=20_000 if support.FULL else 4000)


@pytest.mark.parametrize("name", ["gpt2", "mistral_v1"])
def test_random_corpora_full_of_ties(name, tmp_path):
    source = shell(name, tmp_path)
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        texts = [
            "a",
            *(generate.text(rng, ["<s>", "<|endoftext|>"], 40) for _ in range(rng.choice([1, 9, 99]))),
        ]
        options = {"min_frequency": rng.choice([0, 0, 2, 5]), "max_token_length": rng.choice([None, 2, 4, 7])}
        check(source, texts, tmp_path / "out.json", vocab_size=rng.randint(380, 900), **options)


@pytest.mark.parametrize("name", ["bert", "roberta", "mistral_v1"])
def test_the_output_works_everywhere_and_is_repeatable(name, tmp_path):
    import transformers

    texts, output = corpus(), tmp_path / "tokenizer.json"
    options = {"like": support.tokenizer_json(name), "vocab_size": 6000, "special_tokens": ["<new>"]}
    assert tokmap.train(texts * 4, output, workers=1, **options).vocab_size == 6000
    tokmap.train(iter(texts[::-1] * 4), tmp_path / "again.json", workers=3, **options)
    assert output.read_bytes() == (tmp_path / "again.json").read_bytes()

    tokmap.compile(output, tmp_path / "model.tok")
    ours, reference = (
        tokmap.Tokenizer.open(tmp_path / "model.tok"),
        tokenizers.Tokenizer.from_file(str(output)),
    )
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_file=str(output))
    sample = f"{texts[0][:300]}<new> 語"
    assert ours.encode(sample).tolist() == reference.encode(sample).ids == wrapped.encode(sample)
    assert "<new>" in reference.encode(sample).tokens
    old = support.reference(name)
    assert reference.encode("", "").tokens == old.encode("", "").tokens
    assert reference.decode(reference.encode("It is the end.").ids) == old.decode(
        old.encode("It is the end.").ids
    )


def test_wordpiece_learns_the_references_tokens_where_nothing_ties(tmp_path):
    texts = [
        word for at, word in enumerate(["abcd", "abce", "bcd", "dab", "eea", "cab"]) for _ in range(3**at)
    ]
    reference = support.reference("bert")
    special = [token.content for token in reference.get_added_tokens_decoder().values()]
    reference.train_from_iterator(
        texts, trainers.WordPieceTrainer(vocab_size=99, special_tokens=special, show_progress=False)
    )
    tokmap.train(texts, tmp_path / "out.json", like=support.tokenizer_json("bert"), vocab_size=99)
    ours = tokenizers.Tokenizer.from_file(str(tmp_path / "out.json"))
    assert [ours.encode(word).tokens for word in set(texts)] == [
        reference.encode(word).tokens for word in set(texts)
    ]
    assert ours.get_vocab_size() == reference.get_vocab_size(False)


def test_counts_past_32_bits():
    import numpy as np

    from tokmap._kernels import Merger

    words = np.array([0, 1, 1, 2], np.uint32), np.array([2, 2], np.uint32), np.array([9, 2**40], np.uint64)
    assert Merger(*words, 3).next_pair() == (1, 2, 2**40)


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["a"], {"like": "t5"}, "Unigram model cannot be trained"),
        (["a"], {"like": "gpt2", "vocab_size": 100}, "alone take 257 ids"),
        ([], {"like": "gpt2"}, "no text to learn from"),
        ("a text", {"like": "gpt2"}, "iterable of strings"),
    ],
)
def test_refusals(tmp_path, texts, options, message):
    options = {"vocab_size": 999} | options | {"like": support.compiled(options["like"])}
    with pytest.raises(tokmap.TokmapError, match=message):
        tokmap.train(texts, tmp_path / "out.json", **options)
    assert not [*tmp_path.iterdir()]
