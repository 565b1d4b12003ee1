"""Corpora as users save them, through `tokmap encode -o` and `tokmap train`."""

import contextlib
import gzip
import json
import os
import pty
import random
import re
import shlex
import subprocess
import sys
import termios

import numpy as np
import pytest
import tokenizers
import zstandard
from tokenizers import pre_tokenizers, trainers

import support
from cli.test_commands import run
from pipeline import generate
from serving import serve, wait_for
from tokmap.training import streams

LINES = ["Héllo, 世界", ' "quoted" \\ <|endoftext|>', "😀 three\ttabs"]
PLAIN = "".join(f"{line}\n" for line in LINES).encode()
JSON = "".join(json.dumps({"id": [{"text": 1}], "text": line}) + "\n" for line in LINES).encode()
SAVED = {
    "clean": lambda data: data,
    "Windows": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \n\r\n"),
    "gzip members": lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]),
    "zstd frames": lambda data: zstandard.compress(data[:9]) + zstandard.compress(data[9:]),
}


def encoded(folder, *arguments, model="gpt2", **how):
    """Each document's ids."""
    run("encode", support.compiled(model), *arguments, "-o", folder / "ids.npy", **how)
    ids, starts = np.load(folder / "ids.npy"), np.load(folder / "ids.starts.npy")
    return [each.tolist() for each in np.split(ids, starts[1:])]


def expected(texts, model="gpt2"):
    return [each.ids for each in support.reference(model).encode_batch(texts)]


@pytest.mark.parametrize("how", SAVED)
def test_how_a_file_is_saved_changes_nothing(tmp_path, how):
    for name, data in ("a.txt", PLAIN), ("a.jsonl", JSON):
        (tmp_path / name).write_bytes(SAVED[how](data))
        assert encoded(tmp_path, tmp_path / name) == expected(LINES)
    assert encoded(tmp_path, "--field", "text", given=SAVED[how](JSON)) == expected(LINES)

    reference = tokenizers.Tokenizer(tokenizers.models.BPE())
    reference.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    (tmp_path / "clean.txt").write_bytes(PLAIN)
    options = {"special_tokens": ["<|endoftext|>"], "initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    reference.train(
        [str(tmp_path / "clean.txt")], trainers.BpeTrainer(vocab_size=999, show_progress=False, **options)
    )
    run(
        "train",
        tmp_path / "a.txt",
        "--like",
        support.compiled("gpt2"),
        "--vocab-size",
        999,
        "-o",
        tmp_path / "t.json",
    )
    assert (
        json.loads((tmp_path / "t.json").read_text())["model"]["merges"]
        == json.loads(reference.to_str())["model"]["merges"]
    )


@pytest.mark.parametrize(("model", "dtype"), [("bert", np.uint16), ("llama3", np.uint32)])
def test_many_blocks_on_any_number_of_threads(tmp_path, monkeypatch, model, dtype):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    rng = random.Random(0)
    texts = ["x" + generate.rough_text(rng, ['"', "\\"], 3000) for _ in range(150)]
    lines = (json.dumps({"body": text}, ensure_ascii=rng.random() < 0.5) for text in texts)
    (tmp_path / "a").write_text("\n".join(lines))
    end = support.reference(model).token_to_id("!")
    for workers in 1, 4:
        flags = "--field", "body", "--workers", workers, "--end-token", "!"
        assert encoded(tmp_path, tmp_path / "a", *flags, model=model) == [
            [*ids, end] for ids in expected(texts, model)
        ]
        assert np.load(tmp_path / "ids.npy").dtype == dtype


def test_a_line_is_read_as_json_reads_it(tmp_path):
    rng, lines = random.Random(0), []
    for _ in range(3000):
        line = list(
            '{"a": [1.5e3, {"text": null}, true, "\\u00e9"], "te\\u0078t": "x\\n\\ud83d\\ude00é", "b": -0}'
        )
        line[rng.randrange(len(line))] = rng.choice(["", *'{}[]",:\\ 0e-.tu\t\x01'])
        lines.append("".join(line))
    texts = []
    for line in lines:
        with contextlib.suppress(ValueError, KeyError, AttributeError):
            texts.append(json.loads(line)["text"].encode().decode())
    assert 100 < len(texts) < 2000
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    assert encoded(tmp_path, tmp_path / "a.jsonl", "--skip-bad-lines") == expected(texts)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"text": "a', "is not valid JSON"),
        (b'["text"]', "is not a JSON object"),
        (b'{"body": "a"}', "has no field 'text'"),
        (b'{"text": null}', "has no string in its field 'text'"),
        (b'{"text": "\xff"}', "is not UTF-8"),
        (b'{"text": "\\ud800"}', "has half of a surrogate pair"),
    ],
)
def test_a_bad_line_is_named_or_skipped(tmp_path, monkeypatch, line, reason):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 64)
    corpus = tmp_path / "a.jsonl"
    corpus.write_bytes(JSON + b"\n" + line + b"\n" + JSON)
    command = "encode", support.compiled("gpt2"), corpus, "-o", tmp_path / "ids.npy"
    assert f"line 5 of {corpus} {reason}" in run(*command, status=1).stderr
    assert [*tmp_path.iterdir()] == [corpus]
    assert "Skipped 1 bad line" in run(*command, "--skip-bad-lines").stderr
    assert len(np.load(tmp_path / "ids.starts.npy")) == 6


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (gzip.compress(PLAIN)[:-3], "is cut short"),
        (zstandard.compress(PLAIN)[:-3], "is cut short"),
        (PLAIN.decode().encode("utf-16"), "is UTF-16"),
    ],
)
def test_a_bad_file_leaves_the_old_output(tmp_path, data, reason):
    (tmp_path / "ids.npy").write_text("old")
    result = run("encode", support.compiled("gpt2"), "-o", tmp_path / "ids.npy", given=data, status=1)
    assert f"standard input {reason}" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_terminal_shows_the_rate_and_a_signal_leaves_nothing(tmp_path):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    command = [sys.executable, "-m", "tokmap", "encode", support.compiled("gpt2"), "-o", tmp_path / "ids.npy"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=theirs) as process:
        process.stdin.write(PLAIN * (streams.BLOCK_BYTES // 20))
        shown = bytearray()
        wait_for(lambda: shown.extend(os.read(ours, 999)) or b"B/s" in shown)
        process.terminate()
    os.close(ours)
    os.close(theirs)
    assert not [*tmp_path.iterdir()]


def test_the_docs_go_from_a_folder_to_a_served_tokenizer(tmp_path):
    (tmp_path / "texts").mkdir()
    for name in "english", "code":
        (tmp_path / "texts" / f"{name}.txt").write_text("\n".join(support.documents(name, 60)))
    page = (support.ROOT / "docs" / "training.md").read_text()
    *steps, serving = (
        shlex.split(line)[1:] for line in re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines()
    )
    with contextlib.chdir(tmp_path):
        for step in steps:
            run(*step)
        with serve(*serving[1:]) as server:
            ids = server.ask("/encode", text=LINES[0])["ids"]
        reference = tokenizers.Tokenizer.from_file("tokenizer.json")
        assert ids == reference.encode(LINES[0]).ids
        assert np.load("ids.npy").max() < reference.get_vocab_size() < 50_000
