"""A compiled model's pipelines, and its digest."""

import dataclasses
import json
from pathlib import Path

import pytest
import sentencepiece
from click.testing import CliRunner

import tokmap
from source_samples import TEXTS, byte_level, opened, tekken, trained_spm, write
from tokmap import loading
from tokmap.cli.inspect import inspect
from tokmap.format import container, spec_sections
from tokmap.spec import ModelInfo, Spec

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


def test_the_digest_follows_all_that_decides_ids_and_not_where_the_source_was(tmp_path):
    changes = [
        {},
        {"chat_template.jinja": "a"},
        {"chat_template.jinja": "b"},
        PREFIXED,
        {"added_tokens.json": {"<a>": 500}},
        {"config.json": {"architectures": ["DeepseekV32ForCausalLM"]}},
        {"config.json": {"architectures": ["DeepseekV4ForCausalLM"]}},
        {"config.json": {"model_type": "gpt_oss"}},
        {"config.json": {"max_position_embeddings": 9}},
        {"preprocessor_config.json": {"patch_size": 14}},
        {"preprocessor_config.json": {"patch_size": 16}},
        {"tekken.json": tekken("v3"), "consolidated.safetensors": ""},
        {"tekken.json": tekken("v7"), "consolidated.safetensors": ""},
    ]
    digests = [model_of(tmp_path / str(at), files).digest for at, files in enumerate(changes)]
    assert len(set(digests)) == len(digests)
    assert model_of(tmp_path / "same", {"special_tokens_map.json": {}}).digest == digests[0]


def test_every_field_of_a_spec_is_stored_and_digested(tmp_path):
    stored = {field.name for field in dataclasses.fields(spec_sections.Components)}
    assert {field.name for field in dataclasses.fields(Spec)} - stored == {
        "vocab",
        "merges",
        "scores",
        "pipelines",
    }
    file = model_of(tmp_path, {}).file
    sections = {name: file.section(name) for name in container.SPEC_SECTIONS}
    settings = json.loads(sections["settings"])
    assert list(settings["info"]) == [field.name for field in dataclasses.fields(ModelInfo)]

    def digest(**info):
        changed = json.dumps(settings | {"info": settings["info"] | info}).encode()
        file.stand_in(*container.pack(sections | {"settings": changed}, {}))
        return spec_sections.digest(file)

    assert digest() == digest(hub_id="a/b", source_digest="1", code_digest="2", options=None)
    assert (
        len({digest(), digest(sorts_tools=True), digest(vision={"a": 1}), digest(generation={"a": 1})}) == 4
    )


@pytest.mark.filterwarnings("ignore:.*rebuilt")
@pytest.mark.parametrize("name", ["v1-bpe", "v1-prefixed"])
def test_a_released_file_has_the_digest_of_its_source(name):
    source = RELEASED / name.replace("prefixed", "sides")
    assert loading.open_compiled(RELEASED / f"{name}.tok").digest == opened(source)._model.digest


@pytest.mark.parametrize(
    ("template", "fault"),
    [
        ("{% for m in messages %}{{ m.con", "not valid (line 1)"),
        ("{{ 1 | nope }}", "nope"),
        ("\n", "is empty"),
    ],
)
def test_compile_and_inspect_say_that_a_template_is_broken(template, fault, tmp_path, caplog):
    assert model_of(tmp_path, {"chat_template.jinja": "{{ 1 }}"}).broken_templates() == []
    assert not caplog.text
    (problem,) = model_of(tmp_path, {"additional_chat_templates/rag.jinja": template}).broken_templates()
    assert problem.startswith("the chat template 'rag' is broken") and fault in problem
    assert problem in caplog.text
    assert fault in CliRunner().invoke(inspect, [str(tmp_path)]).output


def test_a_templates_byte_order_mark_is_in_the_prompt_as_in_transformers(tmp_path):
    from transformers import AutoTokenizer

    write(
        tmp_path,
        {"tokenizer.json": byte_level(), "chat_template.jinja": "\ufeff{{ messages[0].content }}\r\n."},
    )
    chat = [{"role": "user", "content": "the"}]
    expected = AutoTokenizer.from_pretrained(write(tmp_path, PREFIXED)).apply_chat_template(chat)["input_ids"]
    assert opened(tmp_path).encode_chat(chat).tolist() == expected
