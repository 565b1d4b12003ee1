"""A folder's engine pipeline is the pipeline that AutoTokenizer builds, copied as vLLM copies it."""

import copy
import functools
import json

import pytest
import tokenizers
from transformers import AutoTokenizer

import support
from source_samples import PROSE, byte_level, hub_files, opened, trained_spm, word_list, write
from tokmap.errors import UnsupportedError
from tokmap.sources import equivalence, reader
from tokmap.sources.formats import sentencepiece, tokenizer_json
from tokmap.sources.transformers.classes import CLASSES
from tokmap.sources.transformers.names import class_names, model_types

SPECIALS = ["<pad>", "</s>", "<unk>", "<s>", "<|startoftranscript|>", "<|notimestamps|>", "[CLS]", "[SEP]"]
UNIGRAM = "Albert Barthez BigBird Camembert DebertaV2 FNet RemBert T5 VideoPrism XGLM XLMRoberta XLNet"
SETTINGS = (
    *("add_bos_token", "add_eos_token", "add_prefix_space", "legacy", "do_lower_case", "keep_accents"),
    *("split_by_punct", "strip_accents", "tokenize_chinese_chars", "trim_offsets", "clean_text"),
)
CONFIGS = {
    "defaults": {},
    "switched on": {
        "tokenizer_config.json": dict.fromkeys(SETTINGS, True)
        | {
            "split_special_tokens": True,
            "mask_token": "<mask>",
            "eos_token": "</s>",
            "image_token": "<image>",
            "additional_special_tokens": ["<tool>"],
            "added_tokens_decoder": {
                "901": {"content": "<Added>", "normalized": True, "rstrip": True, "special": False},
                "900": {"content": "<tool>", "special": True, "lstrip": True},
                "1": {"content": "</s>", "special": True, "rstrip": True},
                "4": {"content": "<|startoftranscript|>", "special": True},
                "5": {"content": "<|notimestamps|>", "special": True},
            },
        }
    },
    "switched off, with legacy files": {
        "tokenizer_config.json": dict.fromkeys(SETTINGS, False)
        | {"pad_token": {"__type": "AddedToken", "content": "<PAD>", "single_word": True}},
        "special_tokens_map.json": {
            "mask_token": {"content": "<mask>", "lstrip": True, "normalized": True},
            "additional_special_tokens": ["<tool>"],
        },
        "added_tokens.json": {"<image>": 2001, "<Added>": 2000},
    },
}


@functools.cache
def pipeline(model, bare):
    """A tokenizer.json with steps that no class has, and with a post-processor unless it is `bare`."""
    if model == "Unigram":
        pieces = sentencepiece.parse(trained_spm())
        scored = [(token, 0.0) for token in SPECIALS] + [*zip(pieces.pieces, pieces.scores, strict=True)][3:]
        tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram(scored, 2))
        charsmap = tokenizers.normalizers.Precompiled(pieces.normalizer.precompiled_charsmap)
        tokenizer.normalizer = tokenizers.normalizers.NFKD() if bare else charsmap
    else:
        tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=True))
        trainer = tokenizers.trainers.BpeTrainer(vocab_size=200, special_tokens=SPECIALS, show_progress=False)
        tokenizer.train_from_iterator(PROSE[:100], trainer)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(SPECIALS)
    tokenizer.add_tokens([tokenizers.AddedToken("<own>", lstrip=True)])
    if not bare:
        tokenizer.post_processor = tokenizers.processors.BertProcessing(("<pad>", 0), ("<unk>", 2))
        tokenizer.enable_padding(pad_token="<fill>")
    return tokenizer.to_str()


def folder_for(folder, document, name, files=None):
    files = files or {}
    settings = {"tokenizer_class": name} | files.get("tokenizer_config.json", {})
    return write(folder, {"tokenizer.json": document} | files | {"tokenizer_config.json": settings})


def assert_as_transformers(folder):
    reference = AutoTokenizer.from_pretrained(folder)
    spec = reader.read(folder)
    assert spec.info.engine.refusal is None
    ours = spec.pipelines.get("engine", spec)
    saved = reference.backend_tokenizer.to_str().encode()
    theirs = tokenizer_json.read(saved, json.loads(saved))
    theirs.parses_special_tokens = not reference.split_special_tokens
    theirs.info.roles = {key.removesuffix("_token"): t for key, t in reference.special_tokens_map.items()}
    before = copy.copy(theirs)
    for part in equivalence.reconcile(ours, theirs):
        holders = (ours.info, before.info) if part == "roles" else (ours, before)
        assert getattr(holders[0], part) == getattr(holders[1], part), part
    return spec


