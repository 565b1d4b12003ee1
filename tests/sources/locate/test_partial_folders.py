"""A file that is named inside a model's folder, and a folder that was copied without its weights."""

import json

import pytest
import tokenizers
from transformers import AutoTokenizer

import tokmap
from source_samples import TEXTS, byte_level, every_format, opened, tekken, write
from tokmap.sources import reader

SETTINGS = {
    "tokenizer_class": "GPT2Tokenizer",
    "add_prefix_space": True,
    "additional_special_tokens": ["<tool>"],
    "chat_template": "{{ messages[0].content + eos_token }}",
}


def test_a_named_file_keeps_its_own_ids_and_has_its_folders_for_the_engine(tmp_path):
    write(tmp_path, {"tokenizer.json": byte_level(), "tokenizer_config.json": SETTINGS})
    tokenizer, engine = opened(tmp_path / "tokenizer.json"), AutoTokenizer.from_pretrained(tmp_path)
    file = tokenizers.Tokenizer.from_str(json.dumps(byte_level()))
    for text in TEXTS:
        chat = [{"role": "user", "content": text}]
        assert tokenizer.encode(text).tolist() == file.encode(text).ids
        assert tokenizer.encode_chat(chat).tolist() == engine.apply_chat_template(chat)["input_ids"]


def test_so_has_a_sentencepiece_model(tmp_path):
    write(tmp_path, every_format()["folder"][0])
    model, engine = opened(tmp_path / "tokenizer.model")._model, AutoTokenizer.from_pretrained(tmp_path)
    for text in TEXTS:
        assert model.engine_pipeline.encode(text).tolist() == engine.encode(text)


def test_the_cache_follows_the_configs_beside_a_file(tmp_path):
    for length in 5, 6:
        write(
            tmp_path, {"tokenizer.json": byte_level(), "tokenizer_config.json": {"model_max_length": length}}
        )
        assert tokmap.load(tmp_path / "tokenizer.json").max_length == length


@pytest.mark.parametrize(
    ("name", "beside"),
    [("other.json", {"tokenizer_config.json": SETTINGS}), ("tokenizer.json", {"config.json": "["})],
)
def test_configs_that_are_not_the_files_are_left_out(name, beside, tmp_path):
    assert reader.read(write(tmp_path, {name: byte_level()} | beside) / name).info.tokenizer_config == {}


def test_a_folder_that_cannot_be_reproduced_refuses_only_the_engines_ids(tmp_path):
    files = every_format()["sentencepiece"][0] | {
        "tokenizer_config.json": {"tokenizer_class": "PegasusTokenizer"}
    }
    model = opened(write(tmp_path, files) / "spiece.model")._model
    assert len(model.encode("the"))
    with pytest.raises(tokmap.UnsupportedError, match="Pegasus"):
        model.pipeline("engine")


@pytest.mark.parametrize(
    ("names", "is_mistrals"),
    [
        ("config.json params.json", True),
        ("config.json params.json model.safetensors.index.json", True),
        ("config.json params.json model.safetensors", False),
        ("config.json", False),
        ("", None),
    ],
)
def test_a_mistral_folder_without_its_weights(names, is_mistrals, tmp_path):
    files = {"tokenizer.json": byte_level(), "tekken.json": tekken(), "tokenizer_config.json": SETTINGS}
    tokenizer = opened(write(tmp_path, files | {name: {} for name in names.split()}))

    def ids(mode):
        return tokenizer.encode_chat([{"role": "user", "content": "the"}], tokenizer_mode=mode).tolist()

    assert ids("mistral") != ids("hf")
    if is_mistrals is None:
        with pytest.raises(tokmap.UnsupportedError, match="--tokenizer-mode mistral or hf"):
            ids("auto")
    else:
        assert ids("auto") == ids("mistral" if is_mistrals else "hf")
