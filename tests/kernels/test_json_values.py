"""The kernels' JSON reader and writer agree with Python's, or give None."""

import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokmap import _kernels
from tokmap._kernels import ids_to_json, read_json_object, write_json

PLENTY = 1 << 20
_PIECES = [
    "a",
    "role",
    "content",
    " " * 40,
    '"',
    "\\",
    "\n",
    "\t",
    "n",
    "\x00",
    "\x1f",
    "\x7f",
    "/",
    "é",
    "中",
    "😀",
    "]",
    "[",
]
TEXTS = st.lists(st.sampled_from(_PIECES), max_size=30).map("".join) | st.text()
SCALARS = st.none() | st.booleans() | st.integers(-(10**17), 10**17) | st.floats(-1e308, 1e308) | TEXTS
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=12)


@pytest.fixture(params=_kernels.simd_tiers(), scope="module", autouse=True)
def _tier(request):
    _kernels.use_simd_tier(request.param)
    yield
    _kernels.use_simd_tier(_kernels.simd_tiers()[0])


@given(VALUES, st.booleans(), st.sampled_from([None, 1]))
def test_any_usual_document_is_read_and_written(value, escapes, indent):
    text = json.dumps({"a": value, "tools": [value]}, ensure_ascii=escapes, indent=indent)
    assert repr(read_json_object(text, PLENTY)) == repr(json.loads(text))
    fields = read_json_object(text.encode(), PLENTY, "tools")
    assert repr([fields["a"]]) == repr(json.loads(fields["tools"])) == repr([value])
    undecoded = read_json_object(text, PLENTY, None, "a")["a"]
    assert repr(undecoded) == repr(value.encode() if type(value) is str else value)
    assert write_json(value, PLENTY) == json.dumps(value, ensure_ascii=False)


def test_a_damaged_document_is_read_only_if_python_reads_the_same():
    draw, read = random.Random(0), 0
    whole = '{"a": [1, -0.5e+3, true, false, null, {}], "role": "é\\n\\ud83d\\ude00", "b": "%s"}' % (
        "中 " * 30
    )
    for _ in range(10_000):
        body = bytearray(whole.encode())
        at = draw.randrange(len(body))
        put = bytes(draw.choices(b'{}[]",:\\ \n\x00-+.0e1utn\xed\xa0\xff\xc3', k=draw.randrange(3)))
        body[at : at + draw.choice([0, 1, 1, 2, 999])] = put
        if (fields := read_json_object(bytes(body), PLENTY)) is not None:
            assert repr(fields) == repr(json.loads(body.decode())), body
            assert write_json(fields, PLENTY)
            read += 1
    assert 500 < read < 9000


@pytest.mark.parametrize(
    "text",
    [
        *(
            '{"a": 1e999}',
            '{"a": NaN}',
            '{"a": 1234567890123456789}',
            '{"a": "\\ud83d"}',
            '{"a": "\ud83d"}',
            "[]",
        ),
        *('{"tools": [,], "tools": null}', '{"tools": ["]', '{"a": %s}' % ("[" * 99 + "]" * 99), ""),
    ],
)
def test_what_the_reader_leaves_to_another(text):
    assert read_json_object(text, PLENTY, "tools") is None


def test_both_stop_at_their_limits():
    assert read_json_object('{"a": [1, 2]}', 3)
    assert read_json_object('{"a": [1, 2, 3]}', 3) is None
    shared = []
    for _ in range(60):
        shared = [shared, shared]
    for value in (shared, {1: 2}, (1,), float("nan"), 10**30, "\ud83d", "a" * PLENTY):
        assert write_json(value, PLENTY) is None


def test_escapes_are_read_at_every_place_in_a_block():
    draw = random.Random(0)
    for _ in range(5000):
        text = "".join(draw.choices('an\n\t"\\\r/é', [20, 5, 5, 2, 5, 1, 0.3, 1, 1], k=draw.randrange(130)))
        body = json.dumps({"a": text, "b": '"'}, ensure_ascii=False)
        assert read_json_object(body, PLENTY, None, "a") == {"a": text.encode(), "b": '"'}


def test_every_id_is_written_as_python_writes_it():
    ids = np.arange((1 << 21) + 100, dtype=np.uint32)
    for some in (
        ids,
        np.random.default_rng(0).permutation(ids)[:9999] >> np.arange(9999, dtype=np.uint32) % 22,
    ):
        assert ids_to_json(some) == json.dumps(some.tolist(), separators=(",", ":")).encode()


@pytest.mark.parametrize("ids", [[], [0], [7, 10, 999, 1000, 9999999, 7], [1, 10**7], [2**32 - 1] * 9])
def test_ids_are_written_between_what_is_given(ids):
    expected = json.dumps(ids, separators=(",", ":")).encode()
    assert ids_to_json(np.array(ids, np.uint32), b"<", b">>") == b"<%b>>" % expected
