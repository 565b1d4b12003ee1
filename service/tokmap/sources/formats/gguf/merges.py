"""llama.cpp merges strings, and the kernels merge ids. These are the merges with which the two agree."""

from collections.abc import Iterable

import numpy as np

from tokmap.errors import UnsupportedError
from tokmap.sources import vocabulary
from tokmap.sources.documents import show
from tokmap.sources.formats import sentencepiece
from tokmap.sources.formats.gguf.tokens import Tokens
from tokmap.spec import Ids


def listed(merges: Iterable[str], tokens: Tokens) -> Ids:
    """A merge that is listed twice has its first rank. One of a string that nothing makes is never used."""
    ids, flat = tokens.ids, list[int]()
    for merge in dict.fromkeys(merges):
        space = merge.find(" ", 1)
        left, right = merge[:space], merge[space + 1 :]
        if space > 0 and left in ids and right in ids and left + right in ids:
            flat += ids[left], ids[right]
        elif space > 0 and all(part in ids or len(part) == 1 for part in (left, right)):
            raise UnsupportedError(f"the merge {show(merge)} joins or makes something that is not a token")
    return np.array(flat, np.uint32).reshape(-1, 2)


def by_score(tokens: Tokens) -> Ids:
    """Any two neighbours that spell a token may merge, whatever its type."""
    ids = tokens.ids
    for name in ids:
        for char, rest in (name[0], name[1:]), (name[-1], name[:-1]):
            if char not in ids and (rest in ids or len(rest) == 1) and not _is_always_taken_out(name, tokens):
                raise UnsupportedError(f"the token {show(name)} needs {show(char)}, which is not a token")
    pairs = sentencepiece.splits(ids)
    made = np.array([ids[left + right] for left, right in pairs], np.intp)
    return vocabulary.merge_ids(pairs, ids)[np.argsort(-tokens.scores[made], kind="stable")]


def _is_always_taken_out(name: str, tokens: Tokens) -> bool:
    id = tokens.ids[name]
    return bool(tokens.is_added[id] and not tokens.is_special[id]) and "▁" not in name
