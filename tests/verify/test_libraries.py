"""tokmap verify, on a file alone and against a source."""

import sys

import pytest
from click.testing import CliRunner

import tokmap
from source_samples import PROSE, byte_level, every_format, write, write_file
from tokmap.cli import main

LIBRARIES = {
    "tokenizer.json": "tokenizers",
    "sentencepiece": "sentencepiece",
    "folder": "transformers",
    "tiktoken": "tiktoken",
    "tekken": "tiktoken",
    "vocab.txt": "transformers",
    "vocab.json": "transformers",
}


def verify(*arguments):
    return CliRunner().invoke(main, ["verify", *map(str, arguments)], catch_exceptions=False)


def compiled(folder, name):
    files, options = every_format()[name]
    tokmap.compile(write(folder, files), folder / "model.tok", **options)
    return folder / "model.tok"


@pytest.fixture
def text(tmp_path):
    return write_file(tmp_path, "sample", "".join(f"{line}\n" for line in PROSE[:20]))


def test_a_whole_file_passes_and_one_with_a_changed_bit_fails(tmp_path):
    path = compiled(tmp_path, "tokenizer.json")
    assert verify(path).exit_code == 0
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    result = verify(write_file(tmp_path, "changed.tok", bytes(data)))
    assert (result.exit_code, "checksum" in result.stderr) == (1, True)


@pytest.mark.parametrize("name", LIBRARIES)
def test_each_format_is_compared_with_its_makers_library(name, text, tmp_path):
    result = verify(compiled(tmp_path / "model", name), "--against", tmp_path / "model", text)
    assert result.exit_code == 0, result.output
    assert result.stdout.startswith(f"Same ids as {LIBRARIES[name]} ")
    assert "21 texts" in result.stdout


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ({"type": "Lowercase"}, "line 2, at token 1, near 'a B'"),
        ({"type": "Replace", "pattern": {"String": "\n"}, "content": ""}, "lines 1 to 2, at token 1"),
    ],
)
def test_the_first_difference_is_shown(change, place, tmp_path):
    other = write_file(tmp_path, "other.json", byte_level() | {"normalizer": change})
    text = write_file(tmp_path, "sample", "a\na B\n")
    result = verify(compiled(tmp_path, "tokenizer.json"), "--against", other, text)
    assert result.exit_code == 1
    assert result.stdout.startswith(f"First difference in {place}")


def test_a_folders_further_tokens_are_compared_too(tmp_path):
    write(tmp_path, {"added_tokens.json": {"<tool>": 500}, "sample": "a <tool> b"})
    assert (
        verify(compiled(tmp_path, "tokenizer.json"), "--against", tmp_path, tmp_path / "sample").exit_code
        == 0
    )


def test_what_cannot_be_compared_fails(text, tmp_path, monkeypatch):
    path = compiled(tmp_path / "model", "tokenizer.json")
    assert (
        "nothing was compared" in verify(path, "--against", path.parent, write_file(tmp_path, "e", "")).stderr
    )
    assert "flat file" in verify(path, "--against", compiled(tmp_path / "flat", "flat").parent, text).stderr
    assert verify(path, text).exit_code == 2
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "`verify` extra" in verify(path, "--against", path.parent, text).stderr


def digits_apart(folder):
    """A model like SmolLM2, whose class drops the file's split of digits."""
    document = byte_level()
    steps = [{"type": "Digits", "individual_digits": True}, document["pre_tokenizer"]]
    files = {
        "tokenizer.json": document | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}},
        "tokenizer_config.json": {"tokenizer_class": "GPT2Tokenizer"},
        "sample": "a call\nreturn  0\n",
    }
    return write(folder, files)


def test_both_pipelines_are_checked_and_their_differences_shown(tmp_path):
    tokmap.compile(digits_apart(tmp_path), tmp_path / "model.tok")
    result = verify(tmp_path / "model.tok", "--against", tmp_path, tmp_path / "sample")
    file, engine, count, first, _ = result.stdout.splitlines()
    assert (result.exit_code, file.split()[3], engine.split()[3]) == (0, "tokenizers", "transformers")
    assert "not the file's in 2 of the texts" in count
    assert first.startswith("  line 2, from token") and "'ĠĠ', '0'" in first


def test_a_file_without_the_engines_pipeline_does_not_pass(tmp_path):
    alone = (digits_apart(tmp_path) / "tokenizer.json").read_bytes()
    tokmap.compile(write_file(tmp_path, "alone.json", alone), tmp_path / "model.tok")
    arguments = tmp_path / "model.tok", "--against", tmp_path, tmp_path / "sample"
    result = verify(*arguments)
    assert (result.exit_code, "line 2 (the engine's)" in result.stdout) == (1, True)
    assert verify(*arguments, "--ids-of", "file").exit_code == 0
