"""A new vocabulary for another tokenizer's pipeline, numbered as tokenizers' trainer numbers it."""

import copy
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tokmap import _kernels
from tokmap.compiler.vocabulary import BYTE_TOKENS
from tokmap.corpora.corpus import Corpus
from tokmap.errors import InputError
from tokmap.spec import AddedToken, Spec, Step
from tokmap.training import merging
from tokmap.training.words import Characters, Splitter, is_byte_level

logger = logging.getLogger("tokmap")


def train(source: Spec, corpus: Corpus, settings: merging.MergeRules) -> Spec:
    added = {token.content: token for token in source.added_tokens}
    added |= {token: AddedToken(token, 0) for token in settings.special_tokens if token not in added}
    processors = copy.deepcopy(source.post_processors)
    reserved = [*added, *filter(None, [source.model["unk_token"]]), *_processor_tokens(processors)]
    reserved += BYTE_TOKENS if source.model.get("byte_fallback") else []
    _check_size(len(set(reserved)), settings, "the special tokens", "")

    splitter = Splitter(source, [], settings.within_words)
    if not splitter.splits:
        logger.warning(
            "this tokenizer has no split, so tokens will span spaces and memory will follow the corpus; "
            "--within-words learns inside words, as SentencePiece does"
        )
    words = splitter.count(corpus, settings.threads)
    if not words:
        raise InputError("the corpus has no text to learn from", "texts")
    characters = Characters(source, words)
    alphabet = _alphabet(source, characters, settings.limit_alphabet)
    spelled = [*zip(characters.tokens, characters.plain, strict=True)]
    affixed = [token for token, plain in spelled if plain in alphabet]
    first = dict.fromkeys([*reserved, *sorted(alphabet), *sorted(affixed)])
    _check_size(len(first), settings, "the special tokens and the characters", ", or limit the alphabet")

    ids = {token: id for id, token in enumerate(first)}
    table = characters.table(
        [ids[token] if plain in alphabet else _kernels.NO_ID for token, plain in spelled]
    )
    merges = list(merging.learn(source, words.spell(table), ids, settings))
    _renumber(processors, ids)
    return replace(
        source,
        vocab=list(ids),
        merges=merging.merge_ids(merges if source.model["type"] == "BPE" else [], ids),
        added_tokens=[replace(token, id=ids[content]) for content, token in added.items()],
        post_processors=processors,
    )


def _check_size(needed: int, settings: merging.MergeRules, what: str, otherwise: str) -> None:
    if needed > settings.vocab_size:
        raise InputError(
            f"{what} alone take {needed:,} ids; ask for a larger vocabulary{otherwise}", "vocab_size"
        )


def _alphabet(source: Spec, characters: Characters, limit: int | None) -> set[str]:
    if is_byte_level(source):
        return {*_kernels.byte_alphabet(), *characters.plain}
    counts: Counter[str] = Counter()
    for plain, count in zip(characters.plain, characters.counts, strict=True):
        counts[plain] += count
    return set(sorted(counts, key=lambda plain: (-counts[plain], plain))[:limit])


def _processor_tokens(processors: list[Step]) -> Iterator[str]:
    for step in processors:
        yield from (step[role][0] for role in ("cls", "sep") if role in step)
        yield from (token for entry in _template_entries(step) for token in entry["tokens"])


def _renumber(processors: list[Step], ids: dict[str, int]) -> None:
    for step in processors:
        step |= {role: [step[role][0], ids[step[role][0]]] for role in ("cls", "sep") if role in step}
        for entry in _template_entries(step):
            entry["ids"] = [ids[token] for token in entry["tokens"]]


def _template_entries(step: Step) -> list[dict[str, Any]]:
    return list(step.get("special_tokens", {}).values())
