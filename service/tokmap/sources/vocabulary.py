"""Token lists, merges and added tokens, numbered as tokenizers 0.23 numbers them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmap import _kernels
from tokmap.errors import SourceError, UnsupportedError
from tokmap.sources.documents import show
from tokmap.spec import MAX_IDS, MAX_MERGES, AddedToken, Spec

# Working out merges takes time that grows with the square of a token's length.
MAX_TOKEN_LENGTH = 1024
MAX_TOTAL_LENGTH = 8 * 2**20
# Models with image or audio codes among their added tokens have up to half as many.
MAX_ADDED_TOKENS = 2**18


def check_sizes(tokens: Collection[str] | Collection[bytes]) -> None:
    """The limits on a vocabulary whose merges must be worked out."""
    lengths = [len(token) for token in tokens]
    if max(lengths, default=0) > MAX_TOKEN_LENGTH:
        raise UnsupportedError(f"a token has length {max(lengths):,}; the limit is {MAX_TOKEN_LENGTH:,}")
    if sum(lengths) > MAX_TOTAL_LENGTH:
        raise UnsupportedError(f"the tokens' lengths add up to more than {MAX_TOTAL_LENGTH:,}")


def check_added_count(count: int) -> None:
    if count > MAX_ADDED_TOKENS:
        raise UnsupportedError(f"there are {count:,} added tokens; the limit is {MAX_ADDED_TOKENS:,}")


def check_id(token: object, token_id: object) -> None:
    if type(token_id) is not int or token_id < 0:
        raise SourceError(f"the id of {show(token)} is {show(token_id)}, not a whole number from 0")
    if token_id >= MAX_IDS:
        raise UnsupportedError(f"the id of {show(token)} is {token_id}; ids must be below {MAX_IDS:,}")


def by_id(ids: Mapping[str, Any]) -> list[str | None]:
    listed = list(ids.values())
    if set(map(type, listed)) == {int} and len(listed) <= MAX_IDS and listed == list(range(len(listed))):
        return list(ids)
    for token, token_id in ids.items():
        check_id(token, token_id)
    vocab: list[str | None] = [None] * (max(ids.values(), default=-1) + 1)
    for token, token_id in ids.items():
        if vocab[token_id] is not None:
            raise shared_id(vocab[token_id], token, token_id)
        vocab[token_id] = token
    return vocab


def model_ids(spec: Spec) -> dict[str, int]:
    """A token that a Unigram model lists twice has its last id."""
    return {token: token_id for token_id, token in enumerate(spec.vocab) if token is not None}


def all_ids(spec: Spec) -> dict[str, int]:
    return model_ids(spec) | {token.content: token.id for token in spec.added_tokens}


def merge_ids(merges: Sequence[Any], ids: Mapping[str, int], prefix: str | None = None) -> NDArray[np.uint32]:
    """Each merge is a pair of tokens, or the two with a space between."""
    if len(merges) > MAX_MERGES:
        raise UnsupportedError(f"there are {len(merges):,} merges; the limit is {MAX_MERGES:,}")
    # The reference cuts the prefix's length off the right token without looking at it.
    cut = len(prefix.encode()) if prefix else 0
    if not cut and (found := _plain_merge_ids(merges, ids)) is not None:
        return found
    flat: list[int] = []
    for merge in merges:
        if isinstance(merge, str) and merge.startswith("#version"):
            continue
        try:
            left, right = merge.split(" ") if isinstance(merge, str) else _pair(merge)
            flat += ids[left], ids[right]
            ids[left + (right.encode()[cut:].decode() if cut else right)]
        except KeyError as error:
            missing = show(error.args[0])
            raise SourceError(f"the merge {show(merge)} needs {missing}, which is not a token") from None
        except (TypeError, ValueError):
            raise SourceError(f"the merge {show(merge)} is not a pair of tokens") from None
        if cut and len(right.encode()) < cut:
            raise SourceError(f"the merge {show(merge)} lacks the prefix {show(prefix)}")
    return np.array(flat, np.uint32).reshape(-1, 2)


def _plain_merge_ids(merges: Sequence[Any], ids: Mapping[str, int]) -> NDArray[np.uint32] | None:
    """Several times faster than a loop over the dict. None if any merge is at fault or unusual."""
    tokens = _kernels.pack_strings(list(ids))
    slots = _kernels.build_word_slots(*tokens, np.arange(len(ids), dtype=np.uint32), 2 * len(ids) + 1)
    pairs = _kernels.find_pairs(*tokens, slots, list(merges))
    if _kernels.NO_ID in pairs or _kernels.NO_ID in _kernels.find_merged(*tokens, slots, pairs, 0):
        return None
    return np.fromiter(ids.values(), np.uint32, len(ids))[pairs].reshape(-1, 2)


def _pair(merge: object) -> Sequence[Any]:
    return merge if isinstance(merge, list | tuple) else ()


def add_tokens(spec: Spec, tokens: Iterable[AddedToken]) -> None:
    """Ignores the ids that `tokens` claim: a known token keeps its id, and a new one gets the next."""
    tokens = list(tokens)
    wanted = {token.content for token in tokens}
    ids = {token: token_id for token_id, token in enumerate(spec.vocab) if token in wanted}
    ids |= {token.content: token.id for token in spec.added_tokens}
    added = {token.content: token for token in spec.added_tokens}
    model_size = len(spec.vocab) - spec.vocab.count(None)
    next_id = max([model_size, *(token.id + 1 for token in added.values())])
    for token in tokens:
        if not token.content:
            continue
        if token.content not in ids:
            ids[token.content] = next_id
            next_id += 1
        was_special = token.content in added and added[token.content].special
        added[token.content] = replace(token, id=ids[token.content], special=token.special or was_special)
    place_tokens(spec, added.values())


def place_tokens(spec: Spec, tokens: Collection[AddedToken]) -> None:
    """Sets the added tokens, at the ids that they state."""
    check_added_count(len(tokens))
    placed: dict[int, AddedToken] = {}
    for token in tokens:
        check_id(token.content, token.id)
        holder = spec.vocab[token.id] if token.id < len(spec.vocab) else None
        holder = placed[token.id].content if token.id in placed else holder
        if holder not in (None, token.content):
            raise shared_id(holder, token.content, token.id)
        placed[token.id] = token
    spec.added_tokens = [placed[token_id] for token_id in sorted(placed)]


def shared_id(first: object, second: object, token_id: int) -> UnsupportedError:
    return UnsupportedError(f"the tokens {show(first)} and {show(second)} share the id {token_id}")
