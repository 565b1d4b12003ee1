"""The committed tables against a fresh probe of a sample. `make check-unicode` probes every character."""

import random
import runpy
from pathlib import Path

import numpy as np
import pytest
from tokenizers import pre_tokenizers

from tokmap import unicode

probe = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "probe_unicode.py"))


@pytest.fixture(scope="module")
def sample():
    rng = random.Random(0)
    points = {*range(0x400), *rng.sample(range(0x20000), 9000), *rng.sample(range(0x110000), 1000)}
    return "".join(map(chr, sorted(points - {*range(0xD800, 0xE000)})))


def nonzero(table, sample):
    return {c: int(table[ord(c)]) for c in sample if table[ord(c)]}


def test_sets(sample):
    for name, members in (probe["probe_sets"](sample) | probe["probe_properties"](sample)).items():
        assert nonzero(unicode.members(name), sample).keys() == members, name


def test_mappings_and_compositions(sample):
    mappings = probe["probe_mappings"](sample)
    for name, mapping in mappings.items():
        assert {
            c: unicode.mapping(name)[ord(c)] for c in sample if ord(c) in unicode.mapping(name)
        } == mapping
    stored = {chr(point): chr(a) + chr(b) for (a, b), point in unicode.compositions().items()}
    assert {c: stored[c] for c in sample if c in stored} == probe["probe_compositions"](mappings["nfd"])


def test_combining_classes_have_the_same_order(sample):
    probed = probe["probe_combining_classes"](sample)
    stored = nonzero(unicode.combining_classes(), sample)
    ranks = sorted(set(stored.values()))
    assert {c: ranks.index(rank) + 1 for c, rank in stored.items()} == probed


def test_scripts_change_where_the_reference_splits(sample):
    text = "".join(random.Random(0).sample(sample, len(sample)))
    scripts = unicode.scripts()[list(map(ord, text))]
    known = np.flatnonzero(scripts)
    starts = known[np.diff(scripts[known], prepend=0) != 0]
    assert starts.tolist() == [
        start for _, (start, _) in pre_tokenizers.UnicodeScripts().pre_tokenize_str(text)
    ]


def test_grapheme_classes(sample):
    assert nonzero(unicode.grapheme_classes(), sample) == probe["probe_graphemes"](sample)


def test_shared_tables_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        unicode.members("L")[0] = True
