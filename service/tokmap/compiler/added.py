"""Added tokens: one trie for those matched in the raw text, and one for those matched after normalizing."""

from tokmap import _kernels
from tokmap._kernels import (
    ADDED_CONTESTED,
    ADDED_LSTRIP,
    ADDED_RSTRIP,
    ADDED_SINGLE_WORD,
    ADDED_SPECIAL,
    SPACE_CHAR,
    WORD_CHAR,
)
from tokmap.compiler import added_order
from tokmap.compiler.tables import Plan, Tables, classes_of
from tokmap.errors import UnsupportedError
from tokmap.spec import LLAMA_CPP, AddedToken, Spec


def spell(tokens: list[AddedToken], normalizers: list[Plan], tables: Tables) -> dict[int, str]:
    """By id, the text that each token matches and decodes as."""
    normalized = [token for token in tokens if token.normalized]
    texts = _kernels.normalize_texts(
        *tables.image(normalizers), normalizers, [token.content for token in normalized]
    )
    owners: dict[str, str] = {}
    for token, text in zip(normalized, texts, strict=True):
        if not text:
            raise UnsupportedError(f"the added token {token.content!r} normalizes to nothing")
        if owners.setdefault(text, token.content) != token.content:
            raise UnsupportedError(
                f"the added tokens {owners[text]!r} and {token.content!r} normalize to the same text, "
                "and the reference picks between them at random"
            )
    return {token.id: token.content for token in tokens} | {
        token.id: text for token, text in zip(normalized, texts, strict=True)
    }


def lower(spec: Spec, spellings: dict[int, str], tables: Tables) -> Plan:
    tokens, llama_cpp = spec.added_tokens, spec.model.get("dialect") == LLAMA_CPP
    return {
        "raw_tokens": _matcher(
            [token for token in tokens if not token.normalized], spellings, tables, llama_cpp
        ),
        "normalized_tokens": _matcher([token for token in tokens if token.normalized], spellings, tables),
    }


def _matcher(
    tokens: list[AddedToken], spellings: dict[int, str], tables: Tables, llama_cpp: bool = False
) -> Plan | None:
    if not tokens:
        return None
    values = {}
    for token in tokens:
        flags = token.special * ADDED_SPECIAL | token.single_word * ADDED_SINGLE_WORD
        flags |= token.lstrip * ADDED_LSTRIP | token.rstrip * ADDED_RSTRIP
        values[(spellings[token.id] if token.normalized else token.content).encode()] = token.id | flags
    asks = any(token.single_word or token.lstrip or token.rstrip for token in tokens)
    classes = classes_of(word=WORD_CHAR * asks, white=SPACE_CHAR * asks)
    if llama_cpp:
        classes[128:] = 0
        for key in added_order.contested({token.content.encode(): token.id for token in tokens}):
            values[key] |= ADDED_CONTESTED
    return {
        "longest_first": llama_cpp,
        "trie": tables.trie("added", values),
        "first_bytes": tables.byte_set("added.first", {key[0] for key in values}),
        "classes": tables.chars("added.chars", classes),
    }
