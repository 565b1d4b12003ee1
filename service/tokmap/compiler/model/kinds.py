"""The model's tables, and the table of words that are proven to be one token."""

import numpy as np
from numpy.typing import NDArray

from tokmap import _kernels
from tokmap.compiler import byte_alphabet
from tokmap.compiler.model import bpe, whole_chars
from tokmap.compiler.tables import ID_BITS, NO_ID, Plan, Tables
from tokmap.compiler.text_steps import TextSteps
from tokmap.errors import UnsupportedError
from tokmap.spec import Spec

_UNKNOWN_PENALTY = 10.0
# Sums of these stay finite in a text of any length.
_LARGEST_SCORE = 1e290
# Most lookups of a word miss, and a miss ends at an empty slot.
_WORDS_LOAD, _NAMES_LOAD = 0.5, 0.8


def lower(spec: Spec, text_steps: TextSteps, tables: Tables) -> tuple[Plan, Plan]:
    """The model, and the table from tokens' names to their ids."""
    model = spec.model
    ids = {token: id for id, token in enumerate(spec.vocab) if token is not None}
    names = [(token or "").encode() for token in spec.vocab]
    words, word_ids = names, {names[id]: id for id in ids.values()}
    if text_steps.takes_bytes:
        spelled = {
            id: word for token, id in ids.items() if (word := byte_alphabet.to_bytes(token)) is not None
        }
        # A token that no text can be keeps its name, which makes these strings the decoder's too.
        words = [spelled.get(id, name) for id, name in enumerate(names)]
        word_ids = {word: id for id, word in spelled.items()}

    plan: Plan = {
        "kind": model["type"],
        "unknown": model["unk_id"] if model["type"] == "Unigram" else ids.get(model["unk_token"]),
        "words": tables.words("words", words, np.empty(0, np.uint32), 1),
    }
    if model.get("byte_fallback") and not text_steps.takes_bytes:
        byte_tokens = np.array([ids.get(token, NO_ID) for token in bpe.BYTE_TOKENS], np.uint32)
        plan["byte_tokens"] = tables.add("byte_tokens", byte_tokens)
    proven = _lower_kind(spec, text_steps, plan, ids, word_ids, tables)

    entries = np.array(sorted(word_ids.values()), np.uint32)
    plan["words"] = tables.words(
        "words", words, entries | proven[entries] * np.uint32(1 << ID_BITS), _WORDS_LOAD
    )
    plan |= {"marker": text_steps.marker, "marks_every_word": text_steps.marks_every_word}
    if text_steps.takes_bytes:
        return plan, tables.words("names", names, np.array(list(ids.values()), np.uint32), _NAMES_LOAD)
    return plan, plan["words"]


def _lower_kind(
    spec: Spec,
    text_steps: TextSteps,
    plan: Plan,
    ids: dict[str, int],
    word_ids: dict[bytes, int],
    tables: Tables,
) -> NDArray[np.uint8]:
    """Completes the plan, and says for each token whether the model encodes its text as that token."""
    model = spec.model
    everything = np.ones(len(spec.vocab), np.uint8)
    match model["type"]:
        case "WordLevel":
            return everything
        case "WordPiece":
            plan["pieces"] = tables.trie("pieces", word_ids)
            plan["prefix"] = model["continuing_subword_prefix"]
            plan["longest_word"] = model["max_input_chars_per_word"]
        case "Unigram":
            if not (np.abs(spec.scores) < _LARGEST_SCORE).all():
                raise UnsupportedError(f"a Unigram score is not a number within {_LARGEST_SCORE} of zero")
            plan["pieces"] = tables.trie("pieces", word_ids)
            plan["scores"] = tables.add("scores", spec.scores)
            plan["unknown_score"] = (min(spec.scores.tolist(), default=0.0) - _UNKNOWN_PENALTY).hex()
        case "BPE":
            plan |= bpe.lower_symbols(spec, word_ids, text_steps.takes_bytes, tables)
            proven = _lower_merges(spec, plan, bpe.distinct_merges(spec, ids), word_ids, tables)
            return everything if model["ignore_merges"] else proven
        case other:
            raise UnsupportedError(f"the model {other} is not supported")
    return _kernels.prove_words(*tables.image(plan), plan)[0]


def _lower_merges(
    spec: Spec, plan: Plan, merges: NDArray[np.uint32], word_ids: dict[bytes, int], tables: Tables
) -> NDArray[np.uint8]:
    """Runs every token through all the merges first, to learn which of them the final tables need."""
    single_bytes = [bytes([byte]) for byte in range(256) if plan["symbols_are_bytes"]]
    byte_ids = [word_ids[byte] for byte in single_bytes if byte in word_ids]
    plan |= bpe.lower_merges(merges, byte_ids, tables)
    if plan["symbols_are_bytes"]:
        plan |= whole_chars.lower(merges[:0], {}, tables)
    proven, last_ranks = _kernels.prove_words(*tables.image(plan), plan)
    if bpe.merges_only_text(spec):
        # Inside any word, a token forms as it does alone. So only the last merge of a token that encodes
        # to itself can ever be made.
        live = merges[np.sort(last_ranks[proven.view(np.bool_) & (last_ranks < len(merges))])]
        plan |= bpe.lower_merges(live, byte_ids, tables, ranks_may_be_ids=True)
        if plan["symbols_are_bytes"]:
            plan |= whole_chars.lower(live, {id: word for word, id in word_ids.items()}, tables)
    return proven
