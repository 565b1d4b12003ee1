"""A compiled model's pipelines, and its digest."""

from pathlib import Path

import pytest
import sentencepiece

import tokmap
from source_samples import TEXTS, byte_level, opened, tekken, trained_spm, write
from tokmap import loading

RELEASED = Path(__file__).parents[1] / "released"
PREFIXED = {"tokenizer_config.json": {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}}


def model_of(folder, files):
    return opened(write(folder, {"tokenizer.json": byte_level()} | files))._model


def test_each_caller_gets_its_own_pipeline_unless_one_is_named(tmp_path):
    model = model_of(tmp_path, PREFIXED)

    def ids(view):
        return [pipeline.encode("the").tolist() for pipeline in (view, view.engine_pipeline)]

    file, engine = model.encode("the").tolist(), model.encode(" the").tolist()
    assert file != engine
    assert ids(model.pipeline("file")) == [file, file]
    assert ids(model.pipeline("engine")) == [engine, engine]
    assert ids(model.pipeline(None, "hf")) == ids(model) == [file, engine]
    with pytest.raises(tokmap.InputError, match="ids_of"):
        model.pipeline("vllm")


def test_a_second_pipeline_shares_the_tables(tmp_path):
    one, two = model_of(tmp_path / "one", {}), model_of(tmp_path / "two", PREFIXED)
    assert one.engine_pipeline is one
    assert len(two.file.image) < len(one.file.image) + 8192


@pytest.mark.parametrize("weights", [False, True])
def test_mistrals_own_file_is_the_engines_with_its_weights_or_in_its_mode(weights, tmp_path):
    spm = trained_spm("bpe", byte_fallback=True, normalization_rule_name="identity", control_symbols="<ctl>")
    model = model_of(
        tmp_path, {"tokenizer.model.v7m1": spm} | ({"consolidated.safetensors": ""} if weights else {})
    )
    reference = sentencepiece.SentencePieceProcessor(model_proto=spm)
    assert (model.info.mistral.version, model.engine_pipeline is model) == (7, not weights)
    assert model.pipeline(None, "hf").engine_pipeline.vocab_size == model.vocab_size
    for text in TEXTS:
        assert model.pipeline("engine", "mistral").encode(text).tolist() == reference.encode(
            text, add_bos=True
        )


def test_a_mistral_file_that_cannot_be_read_refuses_only_its_own_pipeline(tmp_path):
    model = model_of(tmp_path, {"tekken.json": tekken("next"), "consolidated.safetensors": ""})
    assert len(model.encode("a")) == 1
    with pytest.raises(tokmap.UnsupportedError, match=r"tekken\.json: .*its version, 'next'"):
        model.pipeline("engine")


def test_the_digest_follows_the_tokenizer_and_its_templates_alone(tmp_path):
    changes = [
        {},
        {"chat_template.jinja": "a"},
        {"chat_template.jinja": "b"},
        PREFIXED,
        {"added_tokens.json": {"<a>": 500}},
    ]
    digests = [model_of(tmp_path / str(at), files).digest for at, files in enumerate(changes)]
    assert len(set(digests)) == len(digests)
    assert model_of(tmp_path / "same", {"generation_config.json": {"top_k": 1}}).digest == digests[0]


@pytest.mark.filterwarnings("ignore:.*rebuilt")
def test_a_released_file_has_the_digest_of_its_source():
    assert loading.open_compiled(RELEASED / "v1-bpe.tok").digest == opened(RELEASED / "v1-bpe")._model.digest
