"""Extending a vocabulary, as tokenizers then reads it."""

import json

import pytest
import tokenizers

import support
import tokmap


@pytest.mark.parametrize(
    "name", ["gpt2", "roberta", "mistral_v1", "bert", *support.only_in_full(["llama3", "gemma4"])]
)
def test_it_keeps_every_id_and_every_new_token_is_reached(name, tmp_path):
    texts, output = [text[:3000] for text in support.documents("multilingual", 90)], tmp_path / "out.json"
    learned, held = texts[::3] + texts[1::3], texts[2::3]
    old = support.reference(name)
    size = old.get_vocab_size()
    result = tokmap.train(
        learned,
        output,
        extend=support.compiled(name),
        vocab_size=size + 1500,
        held_out=held,
        special_tokens=["<new>"],
    )
    new = tokenizers.Tokenizer.from_file(str(output))
    assert new.get_vocab_size() == size + 1500 == result.vocab_size
    assert old.get_vocab().items() <= new.get_vocab().items()
    before, after = (json.loads(each.to_str())["model"].get("merges", []) for each in (old, new))
    assert after[: len(before)] == before
    assert new.encode("<new>", add_special_tokens=False).ids[-1] == size

    for id in range(size + 1, size + 1500):
        token = new.id_to_token(id)

        if not (name == "bert" and token.startswith("##")):
            assert [found.id for found in new.model.tokenize(token)] == [id], token

    def rate(tokenizer):
        tokens = sum(map(len, tokenizer.encode_batch(held, add_special_tokens=False)))
        return tokens / sum(len(text.encode()) for text in held)

    assert (result.tokens_per_byte_before, result.tokens_per_byte_after) == (rate(old), rate(new))
    assert rate(new) < rate(old) or name == "bert"


def test_the_sample_that_is_measured_is_not_learned(tmp_path):
    """Each text has a word of its own, which becomes a token only if that text is learned."""
    words = [f"zq{''.join(chr(97 + int(digit)) for digit in f'{at:03}')}" for at in range(200)]
    result = tokmap.train(
        words * 2, tmp_path / "out.json", extend=support.compiled("gpt2"), vocab_size=60_000
    )
    new = tokenizers.Tokenizer.from_file(str(tmp_path / "out.json"))
    assert sum(len(word) for word in words if len(new.encode(word)) > 1) == result.held_out_bytes > 0


def test_a_size_that_leaves_no_room_is_refused(tmp_path):
    with pytest.raises(tokmap.InputError, match="50,257 ids already"):
        tokmap.train(["a"], tmp_path / "out.json", extend=support.compiled("gpt2"), vocab_size=1000)
