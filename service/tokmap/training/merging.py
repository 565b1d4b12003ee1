"""The merge loop: the kernel offers the most frequent pair, and this spells it and takes it or leaves it."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokmap._kernels import Merger
from tokmap.spec import Ids, Spec

Words = tuple[Ids, Ids, NDArray[np.uint64]]


@dataclass(frozen=True)
class MergeRules:
    vocab_size: int
    min_frequency: int
    max_token_length: int | None
    limit_alphabet: int | None
    special_tokens: list[str]
    within_words: bool
    threads: int
    # Told the vocabulary's size as it grows.
    grown: Callable[[int], object]


class Merge(NamedTuple):
    left: str
    right: str
    token: str
    frequency: int


def learn(
    spec: Spec, words: Words, ids: dict[str, int], settings: MergeRules, barred: Container[int] | None = None
) -> Iterator[Merge]:
    """Adds tokens to `ids`, whose values run from 0 in order, until it has `vocab_size`.

    With `barred`, which are ids that never merge, only new tokens are made.
    """
    merger = Merger(*words, len(ids))
    del words
    prefix = spec.model.get("continuing_subword_prefix") or ""
    suffix = spec.model.get("end_of_word_suffix") or ""
    # By symbol.
    tokens = list(ids)
    lengths = [len(token.removeprefix(prefix).removesuffix(suffix)) or 1 for token in tokens]
    # The reference admits only shorter tokens, but never checks two characters.
    too_long = max(settings.max_token_length or 1 << 62, 3)
    while len(ids) < settings.vocab_size and (pair := merger.next_pair()):
        left, right, count = pair
        if count < settings.min_frequency:
            break
        token, length = tokens[left] + tokens[right].removeprefix(prefix), lengths[left] + lengths[right]
        if length >= too_long or (barred is not None and (token in ids or left in barred or right in barred)):
            continue
        merger.merge(ids.setdefault(token, len(ids)))
        tokens.append(token)
        lengths.append(length)
        if len(ids) % 256 == 0:
            settings.grown(len(ids))
        yield Merge(tokens[left], tokens[right], token, count)


def merge_ids(merges: list[Merge], ids: dict[str, int]) -> Ids:
    pairs = dict.fromkeys((ids[merge.left], ids[merge.right]) for merge in merges)
    return np.array([*pairs], np.uint32).reshape(-1, 2)
