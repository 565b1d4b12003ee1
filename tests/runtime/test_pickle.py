"""A tokenizer in other processes, and on machines that lack its file."""

import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.reduction import ForkingPickler

import pytest

import support
from serving import text
from tokmap import FileError, Tokenizer

RECEIVER = "import pickle, sys; t = pickle.load(sys.stdin.buffer); print(t.path, *t.encode('Hello, world'))"


@pytest.fixture
def path(tmp_path):
    return shutil.copy(support.compiled("gpt2"), tmp_path / "model.tok")


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_tokenizer_works_in_other_processes(method):
    tokenizer = Tokenizer.open(support.compiled("gpt2"))
    texts = [text(300, seed) for seed in range(8)]
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        results = [ids.tolist() for ids in pool.map(tokenizer.encode, texts)]
    assert results == [encoding.ids for encoding in support.reference("gpt2").encode_batch(texts)]


def test_a_machine_that_lacks_the_file_keeps_one_copy_for_all_its_processes(path, tmp_path):
    pickled = pickle.dumps(Tokenizer.open(path))
    path.unlink()
    environment = os.environ | {"TOKMAP_CACHE_DIR": str(tmp_path / "cache")}

    def received():
        return subprocess.check_output([sys.executable, "-c", RECEIVER], input=pickled, env=environment)

    first = received()
    (kept,) = tmp_path.rglob("*.tok")
    made = kept.stat()
    assert first.decode().split() == [str(kept), "15496", "11", "995"]
    assert received() == first and os.path.samestat(kept.stat(), made)
    kept.write_bytes(b"damaged")
    assert received() == first


def test_a_pickle_depends_on_the_tokenizer_and_not_on_its_place(path):
    tokenizer = Tokenizer.open(path)
    pickled = pickle.dumps(tokenizer)
    assert pickle.loads(pickled).path == tokenizer.path
    assert pickled == pickle.dumps(Tokenizer.open(support.compiled("gpt2")))


def test_multiprocessing_sends_the_path_while_the_file_is_there(path):
    tokenizer = Tokenizer.open(path)
    ForkingPickler.dumps(tokenizer)
    sent = ForkingPickler.dumps(tokenizer)
    assert len(sent) < 1000 and pickle.loads(sent).decode([15496]) == "Hello"
    path.unlink()
    shutil.copy(support.compiled("bert"), path)
    with pytest.raises(FileError, match="replaced"):
        pickle.loads(sent)
    assert pickle.loads(ForkingPickler.dumps(tokenizer)).decode([15496]) == "Hello"
