"""The flat tokenizer.bin, written and read."""

import io
import json
import struct

import pytest

import support
from source_samples import TEXTS, byte_level, contents, every_format, flat_file, opened, write, write_file
from tokmap.errors import SourceError
from tokmap.format import flat_export
from tokmap.sources import reader


def read_sequentially(data):
    """The layout, as the Go loader reads it."""
    stream = io.BytesIO(data)

    def integer():
        return struct.unpack("<q", stream.read(8))[0]

    def string():
        return stream.read(integer()).decode()

    def entries():
        return {string(): integer() for _ in range(integer())}

    fields = integer(), entries(), entries(), json.loads(string())
    assert stream.read() == b""
    return fields


def assert_round_trip(spec, folder):
    again = reader.read(write_file(folder, "exported", flat_export.flat(spec)))
    again.info.source_format = spec.info.source_format
    spec.pipelines.pop("mistral", None)
    assert contents(again) == contents(spec)


def test_an_export_holds_the_references_vocabulary_in_the_sequential_layout():
    reference = support.reference("smollm2")
    length, vocab, special, config = read_sequentially(
        flat_export.flat(reader.read(support.HUB_MODELS["smollm2"]))
    )
    assert (length, vocab) == (8192, reference.get_vocab())
    assert special == {t.content: i for i, t in reference.get_added_tokens_decoder().items() if t.special}
    assert config["model"]["merges"] == json.loads(reference.to_str())["model"]["merges"]


@pytest.mark.parametrize("name", every_format())
def test_an_export_of_any_format_reads_back_the_same(name, tmp_path):
    files, options = every_format()[name]
    assert_round_trip(reader.read(write(tmp_path / "source", files), **options), tmp_path)


@pytest.mark.parametrize("name", ["t5", "bert", "roberta"])
def test_an_export_of_a_published_model_reads_back_the_same(name, tmp_path):
    assert_round_trip(reader.read(support.HUB_MODELS[name]), tmp_path)


@pytest.mark.parametrize("config", [None, "", "{}", '{"do_lower_case": true}'])
def test_a_file_with_no_config_is_refused_with_what_is_missing(config, tmp_path):
    with pytest.raises(SourceError, match=r"no config.*merges or scores.*normalizer.*--config"):
        reader.read(write_file(tmp_path, "tokenizer.bin", flat_file({"a": 0}, {}, config)))


@pytest.mark.parametrize("kind", ["tokenizer.json", "Hub id", "pipeline only"])
def test_a_file_with_no_config_takes_it_from_the_option(kind, tmp_path):
    reference = support.reference("bert")
    pipeline = json.loads(reference.to_str())
    del pipeline["model"]["vocab"]
    config = {
        "tokenizer.json": support.tokenizer_json("bert"),
        "Hub id": support.HUB_MODELS["bert"],
        "pipeline only": write_file(tmp_path, "pipeline.json", pipeline),
    }[kind]
    reference.add_special_tokens(["<tool>"])
    data = flat_file(reference.get_vocab(), {"[CLS]": 101, "<tool>": 30522}, max_length=77)
    tokenizer = opened(write_file(tmp_path, "tokenizer.bin", data), config=config)
    assert [tokenizer.encode(text).tolist() for text in TEXTS] == [
        reference.encode(text).ids for text in TEXTS
    ]
    assert tokenizer.max_length == 77


def test_the_config_of_another_tokenizer_is_refused(tmp_path):
    vocab = byte_level()["model"]["vocab"]
    vocab["a"], vocab["b"] = vocab["b"], vocab["a"]
    config = write_file(tmp_path, "tokenizer.json", byte_level())
    with pytest.raises(SourceError, match="is 'a' in it, but 'b' in its config"):
        reader.read(write_file(tmp_path, "flat", flat_file(vocab, {})), config=config)


@pytest.mark.parametrize(
    "change", [lambda data: data[:100], lambda data: data[:-1], lambda data: data + b"x"]
)
def test_a_cut_or_extended_file_is_refused(change, tmp_path):
    (data,) = every_format()["flat"][0].values()
    with pytest.raises(SourceError, match="damaged flat file"):
        reader.read(write_file(tmp_path, "flat", change(data)))


def test_an_export_refuses_the_engines_ids_where_it_lacks_what_decides_them(tmp_path):
    decoder = {"0": {"content": "<|endoftext|>", "special": True, "rstrip": True}}
    files = {"tokenizer.json": byte_level(), "tokenizer_config.json": {"added_tokens_decoder": decoder}}
    spec = reader.read(write(tmp_path / "source", files))
    assert "added_tokens" in spec.info.engine.differences
    again = reader.read(write_file(tmp_path, "exported", flat_export.flat(spec)))
    assert "compile it again" in again.info.engine.refusal
