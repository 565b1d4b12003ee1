"""The tables of a BPE model: each character's first symbol, and a perfect hash of the merges."""

import numpy as np
from numpy.typing import NDArray

from tokmap import _kernels, unicode
from tokmap._kernels import ID_BITS, NO_ID, RANK_BITS
from tokmap.compiler.tables import Plan, Tables
from tokmap.compiler.vocabulary import Vocabulary
from tokmap.errors import SourceError
from tokmap.spec import Spec

_PAIRS_PER_BUCKET = 4


def distinct_merges(vocabulary: Vocabulary) -> NDArray[np.uint32]:
    """Rows of left, right and result, best first. A merge listed twice takes its last rank."""
    merges = np.column_stack([vocabulary.spec.merges, vocabulary.merged])
    keys = _pair_keys(merges)
    if np.diff(np.sort(keys)).all():
        return merges
    _, from_end = np.unique(keys[::-1], return_index=True)
    return merges[np.sort(len(merges) - 1 - from_end)]


def lower_symbols(vocabulary: Vocabulary, tables: Tables) -> Plan:
    model, takes_bytes = vocabulary.spec.model, vocabulary.takes_bytes
    prefix, suffix = model["continuing_subword_prefix"] or "", model["end_of_word_suffix"] or ""
    forms = [("", ""), (prefix, ""), ("", suffix), (prefix, suffix)]
    ids = vocabulary.ids_by_word(longest=1 if takes_bytes else len((prefix + suffix).encode()) + 4)
    tokens = {key.decode("latin-1" if takes_bytes else "utf-8"): id for key, id in ids.items()}
    names = {}
    for start, end in dict.fromkeys(forms):
        symbols = np.full(unicode.CODE_POINTS, NO_ID, np.uint32)
        for token, id in tokens.items():
            if len(token) == len(start) + 1 + len(end) and token.startswith(start) and token.endswith(end):
                symbols[ord(token[len(start)])] = id
        names[start, end] = tables.chars("symbols", symbols)
    return {
        "symbols": [names[form] for form in forms],
        "symbols_are_bytes": takes_bytes,
        "prefix": prefix,
        "suffix": suffix,
        "fuses_unknowns": model["fuse_unk"],
        "drops_unknowns": model["unk_token"] is None,
    }


def lower_merges(merges: NDArray[np.uint32], tables: Tables, *, ranks_may_be_ids: bool = False) -> Plan:
    keys, results = _pair_keys(merges), merges[:, 2]
    # Where better merges make lower ids, as after training, the id serves as the rank and saves a lookup.
    ranks_are_ids = ranks_may_be_ids and (results[1:] > results[:-1]).all()
    ranks = results if ranks_are_ids else np.arange(len(keys), dtype=np.uint32)
    entries = keys << np.uint64(RANK_BITS) | ranks
    bucket_count, size = len(keys) // _PAIRS_PER_BUCKET, len(keys) + 1
    while size <= 8 * len(keys) + 64:
        # Another number of buckets parts two pairs that no pilot can.
        bucket_count, size = bucket_count + 1, size + size // 16 + 1
        buckets, slots = np.zeros(bucket_count, np.uint32), np.full(size, ~np.uint64(0))
        homes = _kernels.pair_buckets(keys, bucket_count)
        # The fullest buckets go first, while there is most room. Each key ends with its own index.
        fullness = np.minimum(np.bincount(homes), 255).astype(np.uint64)[homes]
        by_bucket = (
            (255 - fullness) << 56 | homes.astype(np.uint64) << 32 | np.arange(len(keys), dtype=np.uint64)
        )
        order = np.sort(by_bucket).astype(np.uint32)
        if _kernels.place_pairs(entries[order], homes[order], buckets, slots):
            return {
                "pilots": tables.add("pairs.pilots", buckets),
                "pairs": tables.add("pairs", slots),
                "merged": tables.add("merged", b"" if ranks_are_ids else results),
            }
    raise SourceError("the merges collide in a way that no real tokenizer's do")


def lower_ties(merges: NDArray[np.uint32], spec: Spec, tables: Tables) -> Plan:
    """Where the tokens have scores, the merges are in their order, and those of one score rank alike."""
    if not len(spec.scores):
        return {}
    costs = -spec.scores[merges[:, 2]]
    firsts = np.searchsorted(costs, costs).astype(np.uint32)
    return {"ties": tables.add("ties", firsts)} if (firsts != np.arange(len(firsts))).any() else {}


def _pair_keys(merges: NDArray[np.uint32]) -> NDArray[np.uint64]:
    return merges[:, 0].astype(np.uint64) << np.uint64(ID_BITS) | merges[:, 1]