@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize("name", [*CLASSES, *class_names.ALIASES])
def test_each_class_under_each_kind_of_config(name, config, tmp_path):
    model = "Unigram" if name.removesuffix("Tokenizer") in UNIGRAM.split() else "BPE"
    assert_as_transformers(folder_for(tmp_path, pipeline(model, "off" in config), name, CONFIGS[config]))


@pytest.mark.parametrize(
    ("model_type", "declared"),
    [
        ("llama", "LlamaTokenizerFast"),
        ("llama", "GPT2Tokenizer"),
        ("llama", "NoSuchTokenizer"),
        ("llama", None),
        ("qwen2", "LlamaTokenizerFast"),
        ("qwen3", "PreTrainedTokenizerFast"),
        ("qwen3", "GPT2TokenizerFast"),
        ("qwen3", "LlamaTokenizer"),
        ("qwen3_5", "Qwen2Tokenizer"),
        ("phi3", "GPT2Tokenizer"),
        ("cohere", None),
    ],
)
def test_the_class_follows_from_both_configs(model_type, declared, tmp_path):
    document = byte_level() | {"normalizer": {"type": "NFKD"}}
    assert_as_transformers(
        folder_for(tmp_path, document, declared, {"config.json": {"model_type": model_type}})
    )


@pytest.mark.parametrize("name", ["gpt2", "bert", "roberta", "t5", "minilm"])
def test_most_published_models_have_one_pipeline(name):
    spec = reader.read(support.HUB_MODELS[name])
    assert (spec.info.engine.differences, spec.info.engine.refusal, spec.pipelines) == ([], None, {})


def both(folder, text, add_special_tokens=False):
    """The file's ids and the engine's, each checked against its own library."""
    model = opened(folder)._model
    ours = [pipeline.encode(text, add_special_tokens).tolist() for pipeline in (model, model.engine_pipeline)]
    file = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert ours[0] == file.encode(text, add_special_tokens=add_special_tokens).ids
    assert ours[1] == AutoTokenizer.from_pretrained(folder).encode(
        text, add_special_tokens=add_special_tokens
    )
    assert ours[0] != ours[1]
    return ours


def hub_pipeline(name):
    return json.loads(support.tokenizer_json(name).read_bytes())


def test_smollm2_loses_its_split_of_digits(tmp_path):
    files = hub_files(support.HUB_MODELS["smollm2"], "config.json", "tokenizer.json", "tokenizer_config.json")
    file, engine = both(write(tmp_path, files), "Steps:\n\n1. Go")
    assert (file[1:4], engine[1:5]) == ([42, 1116, 33], [42, 198, 198, 33])


def test_llama_adds_no_marker_after_a_special_token(tmp_path):
    spm = write(tmp_path / "spm", {"tokenizer.model": trained_spm("bpe", byte_fallback=True)})
    document = json.loads(AutoTokenizer.from_pretrained(folder_for_spm(spm)).backend_tokenizer.to_str())
    marker = [
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ]
    document |= {"normalizer": {"type": "Sequence", "normalizers": marker}, "pre_tokenizer": None}
    folder = folder_for(
        tmp_path / "m", document, "LlamaTokenizer", {"tokenizer_config.json": {"legacy": False}}
    )
    file, engine = both(folder, "<s>the")
    vocab = document["model"]["vocab"]
    assert file[1] == vocab["▁the"] != engine[1]


def folder_for_spm(folder):
    return write(folder, {"tokenizer_config.json": {"tokenizer_class": "LlamaTokenizer"}})


def test_a_class_brings_its_own_pattern(tmp_path):
    document = byte_level()
    vocab = document["model"]["vocab"]
    vocab["xÌ"] = len(vocab)
    document["model"]["merges"].append(["x", "Ì"])
    qwen3_5 = AutoTokenizer.from_pretrained(folder_for(tmp_path / "a", document, "Qwen3_5Tokenizer"))
    file, engine = both(
        folder_for(tmp_path / "b", qwen3_5.backend_tokenizer.to_str(), "Qwen2Tokenizer"), "x\u0301"
    )
    assert vocab["xÌ"] in file and vocab["xÌ"] not in engine


@pytest.mark.parametrize("name", ["PreTrainedTokenizerFast", "GPT2Tokenizer"])
def test_the_configs_flags_of_a_token_win(name, tmp_path):
    document = byte_level()
    document["added_tokens"].append(document["added_tokens"][0] | {"content": "<e>", "id": 500})
    decoder = {"500": {"content": "<e>", "special": True, "rstrip": True}}
    folder = folder_for(
        tmp_path, document, name, {"tokenizer_config.json": {"added_tokens_decoder": decoder}}
    )
    assert [*map(len, both(folder, "a<e>\nb"))] == [4, 3]


