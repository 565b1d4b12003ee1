"""Every command's output is whole or absent, and never takes the place of what was read."""

import errno
import os
import signal
import subprocess
import sys
import threading

import pytest

import support
import tokmap
from cli.test_commands import run
from serving import wait_for
from source_samples import byte_level, rank_file, small_ranks, write
from tokmap import outputs

TRAIN = "train a.txt --vocab-size 400"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    files = {"m/tokenizer.json": byte_level(), "m/tokenizer_config.json": {}, "a.txt": "one two\n"}
    files |= {"r.tiktoken": rank_file(small_ranks()), "special.json": {"<s>": 300}, "b.starts.npy": "three"}
    monkeypatch.chdir(write(tmp_path, files))
    tokmap.compile("m", "m.bin")
    run("export", "m", "-o", "flat.bin")
    (tmp_path / "link").symlink_to("m/tokenizer.json")
    os.link("a.txt", "twin")
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "compile m -o m/tokenizer.json",
        "compile m -o m/tokenizer_config.json",
        "compile m -o link",
        "compile flat.bin --config m -o m/tokenizer.json",
        "compile r.tiktoken --pattern . --special-tokens special.json -o special.json",
        "export m -o m/tokenizer.json",
        "export m.bin -o m.bin",
        f"{TRAIN} --like m -o m/tokenizer.json",
        f"{TRAIN} --extend m -o m",
        f"{TRAIN} --like m -o a.txt",
        f"{TRAIN} --extend m --held-out b.starts.npy -o b.starts.npy",
        "encode m a.txt -o link",
        "encode m.bin a.txt -o m.bin",
        "encode m a.txt -o twin",
        "encode m b.starts.npy -o b.npy",
    ],
)
def test_no_output_replaces_a_file_that_was_read(folder, command):
    before = contents(folder)
    assert "is an input too" in run(*command.split(), status=1).stderr
    assert contents(folder) == before


def test_nor_does_one_in_python_or_of_standard_input(folder):
    before = contents(folder)
    with pytest.raises(tokmap.FileError, match="is an input too"):
        tokmap.compile("m/tokenizer.json", "m/tokenizer.json")
    with pytest.raises(tokmap.FileError, match="is an input too"):
        tokmap.train(["a"], "m/tokenizer.json", like="m", vocab_size=400)
    with (folder / "twin").open() as given:
        command = [sys.executable, "-m", "tokmap", "encode", "m.bin", "-o", "twin"]
        assert b"is an input too" in subprocess.run(command, stdin=given, capture_output=True).stderr
    assert contents(folder) == before


@pytest.mark.parametrize("given", ["", "\n \n"])
@pytest.mark.parametrize("command", ["encode m", "train --like m --vocab-size 400"])
def test_empty_input_is_an_error(folder, command, given):
    before = contents(folder)
    assert "the corpus has no" in run(*command.split(), "-o", "twin", given=given, status=1).stderr
    assert contents(folder) == before


@pytest.mark.parametrize("command", ["encode m a.txt -o ids.jsonl", "export m -o out.tok"])
def test_a_name_of_another_format_is_refused(folder, command):
    run(*command.split(), status=2)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_leaves_nothing(tmp_path, number):
    (tmp_path / "ids.npy").write_text("old")
    command = [sys.executable, "-m", "tokmap", "encode", support.compiled("gpt2"), "-o", tmp_path / "ids.npy"]
    # The tests themselves may run under nohup.
    with subprocess.Popen(["env", "--default-signal", *command], stdin=subprocess.PIPE) as process:
        wait_for(lambda: len(contents(tmp_path)) > 2)
        process.send_signal(number)
        assert process.wait() == -number
    assert [*contents(tmp_path).values()] == [b"old"]


def test_a_programs_own_handlers_and_threads_are_left_alone(tmp_path):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN), signal.getsignal(signal.SIGTERM)
    try:
        with outputs.replacing([tmp_path / "a"]):
            assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        assert signal.getsignal(signal.SIGTERM) == before[1]
    finally:
        signal.signal(signal.SIGHUP, before[0])
    thread = threading.Thread(target=outputs.write, args=(tmp_path / "a", b"new"))
    thread.start()
    thread.join()
    assert [*contents(tmp_path).values()] == [b"new"]


def test_a_disk_that_fails_in_the_middle_of_a_long_file_leaves_the_old_one(tmp_path, monkeypatch):
    """The system reports the failure to the first sync only, which is one on the side."""
    failures = [OSError(errno.EIO, "Input/output error")]

    def fsync(_descriptor):
        if threading.current_thread() is not threading.main_thread() and failures:
            raise failures.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(outputs, "_UNSYNCED_BYTES", 1)
    (tmp_path / "a").write_text("old")
    with (
        pytest.raises(tokmap.FileError, match="Input/output"),
        outputs.replacing([tmp_path / "a"]) as (file,),
    ):
        file.write(b"one")
        file.write(b"two")
    assert [*contents(tmp_path).values()] == [b"old"]
