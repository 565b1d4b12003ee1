"""Corpora as users save them, through `tokmap encode -o` and `tokmap train`."""

import bz2
import contextlib
import gzip
import io
import json
import os
import pty
import random
import subprocess
import sys
import tarfile
import termios

import numpy as np
import pytest
import tokenizers
import zstandard
from tokenizers import pre_tokenizers, trainers

import support
from cli.test_commands import printed, run
from pipeline import generate
from serving import wait_for
from source_samples import byte_level, write, write_file
from tokmap.corpora import streams
from tokmap.corpora.files import Files
from tokmap.corpora.recognition import Reading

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


def small_source():
    return support.made_once("small.json", lambda path: path.write_text(json.dumps(byte_level())))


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


def tar_of(data):
    with io.BytesIO() as file:
        with tarfile.open(fileobj=file, mode="w:gz") as archive:
            member = tarfile.TarInfo("a.txt")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
        return file.getvalue()


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 9\n" % (b"0" * 64)
AMBIGUOUS = "looks like JSON Lines; name its text's field with --field, or pass --plain"
REFUSED = [
    ("-", gzip.compress(PLAIN)[:-3], "is cut short"),
    ("-", zstandard.compress(PLAIN)[:-3], "is cut short"),
    ("a.gz", b"", "is cut short"),
    ("a.jsonl.zst", b"", "is cut short"),
    ("a.parquet", b"", "is cut short"),
    ("a.txt.gz", b"<html>Not found</html>", "is not in the format of its name"),
    ("-", PLAIN.decode().encode("utf-16"), "is UTF-16"),
    ("a.txt", "Without a mark".encode("utf-16-le"), "is binary data, or UTF-16"),
    ("c.tar.gz", tar_of(PLAIN), "is a tar archive"),
    ("a.bz2", bz2.compress(PLAIN, 1), "is neither gzip nor zstd"),
    ("a.gz", gzip.compress(gzip.compress(PLAIN)), "is compressed twice"),
    ("a.txt", POINTER, "is a Git LFS pointer"),
    ("a.parquet", POINTER, "is a Git LFS pointer"),
    ("-", JSON, AMBIGUOUS),
    ("-", JSON[9:], AMBIGUOUS),
    ("shard-00.gz", gzip.compress(SAVED["Windows"](JSON)), AMBIGUOUS),
    ("a.jsonl", json.dumps([{"text": line} for line in LINES]).encode(), "is JSON, but not JSON Lines"),
]
# Outside a corpus, each of these is a text.
REFUSED_IN_A_CORPUS = [
    ("-", b'{"text": "one"}', AMBIGUOUS),
    ("-", json.dumps({"text": LINES}, indent=1).encode(), "is JSON, but not JSON Lines"),
    ("a.json", json.dumps({"text": LINES}, indent=1).encode(), "is JSON, but not JSON Lines"),
    ("a.txt", PLAIN.replace(b"\n", b"\r"), "ends its lines with CR alone"),
    ("a.csv", b"id,text\n1,one\n", "is a table of text"),
]


@pytest.mark.parametrize("case", REFUSED + REFUSED_IN_A_CORPUS, ids=lambda case: f"{case[0]} {case[2][:30]}")
def test_what_is_not_text_is_refused_by_name(tmp_path, monkeypatch, case):
    name, data, reason = case
    monkeypatch.chdir(write(tmp_path, {name: data, "old": "old"}))
    model, message = support.compiled("gpt2"), f"{streams.label(name)} {reason}"
    for command in ("encode", model), ("train", "--like", small_source(), "--vocab-size", 300):
        assert message in run(*command, name, "-o", "old", given=data, status=1).stderr
    assert {path.name for path in tmp_path.iterdir()} == {name, "old"}
    assert (tmp_path / "old").read_text() == "old"
    if case in REFUSED:
        assert message in run("encode", model, name, given=data, status=1).stderr
    else:
        assert printed("encode", model, name, given=data) == expected([data.decode()])


@pytest.mark.parametrize("name", ["c.jsonl-00000-of-00004", "C.NDJSON", "c.jsonl.1.gz"])
def test_a_name_says_json_lines_and_plain_overrules_it(tmp_path, name):
    path = write_file(tmp_path, name, gzip.compress(JSON))
    assert encoded(tmp_path, path) == printed("encode", support.compiled("gpt2"), path) == expected(LINES)
    assert encoded(tmp_path, path, "--plain") == expected(JSON.decode().splitlines())
    assert printed("encode", support.compiled("gpt2"), path, "--plain") == expected([JSON.decode()])


def test_text_with_a_little_json_is_text(tmp_path):
    lines = ['{"a": 1}', *LINES]
    assert encoded(tmp_path, given="\n".join(lines)) == expected(lines)


def test_a_whole_file_is_one_document(tmp_path):
    files = {"README.md": b"\xef\xbb\xbfone\r\n\r\ntwo", "blank": " \n", "z.gz": gzip.compress(PLAIN)}
    folder, model = write(tmp_path / "texts", files), support.compiled("gpt2")
    assert encoded(tmp_path, folder, "--whole-files") == expected(["one\n\ntwo", PLAIN.decode()])
    assert printed("encode", model, folder) == expected(["one\r\n\r\ntwo", " \n", PLAIN.decode()])


def test_documents_know_their_places(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 64)
    files = {"a.jsonl": JSON, "b.jsonl": JSON, "c.md": PLAIN}
    names = [str(write_file(tmp_path, *each)) for each in files.items()]
    assert [*Files(names, Reading(whole_files=True, verbatim=True)).documents()] == [
        *((name, *each) for name in names[:2] for each in enumerate(LINES)),
        (names[2], None, PLAIN.decode()),
    ]


@pytest.mark.parametrize(("name", "data"), [("data/train.jsonl", JSON), ("train.txt", PLAIN)])
def test_a_datasets_folder_gives_only_its_data(tmp_path, name, data):
    papers = dict.fromkeys(["README.md", "LICENSE", "dataset_infos.json", ".gitattributes"], "Not data")
    folder = write(tmp_path / "set", papers | {name: data})
    assert encoded(tmp_path, folder) == expected(LINES)
    assert "LICENSE and 2 more" in run("encode", support.compiled("gpt2"), folder, "--lines").stderr


def test_a_folder_that_cannot_be_read_says_why(tmp_path):
    def error(folder):
        return run("encode", support.compiled("gpt2"), folder, "-o", tmp_path / "ids.npy", status=1).stderr

    assert "load.py is not data" in error(write(tmp_path / "mixed", {"a.jsonl": JSON, "load.py": "pass"}))
    assert "has no data files" in error(write(tmp_path / "bare", {"README.md": "Soon"}))
    looped = write(tmp_path / "looped", {"a.txt": PLAIN})
    for name in "one", "two":
        (looped / name).symlink_to("..")
    assert f"{looped / 'one'} is a link that leads back" in error(looped)
    os.mkfifo(tmp_path / "bare" / "pipe")
    assert "pipe is not a regular file" in error(tmp_path / "bare")


def test_a_terminal_shows_the_rate(tmp_path):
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
