"""Arrow columns of texts, against tokenizers."""

import ctypes
import json
import mmap
import random
import tracemalloc

import numpy as np
import polars
import pyarrow as pa
import pytest
import tokenizers

import support
import tokmap
from pipeline import generate
from source_samples import byte_level
from tokmap.runtime.jobs import arrow

TEXTS = ["Héllo, 世界", None, "", "a <|endoftext|> b [SEP]", "word " * 99, None]
COLUMNS = {
    "array": pa.array,
    "large": lambda texts: pa.array(texts, pa.large_string()),
    "view": lambda texts: pa.array(texts, pa.string_view()),
    "bytes": lambda texts: pa.array(texts, pa.binary()),
    "dictionary": lambda texts: pa.array(texts).dictionary_encode(),
    "null in a dictionary": lambda texts: pa.array(texts).dictionary_encode(null_encoding="encode"),
    "slice": lambda texts: pa.array(["before", None, *texts, "after"])[2:-1],
    "chunks": lambda texts: pa.chunked_array([texts[:1], [], texts[1:2], texts[2:]], pa.string()),
    "polars": polars.Series,
    "polars categories": lambda texts: polars.Series(texts, dtype=polars.Categorical),
}


def opened(name):
    return tokmap.Tokenizer.open(support.compiled(name))


def expected(reference, texts, **options):
    return [None if text is None else reference.encode(text, **options).ids for text in texts]


@pytest.mark.parametrize("kind", COLUMNS)
def test_every_kind_of_column(kind):
    ids = opened("bert").encode_arrow(COLUMNS[kind](TEXTS))
    ids.validate(full=True)
    assert ids.type == pa.list_(pa.int32())
    assert ids.to_pylist() == expected(support.reference("bert"), TEXTS)


@pytest.mark.parametrize("column", [pa.chunked_array([], pa.string()), pa.nulls(2), pa.array(["", ""])])
def test_a_column_without_text(column):
    assert opened("bert").encode_arrow(column).to_pylist() == expected(
        support.reference("bert"), column.to_pylist()
    )


@pytest.mark.parametrize("name", ["gpt2", "bert", *support.only_in_full(["mistral_v1", "llama3", "t5"])])
def test_random_columns_with_random_options(name, monkeypatch):
    monkeypatch.setattr(arrow, "_BLOCK_BYTES", 500)
    rng, tokenizer, reference = random.Random(name), opened(name), support.reference(name)
    for _ in range(20):
        texts = [None if rng.random() < 0.1 else generate.rough_text(rng, ["[SEP]"], 300) for _ in range(30)]
        limit, side, adds = rng.choice([9, 10**6]), rng.choice(["left", "right"]), rng.random() < 0.5
        reference.enable_truncation(limit, direction=side)
        ids = tokenizer.encode_arrow(pa.array(texts), adds, truncate=limit, truncate_side=side)
        assert ids.to_pylist() == expected(reference, texts, add_special_tokens=adds)


def test_pairs_and_padding():
    reference, pairs = support.reference("bert"), [f"pair {at}" for at in range(len(TEXTS))]
    reference.enable_padding()
    rows = iter(
        reference.encode_batch([both for both in zip(TEXTS, pairs, strict=True) if both[0] is not None])
    )
    ids = opened("bert").encode_arrow(pa.array(TEXTS), pairs=pa.array(pairs), pad=True)
    assert ids.to_pylist() == [None if text is None else next(rows).ids for text in TEXTS]


def test_a_template_that_repeats_the_text(tmp_path):
    reference = tokenizers.Tokenizer.from_str(json.dumps(byte_level()))
    reference.post_processor = tokenizers.processors.TemplateProcessing(single="$A $A")
    reference.save(str(tmp_path / "twice.json"))
    ids = tokmap.load(tmp_path / "twice.json").encode_arrow(pa.array(TEXTS))
    assert ids.to_pylist() == expected(reference, TEXTS)


def test_threads_make_no_object_for_a_row():
    tokenizer, column = opened("gpt2"), pa.array([f"row {at % 1000}" for at in range(200_000)])
    tracemalloc.start()
    ids = tokenizer.encode_arrow(column, threads=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The smallest string takes 49 bytes, on top of the arrays.
    assert peak < 49 * len(column)
    assert ids[-1000:].to_pylist() == expected(support.reference("gpt2"), column[-1000:].to_pylist())


@pytest.mark.parametrize("size", [1, 100, 1000])
def test_no_byte_past_the_columns_memory_is_read(size):
    """As when a mapped file ends with its texts."""
    memory, page = mmap.mmap(-1, 2 * mmap.PAGESIZE), mmap.PAGESIZE
    memory[:page] = b"abc " * (page // 4)
    data = pa.py_buffer(memory)
    assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(data.address + page), ctypes.c_size_t(page), 0)
    offsets = np.arange(page, -1, -size, np.int32)[::-1].copy()
    column = pa.Array.from_buffers(pa.string(), len(offsets) - 1, [None, pa.py_buffer(offsets), data[:page]])
    ids = opened("gpt2").encode_arrow(column)
    assert ids.to_pylist() == expected(support.reference("gpt2"), column.to_pylist())


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        (["a"], {}, "must be an Arrow column, not list"),
        (pa.array([1]), {}, "must hold strings, not int64"),
        (pa.table({"text": ["a"]}), {}, "must hold strings, not struct"),
        (pa.chunked_array([[b"a"], [None, b"\xff"]]), {}, r"column\[2\] is not UTF-8"),
        (pa.array([b"a", b"\xc3", b"\xa9"]).view(pa.string()), {}, r"column\[1\] is not UTF-8"),
        (pa.array([b"a", b"\xc3"]).view(pa.string()), {"pad": True}, r"column\[1\] is not UTF-8"),
        (pa.array([], pa.string()), {"truncate": 1}, "truncate must be at least 2"),
    ],
)
def test_bad_input_is_named(column, options, message):
    with pytest.raises(tokmap.InputError, match=message):
        opened("bert").encode_arrow(column, **options)
