"""A trained tokenizer as a folder, a .tok file or a lone JSON file, against transformers."""

import json
import re

import pytest
import tokenizers
from transformers import AutoTokenizer

import support
import tokmap
from cli.test_commands import run
from source_samples import byte_level, write

CHAT = [{"role": "user", "content": "Héllo there"}, {"role": "assistant", "content": "Hi <new>"}]
TEXT = "The  quick <mask> brown fox, 世界"
SMOLLM2 = support.HUB_MODELS["smollm2"]


def texts():
    return [text[:2000] for text in support.documents("english", 20)]


def kept(tokenizer):
    """What train_new_from_iterator keeps beside the pipeline."""
    names = "special_tokens_map", "chat_template", "model_max_length", "padding_side", "truncation_side"
    facts = {name: getattr(tokenizer, name) for name in (*names, "clean_up_tokenization_spaces")}
    return facts | {"class": type(tokenizer), "special": set(tokenizer.all_special_tokens)}


def opened(source, folder):
    tokmap.compile(source, folder / "opened.tok")
    return tokmap.Tokenizer.open(folder / "opened.tok", ids_of="engine")


@pytest.mark.parametrize("name", ["smollm2", *support.only_in_full(["gpt2", "roberta", "bert"])])
def test_a_folder_keeps_what_transformers_keeps(name, tmp_path):
    source, folder = support.HUB_MODELS[name], tmp_path / "new"
    # tokmap trains on the file's pipeline. SmolLM2's splits digits, and transformers' own does not.
    corpus = [re.sub(r"\d", "", text) for text in texts()]
    tokmap.train(corpus, f"{folder}/", like=source, vocab_size=700, special_tokens=["<new>"])
    AutoTokenizer.from_pretrained(source).train_new_from_iterator(
        corpus, 700, new_special_tokens=["<new>"], show_progress=False
    ).save_pretrained(tmp_path / "theirs")
    ours, theirs = AutoTokenizer.from_pretrained(folder), AutoTokenizer.from_pretrained(tmp_path / "theirs")
    assert kept(ours) == kept(theirs)
    assert len(ours) == 700
    # The reference's WordPiece differs from run to run.
    if name != "bert":
        assert ours(TEXT) == theirs(TEXT)
    tokenizer = opened(folder, tmp_path)
    assert tokenizer.encode(TEXT).tolist() == ours.encode(TEXT)
    assert tokenizer.max_length == ours.model_max_length
    assert {
        f"{role}_token": each for role, each in tokenizer.role_to_token.items()
    } == ours.special_tokens_map


def test_an_extension_keeps_its_chat_in_every_output_that_can(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"a.txt": "\n".join(texts()), "new/added_tokens.json": {"<old>": 5}}))
    command = "train", "a.txt", "--extend", support.compiled("smollm2"), "--vocab-size", 49_200
    for output in "new", "mine.tok", "mine.json":
        run(*command, "-o", output)
    new, old = AutoTokenizer.from_pretrained("new"), AutoTokenizer.from_pretrained(SMOLLM2)
    assert kept(new) == kept(old) and len(new) == 49_200
    assert new(["a", "a b c"], padding=True)["input_ids"][0][-1] == old.pad_token_id
    for tokenizer in opened("new", tmp_path), tokmap.Tokenizer.open("mine.tok"):
        expected = new.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=False)
        assert tokenizer.encode_chat(CHAT).tolist() == expected
        assert (tokenizer.max_length, tokenizer.role_to_token["eos"]) == (8192, "<|im_end|>")
    lone = opened("mine.json", tmp_path)
    assert lone.role_to_id["eos"] == old.eos_token_id
    assert tokenizers.Tokenizer.from_file("mine.json").encode(TEXT).ids == lone.encode(TEXT).tolist()


def test_named_templates_are_kept_and_the_sources_code_is_not(tmp_path):
    templates = [{"name": "default", "template": "{{ 1 }}"}, {"name": "tool_use", "template": "{{ 2 }}"}]
    settings = {"chat_template": templates, "auto_map": {"AutoTokenizer": ["own.Own", None]}}
    settings |= {
        "tokenizer_class": "Own",
        "pad_token_id": 999,
        "extra_special_tokens": {"image_token": "<i>"},
    }
    source = write(tmp_path / "old", {"tokenizer.json": byte_level(), "tokenizer_config.json": settings})
    tokmap.train(["a b"], f"{tmp_path}/new/", like=source, vocab_size=300, special_tokens=["<new>"])
    new = AutoTokenizer.from_pretrained(tmp_path / "new")
    assert new.chat_template == {"default": "{{ 1 }}", "tool_use": "{{ 2 }}"}
    assert new.image_token == "<i>" and "<new>" in new.all_special_tokens
    assert "pad_token_id" not in json.loads((tmp_path / "new" / "tokenizer_config.json").read_text())


@pytest.mark.parametrize(
    ("files", "output", "message"),
    [
        ({"chat_template.jinja": "{{ 1 }}"}, "", "would become the new tokenizer's template"),
        ({"tokenizer_config.json": {"eos_token": "a"}}, "tokenizer.json", "another EOS, 'a'"),
        ({"file": ""}, "file/", "it is not a folder"),
        ({"file": ""}, "no/such/", "its folder is missing"),
    ],
)
def test_a_place_that_would_spoil_the_result_is_refused_before_training(tmp_path, files, output, message):
    source = write(tmp_path, {"source.json": byte_level()}) / "source.json"
    folder, corpus = write(tmp_path / "out", files), iter(["unread"])
    with pytest.raises(tokmap.FileError, match=message):
        tokmap.train(corpus, f"{folder}/{output}", like=source, vocab_size=300)
    assert [*corpus] == ["unread"] and [path.name for path in folder.iterdir()] == [*files]
