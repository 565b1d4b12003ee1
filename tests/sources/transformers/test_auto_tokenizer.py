"""A folder without a tokenizer.json gives what transformers' AutoTokenizer gives for it."""

import dataclasses
import json

import pytest
import sentencepiece
from transformers import AutoTokenizer

import support
from source_samples import (
    TEXTS,
    hub_files,
    opened,
    rank_file,
    real_texts,
    small_ranks,
    trained_spm,
    vocab_and_merges,
    word_list,
    write,
    write_file,
)
from tokmap.errors import SourceError, UnsupportedError
from tokmap.sources import reader
from tokmap.sources.transformers import vocabularies
from tokmap.sources.transformers.names import class_names

DEBERTA_V3_CONFIGS = {
    "config.json": {"model_type": "deberta-v2", "max_position_embeddings": 512},
    "tokenizer_config.json": {"do_lower_case": False, "vocab_type": "spm"},
}
LLAMA = {"byte_fallback": True, "normalization_rule_name": "identity", "remove_extra_whitespaces": False}
SYMBOLS = {"user_defined_symbols": "<user>,<sep>", "control_symbols": "<ctl>"}
T5_IDS = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
ALBERT_IDS = {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1, "control_symbols": "[CLS],[SEP],[MASK]"}


def spm(name, model_type="unigram", **settings):
    return lambda: {name: trained_spm(model_type, **settings)}


VOCABULARIES = {
    "AlbertTokenizer": spm("spiece.model", **ALBERT_IDS),
    "BertTokenizer": lambda: {"vocab.txt": word_list()},
    "CamembertTokenizer": spm("sentencepiece.bpe.model"),
    "CLIPTokenizer": vocab_and_merges,
    "ConvBertTokenizer": lambda: {"vocab.txt": word_list()},
    "DebertaTokenizer": vocab_and_merges,
    "DebertaV2Tokenizer": spm("spm.model", **SYMBOLS),
    "GemmaTokenizer": spm("tokenizer.model", "bpe", **LLAMA, **SYMBOLS),
    "GPT2Tokenizer": vocab_and_merges,
    "GPTNeoXTokenizer": vocab_and_merges,
    "LlamaTokenizer": spm("tokenizer.model", "bpe", **LLAMA, **SYMBOLS),
    "MPNetTokenizer": lambda: {"vocab.txt": word_list()},
    "Qwen2Tokenizer": vocab_and_merges,
    "RobertaTokenizer": vocab_and_merges,
    "T5Tokenizer": spm("spiece.model", **T5_IDS),
    "TokenizersBackend": spm("tokenizer.model", "bpe", **LLAMA, **SYMBOLS),
    "XLMRobertaTokenizer": spm("sentencepiece.bpe.model"),
}
CONFIGS = {
    "defaults": {},
    "switched on": {
        "tokenizer_config.json": dict.fromkeys(
            (
                "add_bos_token",
                "add_eos_token",
                "add_prefix_space",
                "legacy",
                "do_lower_case",
                "keep_accents",
                "split_by_punct",
                "strip_accents",
            ),
            True,
        )
        | {
            "mask_token": "<mask>",
            "image_token": "<image>",
            "additional_special_tokens": ["<tool>"],
            "added_tokens_decoder": {
                "901": {"content": "<Added>", "normalized": True, "rstrip": True, "special": False},
                "900": {"content": "<tool>", "special": True, "lstrip": True},
                "5": {"content": "<renamed>", "special": True},
            },
        },
        "special_tokens_map.json": {"pad_token": "<ignored>"},
    },
    "switched off, with legacy files": {
        "tokenizer_config.json": dict.fromkeys(
            ("add_prefix_space", "legacy", "do_lower_case", "tokenize_chinese_chars", "trim_offsets"), False
        )
        | {"pad_token": {"__type": "AddedToken", "content": "<pad>", "single_word": True}},
        "special_tokens_map.json": {
            "mask_token": {"content": "<mask>", "lstrip": True, "normalized": True},
            "additional_special_tokens": ["<tool>"],
        },
        "added_tokens.json": {"<image>": 2001, "<Added>": 2000},
    },
}


