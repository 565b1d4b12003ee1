"""Mistral's tekken.json: a rank file in JSON, whose first ids are kept for special tokens."""

from typing import Annotated, Any, TypedDict

from msgspec import Meta, Struct

from tokmap.errors import SourceError
from tokmap.sources.documents import checked, show
from tokmap.sources.formats import ranks
from tokmap.spec import MAX_IDS, Spec

# What files up to version v7 mean when they list no special tokens.
_DEFAULT_SPECIAL_TOKENS = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
    *("[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]", "[IMG_END]"),
    *("[PREFIX]", "[MIDDLE]", "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]"),
)
_VERSIONS_WITH_DEFAULTS = ("v1", "v2", "v3", "v7")
_MAX_SPECIAL_TOKENS = 100_000


class _Settings(Struct):
    pattern: Annotated[str, Meta(min_length=1)]
    default_vocab_size: Annotated[int, Meta(ge=0, le=MAX_IDS)]
    default_num_special_tokens: Annotated[int, Meta(ge=0, le=_MAX_SPECIAL_TOKENS)]
    version: str


class _Token(TypedDict):
    rank: int
    token_bytes: str


class _Special(TypedDict):
    rank: int
    token_str: str


def read(document: dict[str, Any]) -> Spec:
    tokens, encoding = parse(document)
    return ranks.read(tokens, encoding, first_id=len(encoding.special_tokens))


def parse(document: dict[str, Any]) -> tuple[dict[bytes, int], ranks.Encoding]:
    """The ranks in use, which start from 0, and the special tokens, whose ids come before them."""
    settings: _Settings = checked(_Settings, document["config"], "config")
    size = settings.default_vocab_size - settings.default_num_special_tokens
    entries: list[_Token] = checked(list[_Token], document["vocab"], "vocab")
    if not 0 <= size <= len(entries):
        raise SourceError(f"its config asks for {size:,} ordinary tokens, and it lists {len(entries):,}")
    tokens = {ranks.token_bytes(entry["token_bytes"], "vocab"): entry["rank"] for entry in entries[:size]}
    if sorted(tokens.values()) != list(range(size)):
        raise SourceError("its vocab repeats a token, or repeats or skips a rank")
    return tokens, ranks.Encoding(
        settings.pattern, _special_tokens(document.get("special_tokens"), settings), bos="<s>"
    )


def _special_tokens(listed: object, settings: _Settings) -> dict[str, int]:
    if listed is not None:
        entries: list[_Special] = checked(list[_Special], listed, "special_tokens")
        named = [(entry["token_str"], entry["rank"]) for entry in entries]
    elif settings.version in _VERSIONS_WITH_DEFAULTS:
        named = [(token, token_id) for token_id, token in enumerate(_DEFAULT_SPECIAL_TOKENS)]
    else:
        raise SourceError(
            f"lists no special_tokens, and its version, {show(settings.version)}, has no defaults"
        )
    count = settings.default_num_special_tokens
    ids = dict(named) | {f"<SPECIAL_{token_id}>": token_id for token_id in range(len(named), count)}
    if sorted(ids.values()) != list(range(count)) or "" in ids:
        raise SourceError(f"its special tokens are not {count:,} different ones, ranked from 0")
    return ids
