"""An Encoding in another process."""

import os
import pickle
import shutil
import signal
import threading

import pytest

import support
import tokmap
from tokmap.runtime.passage import Passage


def test_a_pickled_encoding_needs_no_file_and_can_be_padded(tmp_path):
    path = shutil.copy(support.compiled("bert"), tmp_path / "bert.tok")
    pickled = pickle.dumps(tokmap.Tokenizer.open(path).encode_full("Hello, tokenizers", pair="two"))
    path.unlink()
    expected = support.reference("bert").encode("Hello, tokenizers", "two")
    expected.pad(12)
    expected.pad(14, direction="left", pad_id=102, pad_token="[SEP]")
    actual = pickle.loads(pickled).padded(12).padded(14, pad_side="left", pad_id=102)
    assert (actual.ids.tolist(), actual.tokens, actual.word_ids) == (
        expected.ids,
        expected.tokens,
        expected.word_ids,
    )


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_a_thread_computes_a_field_can_compute_it_too(monkeypatch):
    tokenizer, parent = tokmap.Tokenizer.open(support.compiled("bert")), os.getpid()
    is_computing, is_forked, offsets = threading.Event(), threading.Event(), Passage.offsets

    def slowly(*arguments):
        if os.getpid() == parent:
            is_computing.set()
            is_forked.wait(30)
        return offsets(*arguments)

    monkeypatch.setattr(Passage, "offsets", slowly)
    thread = threading.Thread(target=lambda: tokenizer.encode_full("one").offsets)
    thread.start()
    assert is_computing.wait(30)
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            os._exit(tokenizer.encode_full("two").offsets[1, 1])
        finally:
            os._exit(1)
    is_forked.set()
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == len("two")


@pytest.mark.parametrize("name", ["bert", "t5", "mistral_v1", "roberta"])
def test_fields_are_the_same_whether_or_not_offsets_were_foreseen(name):
    tokenizer, reference = tokmap.Tokenizer.open(support.compiled(name)), support.reference(name)
    fields = ["tokens", "word_ids", "sequence_ids", "special_tokens_mask"]
    for number, text in enumerate(support.cases()[::3]):
        expected = reference.encode(text, add_special_tokens=number % 2 == 0)
        tokenizer.encode_full("")
        # The first finds its offsets when they are read, which has the second find them along with its ids.
        lazy = tokenizer.encode_full(text, number % 2 == 0).offsets
        eager = tokenizer.encode_full(text, number % 2 == 0)
        assert (eager.ids.tolist(), eager.offsets.tolist()) == (expected.ids, lazy.tolist())
        eager.ids[:] = 0
        for encoding in eager, pickle.loads(pickle.dumps(eager)):
            assert [list(getattr(encoding, name)) for name in fields] == [
                getattr(expected, name) for name in fields
            ]
        assert eager.padded(0, pad_id=0).ids.tolist() == expected.ids
