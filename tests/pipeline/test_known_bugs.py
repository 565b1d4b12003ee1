"""The examples of docs/compatibility.md, and that only such texts are excused from having equal offsets."""

import pytest

from pipeline import compare, generate, known_bugs

BYTES = {"<0x23>": 1, "<0x62>": 2}
CHARSMAP = {"type": "Precompiled", "precompiled_charsmap": generate.charsmap({"\x04": ""})}


@pytest.mark.parametrize(
    ("normalizer", "options", "text", "sound_text", "theirs", "right"),
    [
        (None, {}, "?a", "aa", [(0, 1)], [(1, 2)]),
        (CHARSMAP, {}, "\x04a", "a\x04a", [(0, 1)], [(1, 2)]),
        (
            None,
            {"byte_fallback": True, "continuing_subword_prefix": "#"},
            "ab",
            "a",
            [(0, 1), (1, 2), (2, 3)],
            [(0, 1), (1, 2), (1, 2)],
        ),
    ],
    ids=["dropped symbol", "deleted start", "prefix in byte tokens"],
)
def test_offsets_point_at_the_text(normalizer, options, text, sound_text, theirs, right, tmp_path):
    model = {"type": "BPE", "vocab": {"a": 0} | BYTES, "merges": []} | options
    ours, reference = compare.open_both({"normalizer": normalizer, "model": model}, tmp_path)
    assert compare.check_encode(ours, reference, text).offsets == theirs
    assert list(map(tuple, ours.encode_full(text).offsets.tolist())) == right
    assert not known_bugs.shifts_offsets(reference, sound_text)
