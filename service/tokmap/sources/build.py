"""Short ways to spell the steps of the pipelines that readers put together themselves."""

from collections.abc import Mapping
from typing import Any

from tokmap.errors import SourceError
from tokmap.sources.documents import show
from tokmap.spec import Step

MARKER = "▁"


def step(name: str, **fields: Any) -> Step:
    return {"type": name, **fields}


def bpe(
    unk_token: str | None = None,
    *,
    fuse_unk: bool = False,
    byte_fallback: bool = False,
    ignore_merges: bool = False,
) -> Step:
    return step(
        "BPE",
        unk_token=unk_token,
        continuing_subword_prefix=None,
        end_of_word_suffix=None,
        fuse_unk=fuse_unk,
        byte_fallback=byte_fallback,
        ignore_merges=ignore_merges,
    )


def replace(old: str, new: str) -> Step:
    return step("Replace", pattern={"String": old}, content=new)


def replace_regex(pattern: str, new: str) -> Step:
    return step("Replace", pattern={"Regex": pattern}, content=new)


def isolate(pattern: str) -> Step:
    return step("Split", pattern={"Regex": pattern}, behavior="Isolated", invert=False)


def metaspace(prepend_scheme: str, *, split: bool = True) -> Step:
    return step("Metaspace", replacement=MARKER, prepend_scheme=prepend_scheme, split=split)


def byte_level(*, add_prefix_space: bool = False, use_regex: bool = True) -> Step:
    return step("ByteLevel", add_prefix_space=add_prefix_space, trim_offsets=True, use_regex=use_regex)


def marker_decoders(*, byte_fallback: bool, strip_prefix: bool) -> list[Step]:
    decoders = [replace(MARKER, " "), *([step("ByteFallback")] if byte_fallback else []), step("Fuse")]
    return [*decoders, step("Strip", content=" ", start=1, stop=0)] if strip_prefix else decoders


def token_of(role: str, roles: Mapping[str, str], ids: Mapping[str, int]) -> tuple[str, int]:
    if roles.get(role) not in ids:
        raise SourceError(f"the tokenizer needs a {role}_token, and has {show(roles.get(role))}")
    return roles[role], ids[roles[role]]


def template(single: str, pair: str, roles: Mapping[str, str], ids: Mapping[str, int]) -> Step:
    """Each template lists roles and the texts A and B, each with its type id: "cls A sep B:1 sep:1"."""
    tokens = {}

    def piece(word: str) -> dict[str, Any]:
        name, _, type_id = word.partition(":")
        if name in ("A", "B"):
            return {"Sequence": {"id": name, "type_id": int(type_id or 0)}}
        token, token_id = token_of(name, roles, ids)
        tokens[token] = {"id": token, "ids": [token_id], "tokens": [token]}
        return {"SpecialToken": {"id": token, "type_id": int(type_id or 0)}}

    pieces = {"single": [*map(piece, single.split())], "pair": [*map(piece, pair.split())]}
    return step("TemplateProcessing", **pieces, special_tokens=dict(sorted(tokens.items())))


def bos_eos(roles: Mapping[str, str], ids: Mapping[str, int], *, bos: bool, eos: bool) -> list[Step]:
    """The post-processors that wrap each text in whichever of the two is wanted and exists."""
    before = ["bos"] if bos and "bos" in roles else []
    after = ["eos"] if eos and "eos" in roles else []
    if not before and not after:
        return []
    single = " ".join([*before, "A", *after])
    second = " ".join(f"{word}:1" for word in [*before, "B", *after])
    return [template(single, f"{single} {second}", roles, ids)]
