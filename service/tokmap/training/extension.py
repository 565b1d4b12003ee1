"""Appends tokens and merges to a vocabulary, and keeps every id.

The words start as the old tokenizer leaves them. New merges rank after the old ones and make only new tokens,
which no old merge uses. So encoding runs the old merges to their end and then the new ones, as training did.
"""

from dataclasses import replace

import numpy as np

from tokmap.compiler.vocabulary import BYTE_TOKENS
from tokmap.corpora.corpus import Corpus
from tokmap.errors import InputError, UnsupportedError
from tokmap.runtime.model import CompiledModel
from tokmap.sources import vocabulary
from tokmap.spec import AddedToken, Spec
from tokmap.training import merging
from tokmap.training.words import Characters, Splitter, open_kernels, takes_bytes


def train(model: CompiledModel, source: Spec, corpus: Corpus, settings: merging.MergeRules) -> Spec:
    spec = _with_added_tokens(source, settings.special_tokens)
    room = settings.vocab_size - len(spec.vocab)
    if room < 0 or settings.vocab_size <= model.vocab_size:
        raise InputError(
            f"there are {len(spec.vocab):,} ids already; the vocabulary size is the total, so ask for more",
            "vocab_size",
        )
    splitter = Splitter(spec, spec.added_tokens, within_words=True)
    words = splitter.count(corpus, settings.threads)
    if not words:
        raise InputError("the corpus has no text to learn from", "texts")

    missing = _missing_characters(spec, Characters(spec, words))
    widened = replace(spec, vocab=[*spec.vocab, *missing])
    if takes_bytes(widened if missing else source) != splitter.takes_bytes:
        raise UnsupportedError("a byte-level vocabulary that falls back to byte tokens cannot be extended")
    symbols, sizes, counts = words.segment(open_kernels(widened)[0] if missing else model.kernels)

    # No text spells a lone surrogate, so one stands for each id that has no token.
    ids = {f"\ud800{id}" if token is None else token: id for id, token in enumerate(widened.vocab)}
    stand_ins = [spec.model["unk_token"], *(BYTE_TOKENS if spec.model.get("byte_fallback") else [])]
    barred = {ids[token] for token in stand_ins if token in ids}
    is_missing = symbols >= len(spec.vocab)
    uses = np.zeros(len(ids), np.uint64)
    np.add.at(
        uses, symbols[is_missing], counts[np.searchsorted(sizes.cumsum(), is_missing.nonzero()[0], "right")]
    )
    wider = replace(settings, vocab_size=len(ids) + room)
    merges = list(merging.learn(spec, (symbols, sizes, counts), ids, wider, barred))

    # Characters and merges compete by count. No merge is more frequent than its parts, so they come first.
    offers = [(token, int(uses[ids[token]])) for token in missing] + [(m.token, m.frequency) for m in merges]
    offers.sort(key=lambda offer: -offer[1])
    chosen = [token for token, count in offers[:room] if count >= max(settings.min_frequency, 1)]
    spec.vocab = [*spec.vocab, *chosen]
    if spec.model["type"] == "BPE":
        ids = vocabulary.model_ids(spec)
        new = merging.merge_ids([merge for merge in merges if merge.token in ids], ids)
        spec.merges = np.concatenate([spec.merges, new])
    return spec


def _with_added_tokens(source: Spec, further: list[str]) -> Spec:
    """The model gets them too: tokenizers would otherwise number them after its last token."""
    ids = vocabulary.all_ids(source)
    added = {token.content: token for token in source.added_tokens}
    next_id = max(ids.values(), default=-1) + 1
    for token in further:
        if token not in ids:
            ids[token], next_id = next_id, next_id + 1
        added.setdefault(token, AddedToken(token, ids[token]))
    in_order = sorted(added.values(), key=lambda token: token.id)
    return replace(source, vocab=vocabulary.by_id(ids), added_tokens=in_order)


def _missing_characters(spec: Spec, characters: Characters) -> list[str]:
    """Byte fallback already has one token for an ASCII character, such as Llama 2's line feed."""
    missing = set(characters.tokens) - set(spec.vocab)
    return sorted(token for token in missing if not (spec.model.get("byte_fallback") and token.isascii()))
