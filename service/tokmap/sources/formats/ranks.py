"""tiktoken's rank files: a line per token, holding its bytes in base64 and its rank, which is its id."""

import base64
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tokmap.errors import SourceError, UnsupportedError
from tokmap.sources import build, vocabulary
from tokmap.sources.documents import lines, show
from tokmap.sources.locate.openai_names import SHA256
from tokmap.spec import MAX_IDS, AddedToken, Spec

LINE = re.compile(r"\s*([A-Za-z0-9+/]*={0,2})[ \t]+([0-9]{1,18})\s*")

_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
# Byte-level BPE spells a visible byte as itself, and the others as U+0100 onwards.
_SPELLING = {byte: 0x100 + n for n, byte in enumerate(sorted(set(range(0x100)) - set(_VISIBLE)))}
_UTF8_BYTES = [*range(0xC0), *range(0xC2, 0xF5)]


@dataclass(frozen=True)
class Encoding:
    """What a rank file does not say about itself."""

    pattern: str
    special_tokens: Mapping[str, int] = field(default_factory=dict)
    # The model expects this token before every text.
    bos: str | None = None


_END = "<|endoftext|>"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_R50K = Encoding(
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s", {_END: 50256}
)
_CL100K = Encoding(
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
    {
        _END: 100257,
        "<|fim_prefix|>": 100258,
        "<|fim_middle|>": 100259,
        "<|fim_suffix|>": 100260,
        "<|endofprompt|>": 100276,
    },
)
_O200K = Encoding(
    rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}*{_LOWER}+{_CONTRACTION}?"
    rf"|[^\r\n\p{{L}}\p{{N}}]?{_UPPER}+{_LOWER}*{_CONTRACTION}?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    {_END: 199999, "<|endofprompt|>": 200018},
)
_LLAMA3_NAMES = [
    *("begin_of_text", "end_of_text", "reserved_special_token_0", "reserved_special_token_1"),
    *("finetune_right_pad_id", "step_id", "start_header_id", "end_header_id", "eom_id", "eot_id"),
    *("python_tag", "image", *(f"reserved_special_token_{number}" for number in range(2, 246))),
]
LLAMA3 = Encoding(
    _CONTRACTION + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    {f"<|{name}|>": token_id for token_id, name in enumerate(_LLAMA3_NAMES, 128000)},
    bos="<|begin_of_text|>",
)
# By the SHA-256 of the published file. p50k_base differs from r50k_base only in its ranks.
PUBLISHED = {
    SHA256["r50k_base"]: _R50K,
    SHA256["p50k_base"]: _R50K,
    SHA256["cl100k_base"]: _CL100K,
    SHA256["o200k_base"]: _O200K,
    "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55": LLAMA3,
}
_HARMONY_NAMES = {199998: "startoftext", 200002: "return", 200003: "constrain", 200005: "channel"}
_HARMONY_NAMES |= {200006: "start", 200007: "end", 200008: "message", 200012: "call"}
_VARIANT_NAMES = {
    "p50k_edit": {50281: "fim_prefix", 50282: "fim_middle", 50283: "fim_suffix"},
    "o200k_harmony": {id: f"reserved_{id}" for id in range(200000, 201088)} | _HARMONY_NAMES,
}


def parse(data: bytes) -> dict[bytes, int]:
    ranks: dict[bytes, int] = {}
    for number, line in enumerate(lines(data), 1):
        if not line.strip():
            continue
        match = LINE.fullmatch(line.strip())
        if match is None:
            raise SourceError(f"line {number} is not a base64 token and its rank: {show(line)}")
        token = token_bytes(match[1], f"line {number}")
        if token in ranks:
            raise SourceError(f"line {number} lists the token {show(token)} again")
        ranks[token] = int(match[2])
    return ranks


def token_bytes(encoded: str, place: str) -> bytes:
    try:
        return base64.b64decode(encoded)
    except ValueError as error:
        raise SourceError(f"{place}: {show(encoded)} is not base64") from error