def assert_as_transformers(folder, texts=TEXTS):
    reference = AutoTokenizer.from_pretrained(folder)
    backend = reference.backend_tokenizer
    tokenizer = opened(folder)
    for text in texts:
        ids = reference.encode(text, verbose=False)
        assert tokenizer.encode(text).tolist() == ids, text
        assert tokenizer.decode(ids) == backend.decode(ids), text
    pair, expected = tokenizer.encode_full(texts[0], pair=texts[1]), backend.encode(texts[0], texts[1])
    assert (pair.ids.tolist(), pair.type_ids.tolist()) == (expected.ids, expected.type_ids)
    added = [dataclasses.asdict(token) for token in tokenizer._model.read_spec().added_tokens]
    assert added == json.loads(backend.to_str())["added_tokens"]
    assert {
        f"{role}_token": token for role, token in tokenizer.role_to_token.items()
    } == reference.special_tokens_map


def folder_for(tmp_path, files, name, configs=None):
    configs = configs or {}
    settings = {"tokenizer_class": name} | configs.get("tokenizer_config.json", {})
    return write(tmp_path, files | configs | {"tokenizer_config.json": settings})


@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize("name", vocabularies.VOCABULARIES)
def test_each_class_under_each_kind_of_config(name, config, tmp_path):
    assert_as_transformers(folder_for(tmp_path, VOCABULARIES[name](), name, CONFIGS[config]))


@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
@pytest.mark.parametrize("settings", [{}, SYMBOLS, {"add_dummy_prefix": False}, LLAMA], ids=str)
def test_the_generic_class_follows_the_models_own_settings(settings, model_type, legacy, tmp_path):
    files = {"tokenizer.model": trained_spm(model_type, **settings)}
    configs = {"config.json": {"model_type": "mistral"}, "tokenizer_config.json": {"legacy": legacy}}
    assert_as_transformers(folder_for(tmp_path, files, "LlamaTokenizer", configs))


def test_a_role_token_that_is_normalized_gets_no_prefix(tmp_path):
    config = {
        "tokenizer_config.json": {
            "eos_token": {"__type": "AddedToken", "content": "</s>", "normalized": True}
        }
    }
    assert_as_transformers(
        folder_for(tmp_path, VOCABULARIES["TokenizersBackend"](), "TokenizersBackend", config)
    )


