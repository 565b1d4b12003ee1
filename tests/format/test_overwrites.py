"""An open tokenizer whose file is overwritten in place goes on giving the old ids."""

import contextlib
import fcntl
import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import support
import tokmap

TEXT = "Hello, wörld! It's 1234 " * 20
LEASE_SIGNAL = signal.SIGRTMAX - 5


@pytest.fixture(scope="module")
def expected():
    return support.reference("gpt2").encode(TEXT).ids


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(support.compiled("gpt2"), tmp_path / "m.tok"))


def copy_over(path):
    # The kernel would let a writer that nobody answers go on after 45 s.
    subprocess.run(["cp", support.compiled("bert"), path], check=True, timeout=30)


def zero(path):
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))


def opened(path):
    """Without the cache of words, which would hide the tables."""
    return tokmap.Tokenizer.open(path, cache=False)


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


def assert_whole(tokenizer, expected):
    assert tokenizer.encode(TEXT).tolist() == expected
    assert (tokenizer.decode(expected), tokenizer.max_length) == (TEXT, 1024)


@pytest.mark.parametrize("damage", [copy_over, zero, lambda path: os.truncate(path, 0)])
@pytest.mark.parametrize("has_lease", [True, False])
def test_the_old_ids_stay(damage, has_lease, path, expected):
    # No lease is given on a file that someone has open for writing.
    with contextlib.nullcontext() if has_lease else path.open("r+b"):
        tokenizers = opened(path), opened(path)
    assert is_mapped(path) == has_lease
    damage(path)
    for tokenizer in tokenizers:
        assert_whole(tokenizer, expected)


def test_another_file_stays_mapped(path, tmp_path, expected):
    other = shutil.copy(path, tmp_path / "other.tok")
    tokenizers = opened(path), opened(other)
    copy_over(path)
    assert (is_mapped(path), is_mapped(other)) == (False, True)
    assert_whole(tokenizers[1], expected)


def test_threads_that_are_encoding_notice_nothing(path, expected):
    done = threading.Event()

    def encode():
        while not done.is_set():
            assert tokenizer.encode(TEXT * 200)[:100].tolist() == expected[:100]

    with ThreadPoolExecutor(1) as pool:
        tokenizer = pool.submit(opened, path).result()
    with ThreadPoolExecutor(2) as pool:
        running = [pool.submit(encode) for _ in range(2)]
        try:
            copy_over(path)
            time.sleep(0.05)
        finally:
            done.set()
    assert [each.result() for each in running] == [None, None]


@pytest.mark.parametrize("closes_files", [False, True])
def test_forked_children_keep_the_old_ids_too(closes_files, path, expected):
    """The process that opened the file is gone by the time that it is overwritten."""
    script = f"""
import os, sys, tokmap
tokenizer = tokmap.Tokenizer.open(sys.argv[1], cache=False)
for _ in range(2):
    if os.fork():
        os._exit(0)
    if {closes_files}:
        os.closerange(3, 100)
print(flush=True)
print(tokenizer.encode(sys.stdin.read()).tolist())
"""
    command = [sys.executable, "-c", script, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        copy_over(path)
        assert process.communicate(TEXT)[0].strip() == str(expected)


def test_a_file_that_is_closed_or_rebuilt_holds_no_writer_back(path, tmp_path):
    opened(path)
    copy_over(path)
    old = shutil.copy(support.ROOT / "tests/released/v1-unigram.tok", tmp_path / "old.tok")
    with pytest.warns(UserWarning, match="rebuilt"):
        tokenizer = opened(old)
    copy_over(old)
    assert tokenizer.max_length == 77


def test_a_process_that_answers_too_late_gets_a_file_error(path, expected):
    """As one that was suspended for longer than the kernel holds a writer back."""
    tokenizer = opened(path)
    fcntl.fcntl(tokenizer._model.file.fileno(), fcntl.F_SETLEASE, fcntl.F_UNLCK)
    copy_over(path)
    signal.raise_signal(LEASE_SIGNAL)
    for use in (
        lambda: tokenizer.encode(TEXT),
        lambda: tokenizer.encode_batch([TEXT]),
        lambda: tokenizer.decode(expected),
        lambda: tokenizer.id_to_token(5),
        lambda: tokenizer.max_length,
    ):
        with pytest.raises(tokmap.FileError, match="overwritten while in use"):
            use()


def test_a_tokenizer_in_a_reference_cycle_is_collected_and_unmapped(path):
    tokenizer = opened(path)
    tokenizer.encode_chat([{"role": "user", "content": "a"}], chat_template="{{ 1 }}")
    tokenizer._model.file.itself = tokenizer
    del tokenizer
    gc.collect()
    assert not is_mapped(path)