def encoding(
    ranks: dict[bytes, int], pattern: str | None, special_tokens: Mapping[str, int] | None
) -> Encoding:
    """The options, over what is published. Ranks are recognised however the file was saved."""
    ordered = sorted(ranks.items(), key=lambda item: item[1])
    canonical = b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ordered)
    known = PUBLISHED.get(hashlib.sha256(canonical).hexdigest(), Encoding(""))
    if not (pattern := pattern or known.pattern):
        raise SourceError(
            "is a rank file, but not r50k_base, p50k_base, cl100k_base, o200k_base or Llama 3's; "
            "give its split pattern (--pattern) and any special tokens (--special-tokens)"
        )
    return Encoding(pattern, known.special_tokens if special_tokens is None else special_tokens, known.bos)


def read(ranks: dict[bytes, int], settings: Encoding, first_id: int = 0) -> Spec:
    result = spec(ranks, settings.pattern, first_id)
    vocabulary.place_tokens(result, [AddedToken(*entry) for entry in settings.special_tokens.items()])
    if settings.bos is not None and settings.bos in settings.special_tokens:
        result.post_processors = build.bos_eos(
            {"bos": settings.bos}, settings.special_tokens, bos=True, eos=False
        )
    return result


def add_variant(result: Spec, name: str) -> None:
    """o200k_harmony has a second name for <|endofprompt|>, which only encoding knows."""
    further = [AddedToken(f"<|{word}|>", id) for id, word in _VARIANT_NAMES[name].items()]
    result.added_tokens = sorted([*further, *result.added_tokens], key=lambda token: token.id)


def spec(ranks: dict[bytes, int], pattern: str, first_id: int = 0) -> Spec:
    """The ordinary tokens, with ids from `first_id`."""
    vocabulary.check_sizes(ranks)
    spelled = {token.decode("latin-1").translate(_SPELLING): rank + first_id for token, rank in ranks.items()}
    vocab = vocabulary.by_id(spelled)
    if missing := [byte for byte in _UTF8_BYTES if bytes([byte]) not in ranks]:
        raise UnsupportedError(f"the byte 0x{missing[0]:02X} has no rank, so some texts cannot be encoded")
    pairs = (_last_merge(token, ranks) for token in sorted(ranks, key=ranks.__getitem__))
    merges = np.array([pair for pair in pairs if pair], np.uint32).reshape(-1, 2) + np.uint32(first_id)
    split = build.step(
        "Split", pattern={"Regex": pattern}, behavior="Removed", invert=True, dialect="tiktoken"
    )
    return Spec(
        build.bpe(ignore_merges=True),
        vocab,
        merges,
        pre_tokenizers=[split, build.byte_level(use_regex=False)],
        decoders=[build.byte_level(add_prefix_space=True)],
    )


def _last_merge(token: bytes, ranks: dict[bytes, int]) -> tuple[int, int] | None:
    """The two tokens from which tiktoken forms `token`, or None if merging never reaches it.

    tiktoken joins whichever neighbours make the lowest-ranked token. The bytes of a token go through
    the same joins in any text where they end up as that token, so its last join is its only merge.
    """
    if len(token) < 2:
        return None
    rank = ranks.get
    parts = [token[at : at + 1] for at in range(len(token))]
    joined = [rank(token[at : at + 2], MAX_IDS) for at in range(len(token) - 1)]
    while len(parts) > 2:
        best = min(joined)
        if best == MAX_IDS:
            return None
        at = joined.index(best)
        del joined[at]
        parts[at] += parts.pop(at + 1)
        if at:
            joined[at - 1] = rank(parts[at - 1] + parts[at], MAX_IDS)
        if at < len(joined):
            joined[at] = rank(parts[at] + parts[at + 1], MAX_IDS)
    left, right = rank(parts[0]), rank(parts[1])
    return None if left is None or right is None else (left, right)