def test_a_rank_file_under_a_config(tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    decoder = {"271": {"content": "<s>", "special": True}, "274": {"content": "<tool>", "special": True}}
    settings = {
        "added_tokens_decoder": decoder,
        "bos_token": "<s>",
        "eos_token": "</s>",
        "add_bos_token": True,
    }
    files = {"tokenizer.model": rank_file(small_ranks())}
    assert_as_transformers(
        folder_for(tmp_path, files, "PreTrainedTokenizerFast", {"tokenizer_config.json": settings})
    )


@pytest.mark.parametrize(
    ("repo", "names"),
    [
        ("google-t5/t5-small", ["spiece.model", "tokenizer_config.json"]),
        ("FacebookAI/xlm-roberta-base", ["sentencepiece.bpe.model"]),
        ("google-bert/bert-base-uncased", ["vocab.txt", "tokenizer_config.json"]),
        ("FacebookAI/roberta-base", ["vocab.json", "merges.txt"]),
    ],
)
def test_published_folders(repo, names, tmp_path):
    assert_as_transformers(write(tmp_path, hub_files(repo, "config.json", *names)))


def test_deberta_v3_base(data, tmp_path):
    model = (data / "original" / "deberta_v3.spm.model").read_bytes()
    assert_as_transformers(write(tmp_path, {"spm.model": model} | DEBERTA_V3_CONFIGS), real_texts())


@pytest.mark.parametrize("model_type", ["llama", "mistral"])
def test_mistrals_model_file(model_type, data, tmp_path):
    files = {"tokenizer.model": (data / "original" / "mistral_v3.model").read_bytes()}
    configs = {"config.json": {"model_type": model_type}, "tokenizer_config.json": {"add_bos_token": True}}
    assert_as_transformers(folder_for(tmp_path, files, "LlamaTokenizer", configs), real_texts())


@pytest.mark.parametrize("name", ["mistral_v1.model", "mistral_v3.model", "deberta_v3.spm.model"])
def test_a_model_file_alone_gives_the_ids_of_sentencepiece(name, data):
    reference = sentencepiece.SentencePieceProcessor(model_file=str(data / "original" / name))
    tokenizer = opened(data / "original" / name)
    for text in (text for corpus in support.CORPORA for text in support.documents(corpus, 8)):
        assert tokenizer.encode(text, parse_special_tokens=False).tolist() == reference.encode(text)


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("bert", ["vocab.txt"]),
        ("bert_multilingual", ["vocab.txt"]),
        ("gpt2", ["vocab.json", "merges.txt"]),
        ("roberta", ["merges.txt", "vocab.json"]),
    ],
)
def test_a_vocabulary_alone_gives_its_models_ids_and_says_what_it_presumed(name, files, tmp_path, caplog):
    tokenizer = opened(write(tmp_path, hub_files(support.HUB_MODELS[name], *files)) / files[0])
    reference = support.reference(name)
    # Only RoBERTa's tokenizer.json knows that its mask swallows a space.
    for text in (text.replace(" <mask>", "<mask>") for text in TEXTS):
        assert tokenizer.encode(text).tolist() == reference.encode(text).ids
    assert "no config names the tokenizer's class" in caplog.text


@pytest.mark.parametrize("alias", [a for a, name in class_names.ALIASES.items() if name in VOCABULARIES])
def test_classes_that_are_another_by_a_different_name(alias, tmp_path):
    assert_as_transformers(folder_for(tmp_path, VOCABULARIES[class_names.ALIASES[alias]](), alias))


@pytest.mark.parametrize(
    ("files", "error", "message"),
    [
        (
            {"tokenizer_config.json": {"tokenizer_class": "MarianTokenizer"}},
            UnsupportedError,
            "MarianTokenizer",
        ),
        ({"config.json": {"model_type": "xlnet"}}, UnsupportedError, "XLNet"),
        (
            {"tokenizer_config.json": {"auto_map": {"AutoTokenizer": ["t.Own", None]}}},
            UnsupportedError,
            "t.Own",
        ),
        ({"tokenizer_config.json": {"split_special_tokens": True}}, UnsupportedError, "split_special_tokens"),
        ({"tokenizer_config.json": {"legacy": "yes"}}, SourceError, "legacy"),
        ({"config.json": {"model_type": "bert"}}, SourceError, "BertTokenizer reads vocab.txt"),
    ],
)
def test_refusals_name_the_cause(files, error, message, tmp_path):
    with pytest.raises(error, match=message):
        reader.read(write(tmp_path, {"tokenizer.model": trained_spm()} | files))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_type": "char"}, "character model"),
        ({"model_type": "word"}, "word model"),
        ({"treat_whitespace_as_suffix": True}, "treat_whitespace_as_suffix"),
    ],
)
def test_sentencepiece_features_with_no_equivalent_are_refused(settings, message, tmp_path):
    with pytest.raises(UnsupportedError, match=message):
        reader.read(write_file(tmp_path, "a.model", trained_spm(**settings)))


def test_a_config_cannot_ask_for_millions_of_placeholder_tokens(tmp_path):
    settings = {"added_tokens_decoder": {"2000000": {"content": "<far>"}}}
    files = {"tokenizer.model": rank_file(small_ranks()), "tokenizer_config.json": settings}
    with pytest.raises(UnsupportedError, match="added tokens; the limit is 262,144"):
        reader.read(write(tmp_path, files))
