"""The model's tables, and the table of words that are proven to be one token."""

import numpy as np
from numpy.typing import NDArray

from tokmap import _kernels
from tokmap._kernels import NO_ID, WORD_PROVEN
from tokmap.compiler.model import bpe, unigram, whole_chars
from tokmap.compiler.tables import Plan, Tables
from tokmap.compiler.text_steps import TextSteps
from tokmap.compiler.vocabulary import BYTE_TOKENS, Vocabulary
from tokmap.errors import UnsupportedError

# Most lookups of a word miss, and a miss ends at an empty slot.
_WORDS_LOAD, _NAMES_LOAD = 0.5, 0.8


def lower(vocabulary: Vocabulary, text_steps: TextSteps, tables: Tables) -> tuple[Plan, Plan]:
    """The model, and the table from tokens' names to their ids."""
    model, ids, words = vocabulary.spec.model, vocabulary.ids, vocabulary.words
    plan: Plan = {
        "kind": model["type"],
        "unknown": model["unk_id"] if model["type"] == "Unigram" else ids.get(model["unk_token"]),
        "words": tables.words("words", words, np.empty(0, np.uint32), 1),
        "marker": text_steps.marker,
        "marks_every_word": text_steps.marks_every_word,
    }
    if text_steps.takes_parts:
        plan["tie_margin"] = unigram.tie_margin(vocabulary).hex()
    if model.get("byte_fallback") and not text_steps.takes_bytes:
        byte_tokens = np.array([ids.get(token, NO_ID) for token in BYTE_TOKENS], np.uint32)
        plan["byte_tokens"] = tables.add("byte_tokens", byte_tokens)
    entries = vocabulary.word_ids
    proven = _lower_kind(vocabulary, plan, tables)[entries]
    plan["words"] = tables.words("words", words, entries | proven * np.uint32(WORD_PROVEN), _WORDS_LOAD)
    if text_steps.takes_bytes:
        return plan, tables.words("names", vocabulary.names, vocabulary.name_ids, _NAMES_LOAD)
    return plan, plan["words"]


def _lower_kind(vocabulary: Vocabulary, plan: Plan, tables: Tables) -> NDArray[np.uint8]:
    """Completes the plan, and says for each token whether the model encodes its text as that token."""
    spec, model = vocabulary.spec, vocabulary.spec.model
    everything = np.ones(len(spec.vocab), np.uint8)
    match model["type"]:
        case "WordLevel":
            return everything
        case "WordPiece":
            plan["pieces"] = tables.trie("pieces", vocabulary.ids_by_word())
            plan["prefix"] = model["continuing_subword_prefix"]
            plan["longest_word"] = model["max_input_chars_per_word"]
        case "Unigram":
            plan |= unigram.lower(vocabulary, tables)
        case "BPE":
            plan |= bpe.lower_symbols(vocabulary, tables)
            proven = _lower_merges(vocabulary, plan, tables)
            if "unmerged" in model:
                proven[[vocabulary.ids[token] for token in model["unmerged"] if token in vocabulary.ids]] = 1
                return proven
            return everything if model["ignore_merges"] else proven
        case other:
            raise UnsupportedError(f"the model {other} is not supported")
    return _kernels.prove_words(*tables.image(plan), plan)[0]


def _lower_merges(vocabulary: Vocabulary, plan: Plan, tables: Tables) -> NDArray[np.uint8]:
    """Runs every token through all the merges first, to learn which of them the final tables need."""
    merges = bpe.distinct_merges(vocabulary)
    plan |= bpe.lower_merges(merges, tables) | bpe.lower_ties(merges, vocabulary.spec, tables)
    if vocabulary.takes_bytes:
        plan |= whole_chars.lower(merges[:0], vocabulary.words, tables)
    proven, last_ranks = _kernels.prove_words(*tables.image(plan), plan)
    if vocabulary.merges_only_text:
        # Inside any word, a token forms as it does alone. So only the last merge of a token that encodes
        # to itself can ever be made.
        live = merges[np.sort(last_ranks[proven.view(np.bool_) & (last_ranks < len(merges))])]
        plan.pop("ties", None)
        plan |= bpe.lower_ties(live, vocabulary.spec, tables)
        plan |= bpe.lower_merges(live, tables, ranks_may_be_ids="ties" not in plan)
        if vocabulary.takes_bytes:
            plan |= whole_chars.lower(live, vocabulary.words, tables)
    return proven