def test_roberta_takes_its_prefix_space_and_post_processor_from_the_class(tmp_path):
    document = hub_pipeline("roberta") | {"post_processor": None}
    files = {"tokenizer_config.json": {"add_prefix_space": True}}
    assert both(folder_for(tmp_path, document, "RobertaTokenizer", files), "Hello", True) == [
        [31414],
        [0, 20920, 2],
    ]


def test_bert_lowercases_as_its_config_says(tmp_path):
    document = hub_files("google-bert/bert-base-cased", "tokenizer.json")["tokenizer.json"]
    files = {"tokenizer_config.json": {"do_lower_case": True}}
    assert both(folder_for(tmp_path, document, "BertTokenizer", files), "A") == [[138], [170]]


def test_bert_keeps_accents_as_its_config_says(tmp_path):
    file = tokenizers.BertWordPieceTokenizer(str(write(tmp_path, {"vocab.txt": word_list()}) / "vocab.txt"))
    files = {"tokenizer_config.json": {"strip_accents": False}}
    assert both(folder_for(tmp_path, file.to_str(), "BertTokenizer", files), "é")[1] == [1]


def test_split_special_tokens_makes_them_text(tmp_path):
    files = {"tokenizer_config.json": {"split_special_tokens": True}}
    file, engine = both(folder_for(tmp_path, byte_level(), "PreTrainedTokenizerFast", files), "<|endoftext|>")
    assert file == [0] and 0 not in engine


@pytest.mark.parametrize(
    ("model", "sequence", "fixed"),
    [
        ({"model_type": "mistral"}, True, True),
        ({"model_type": "mistral", "transformers_version": "4.57.1"}, False, True),
        ({"model_type": "mistral", "transformers_version": "5.0.0"}, True, False),
        ({"model_type": "llama"}, True, False),
    ],
)
def test_fix_mistral_regex_replaces_an_old_mistrals_pattern(model, sequence, fixed, tmp_path):
    document = byte_level()
    document["model"]["vocab"] |= {f"<{id}>": id for id in range(len(document["model"]["vocab"]), 100_001)}
    if sequence:
        steps = [{"type": "Whitespace"}, document["pre_tokenizer"]]
        document["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    files = {"config.json": model, "tokenizer_config.json": {"fix_mistral_regex": True}}
    spec = assert_as_transformers(folder_for(tmp_path, json.dumps(document), "TokenizersBackend", files))
    assert ("pre_tokenizers" in spec.info.engine.differences) == fixed


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tokenizer_class": "NllbTokenizerFast"}, "its tokenizer class is NllbTokenizer"),
        ({"auto_map": {"AutoTokenizer": ["t.Own", None]}}, "t.Own"),
        ({"tokenizer_class": "T5Tokenizer"}, "needs a Unigram model"),
        ({"tokenizer_class": "LlamaTokenizer", "fast_tokenizer_files": ["tokenizer.4.json"]}, "by version"),
        (
            {"tokenizer_class": "BertTokenizer", "added_tokens_decoder": {"9": {"content": "\u200b"}}},
            "normalizes to nothing",
        ),
    ],
)
def test_a_refusal_is_of_the_engines_pipeline_alone(settings, cause, tmp_path):
    model = opened(
        write(tmp_path, {"tokenizer.json": byte_level(), "tokenizer_config.json": settings})
    )._model
    expected = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode("a call").ids
    assert model.pipeline("file").engine_pipeline.encode("a call").tolist() == expected
    with pytest.raises(UnsupportedError, match=cause):
        model.pipeline("engine")


def test_classes_are_chosen_by_transformers_tables():
    from transformers.convert_slow_tokenizer import SLOW_TO_FAST_CONVERTERS
    from transformers.models.auto import tokenization_auto as auto

    names = {
        key: name.removesuffix("Fast").replace("MistralCommonBackend", "TokenizersBackend")
        for key, name in auto.TOKENIZER_MAPPING_NAMES.items()
        if name
    }
    assert names == model_types.REGISTERED
    overruling = auto.MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS
    assert {key for key in overruling if names[key] != "TokenizersBackend"} == class_names.OVERRULING
    assert sorted(class_names.GENERIC_HUB_IDS) == sorted(auto.MODEL_IDS_TO_TOKENIZERS_BACKEND)
    former = {
        name for name in SLOW_TO_FAST_CONVERTERS if name not in {*model_types.EXISTING, *class_names.ALIASES}
    }
    assert not {name: found for name in former if (found := auto.tokenizer_class_from_name(name))}
