"""The commands other than serve and verify."""

import importlib.metadata
import json
import subprocess
import sys

import pytest
import tiktoken
from click.testing import CliRunner

import support
from source_samples import PATTERN, byte_level, rank_file, small_ranks, write, write_file
from tokmap.cli import main

TEXT = "Héllo, 世界 <|endoftext|>\r\n  second line\n"


def run(*arguments, given=None, status=0):
    result = CliRunner().invoke(
        main, [str(argument) for argument in arguments], given, catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return result


def printed(*arguments, given=None):
    return [json.loads(line) for line in run(*arguments, given=given).stdout.splitlines()]


@pytest.fixture(scope="module")
def gpt2():
    return support.compiled("gpt2")


@pytest.fixture(scope="module")
def reference():
    return support.reference("gpt2")


def test_python_dash_m_and_version():
    output = subprocess.check_output([sys.executable, "-m", "tokmap", "--version"], text=True)
    assert output == f"tokmap {importlib.metadata.version('tokmap')}\n"


def test_help_lists_every_command():
    listed = [line.split()[0] for line in run("--help").stdout.partition("Commands:\n")[2].splitlines()]
    assert " ".join(listed) == "compile serve encode decode chunk diff inspect verify export train"


def test_encode_reads_standard_input_files_and_an_option(gpt2, reference, tmp_path):
    ids = reference.encode(TEXT).ids
    files = write_file(tmp_path, "plain", TEXT), write_file(tmp_path, "marked", "\ufeff" + TEXT)
    assert printed("encode", gpt2, given=TEXT.encode()) == [ids]
    assert printed("encode", gpt2, *files, "-", given=b"") == [ids, ids, []]
    assert printed("encode", gpt2, "--text", TEXT, "--count") == [len(ids)]
    assert printed("encode", gpt2, "--text", TEXT, "--truncate", 3) == [ids[:3]]


def test_encode_by_line_cuts_only_at_line_feeds(gpt2, reference):
    lines = ["one", "", "a\u2028b\rc\x0c", "last"]
    assert printed("encode", gpt2, "--lines", given="\r\n".join(lines).encode()) == [
        reference.encode(line).ids for line in lines
    ]


def test_encode_returns_the_fields_asked_for():
    expected = support.reference("bert").encode("Héllo there", add_special_tokens=False)
    flags = ["--no-add-special-tokens", "--return", "tokens", "--return", "offsets"]
    assert printed("encode", support.compiled("bert"), "-t", "Héllo there", *flags) == [
        {
            "ids": expected.ids,
            "count": 2,
            "tokens": expected.tokens,
            "offsets": [*map(list, expected.offsets)],
        }
    ]


def test_encode_then_decode_gives_the_original_bytes(gpt2):
    ids = run("encode", gpt2, given=TEXT.encode()).stdout
    assert run("decode", gpt2, "--no-skip-special-tokens", given=ids).stdout_bytes == TEXT.encode()


@pytest.mark.parametrize(
    "ids", ["15496 11", "15496,\r\n11\r\n", "[15496, 11, 50256]", '\ufeff{"ids": [15496, 11]}']
)
def test_decode_takes_ids_as_people_write_them(ids, gpt2):
    assert run("decode", gpt2, given=ids.encode()).stdout == "Hello,"


def test_decode_by_line(gpt2):
    assert run("decode", gpt2, "--lines", given="[15496]\n\n11\n").stdout == "Hello\n\n,\n"


def test_a_source_need_not_be_compiled_and_its_folder_is_left_alone(tmp_path):
    write(tmp_path, {"tokenizer.json": byte_level()})
    assert printed("encode", tmp_path, "-t", "a") == [[byte_level()["model"]["vocab"]["a"]]]
    assert [path.name for path in tmp_path.iterdir()] == ["tokenizer.json"]


def test_inspect(gpt2):
    facts = json.loads(run("inspect", "-", "--json", given=gpt2.read_bytes()).stdout)
    assert (facts["model"], facts["vocab_size"], facts["max_length"]) == ("BPE", 50257, 1024)
    assert ["roles", "bos", "<|endoftext|>,"] in [
        line.split()[:3] for line in run("inspect", gpt2).stdout.splitlines()
    ]


@pytest.mark.parametrize(
    ("settings", "standing", "renderer"),
    [
        ({"tokenizer_class": "GPT2Tokenizer"}, "the same as the file's", "jinja"),
        (
            {"tokenizer_class": "GPTNeoXTokenizer"},
            "can differ: GPTNeoXTokenizer changes the added tokens, norm",
            "jinja",
        ),
        ({"tokenizer_class": "NllbTokenizer"}, "refused: its tokenizer class is NllbTokenizer", "refused"),
    ],
)
def test_compile_and_inspect_say_how_the_engines_ids_stand(settings, standing, renderer, tmp_path):
    write(
        tmp_path,
        {"tokenizer.json": byte_level(), "tokenizer_config.json": settings | {"chat_template": "{{ 1 }}"}},
    )
    assert (standing in run("compile", tmp_path).stderr) == ("same" not in standing)
    facts = json.loads(run("inspect", tmp_path, "--json").stdout)
    assert facts["engine_ids"].startswith(standing) and facts["chat_renderer"].startswith(renderer)
    assert facts["uses_regex"] is False


def test_inspect_keeps_a_token_from_steering_the_terminal(tmp_path):
    write(tmp_path, {"tokenizer.json": byte_level(), "tokenizer_config.json": {"pad_token": "\x1b]0;x\a"}})
    assert r"'\x1b]0;x\x07'" in run("inspect", tmp_path).stdout


@pytest.mark.parametrize("inline", [True, False])
def test_compile_passes_its_options_on(inline, tmp_path, monkeypatch):
    monkeypatch.chdir(
        write(tmp_path, {"own.tiktoken": rank_file(small_ranks()), "special.json": {"<s>": 300}})
    )
    special = '{"<s>": 300}' if inline else "special.json"
    result = run(
        "compile", "own.tiktoken", "--pattern", PATTERN, "--special-tokens", special, "--max-length", 9
    )
    assert "Wrote own.tok" in result.stderr
    reference = tiktoken.Encoding(
        "own", pat_str=PATTERN, mergeable_ranks=small_ranks(), special_tokens={"<s>": 300}
    )
    assert printed("encode", "own.tok", "-t", "<s>the") == [reference.encode("<s>the", allowed_special="all")]
    assert json.loads(run("inspect", "own.tok", "--json").stdout)["max_length"] == 9


def test_compile_puts_a_folders_result_in_the_folder(tmp_path):
    assert run("compile", "--quiet", write(tmp_path, {"tokenizer.json": byte_level()})).output == ""
    assert (tmp_path / "model.tok").exists()


def test_an_export_compiles_back_to_the_same_ids(gpt2, reference, tmp_path):
    run("export", gpt2, "--format", "flat", "-o", tmp_path / "tokenizer.bin")
    run("compile", tmp_path / "tokenizer.bin", "-o", tmp_path / "again.tok")
    assert printed("encode", tmp_path / "again.tok", "-t", TEXT) == [reference.encode(TEXT).ids]


@pytest.mark.parametrize(
    ("arguments", "given", "message"),
    [
        (["compile", "empty", "-o", "kept"], None, "empty: is empty"),
        (["compile", "missing\n.json", "-o", "kept"], None, r"cannot read missing\n.json"),
        (["compile", "t.json", "-o", "t.json"], None, "is an input too"),
        (["compile", "t.json", "-o", "no/such/out.tok"], None, "cannot write no/such/out.tok"),
        (
            ["compile", "t.json", "--special-tokens", "{oops", "-o", "kept"],
            None,
            "--special-tokens: is not valid",
        ),
        (["export", "empty.tok", "-o", "kept"], None, "empty.tok is empty"),
        (["inspect", "missing.tok"], None, "No such file"),
        (["encode", "t.json"], b"caf\xe9", "standard input is not UTF-8"),
        (["encode", "t.json", "-t", "\udce9"], None, "surrogate"),
        (["decode", "t.json"], "1 two", "'two' is not an id"),
        (["decode", "t.json"], "[1.5]", "id"),
        (["decode", "t.json"], "99999", "99999"),
        (["decode", "t.json"], "[1]\n[2]", "pass --lines"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(arguments, given, message, tmp_path, monkeypatch):
    monkeypatch.chdir(
        write(tmp_path, {"t.json": byte_level(), "empty": "", "empty.tok": "", "kept": "before"})
    )
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(*arguments, given=given, status=1)
    assert result.stdout == ""
    assert message in result.stderr.splitlines()[-1]
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
