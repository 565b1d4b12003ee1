"""The pipelines of llama.cpp's four kinds of tokenizer."""

import base64
import itertools
import re
from collections.abc import Iterable

import numpy as np

from tokmap import _kernels
from tokmap.errors import UnsupportedError
from tokmap.sources import build
from tokmap.sources.build import MARKER
from tokmap.sources.documents import show
from tokmap.sources.formats.components import check_charsmap
from tokmap.sources.formats.gguf import merges, patterns
from tokmap.sources.formats.gguf.keys import Keys
from tokmap.sources.formats.gguf.tokens import Kind, Tokens
from tokmap.sources.locate.gguf_header import damaged
from tokmap.spec import NEVER_CHOSEN, Spec, Step

_SPACE_FIRST = build.step("Prepend", prepend=" ")
_MARK_SPACES = build.replace(" ", MARKER)
# Keeps each word with the one space before it, which then becomes the marker.
_MARKED_WORDS = [
    build.isolate(" [^ ]+") | {"behavior": "Removed", "invert": True},
    build.metaspace("never", split=False),
]
_UNKNOWN_PENALTY = np.float32(10)


def bpe(keys: Keys, tokens: Tokens) -> Spec:
    name = "gemma4" if tokens.model == "gemma4" else keys.text("tokenizer.ggml.pre") or "default"
    pre, listed = patterns.named(name), keys.texts("merges")
    if listed is None and name != "kimi-k2":
        raise damaged("it lists no merges")
    model = build.bpe(byte_fallback=pre.marks_spaces, ignore_merges=pre.ignores_merges)
    spec = Spec(model, list(tokens.names), merges.listed(listed or [], tokens))
    if pre.marks_spaces:
        _keep_lines_apart(spec, tokens, whole_runs=name == "gemma4")
        spec.normalizers = [_MARK_SPACES]
    else:
        spec.pre_tokenizers = [*pre.steps(), *_barriers(tokens, pre), build.byte_level(use_regex=False)]
    spec.post_processors = _ends(keys, tokens, bos=pre.adds_bos, always_bos=name == "gemma4")
    spec.decoders = _decoders(tokens, MARKER if pre.marks_spaces else "", trims=False)
    return spec


def sentencepiece(keys: Keys, tokens: Tokens) -> Spec:
    # No token is empty, so a character without bytes is an error, as it is in llama.cpp.
    spec = Spec(build.bpe("", byte_fallback=True), list(tokens.names), merges.by_score(tokens))
    spec.scores = tokens.scores.astype(np.float64)
    prefix = keys.flag("add_space_prefix", True)
    spec.normalizers = [_SPACE_FIRST] * prefix + [_MARK_SPACES]
    spec.post_processors = _ends(keys, tokens, bos=True)
    spec.decoders = _decoders(tokens, MARKER, trims=prefix)
    return spec


def wordpiece(_: Keys, tokens: Tokens) -> Spec:
    """The file marks the start of a word, where BERT's own vocabulary marks what continues one."""
    model = build.step(
        "WordPiece",
        unk_token=build.token_of("unk", tokens.roles, tokens.ids)[0],
        continuing_subword_prefix="",
        max_input_chars_per_word=2**32 - 1,
    )
    return Spec(
        model,
        list(tokens.names),
        normalizers=[build.step("GgufWordPiece"), _SPACE_FIRST],
        pre_tokenizers=list(_MARKED_WORDS),
        post_processors=[build.template("bos A sep", "bos A sep B:1 sep:1", tokens.roles, tokens.ids)],
        decoders=_decoders(tokens, MARKER, trims=False),
    )


def unigram(keys: Keys, tokens: Tokens) -> Spec:
    scores = tokens.scores.astype(np.float64)
    scores[tokens.kinds == Kind.USER_DEFINED] = 0
    is_piece = np.isin(tokens.kinds, [Kind.NORMAL, Kind.USER_DEFINED, Kind.UNUSED])
    scores[~is_piece] = NEVER_CHOSEN
    if short := [name for name in _names(tokens, np.flatnonzero(~is_piece)) if len(name) == 1]:
        raise UnsupportedError(f"the Unigram control token {show(short[0])} is a single character")
    model = build.step(
        "Unigram",
        unk_id=build.token_of("unk", tokens.roles, tokens.ids)[1],
        unk_score=float(tokens.scores[tokens.kinds == Kind.NORMAL].min(initial=0) - _UNKNOWN_PENALTY),
        byte_fallback=False,
    )
    spec = Spec(model, list(tokens.names), scores=scores, normalizers=_charsmap(keys, tokens))
    prefix, squeezes = keys.flag("add_space_prefix", False), keys.flag("remove_extra_whitespaces", False)
    # Sums of the file's single floats are exact in doubles, so the best paths of words make that of the text.
    has_words = MARKER in tokens.ids and not any(MARKER in name[1:] for name in tokens.names)
    if squeezes and has_words:
        spec.normalizers.append(_SPACE_FIRST)
        spec.pre_tokenizers = list(_MARKED_WORDS)
    else:
        if squeezes:
            spec.normalizers += [
                _SPACE_FIRST,
                build.replace_regex(" +", " "),
                build.replace_regex(r" \z", ""),
            ]
        elif prefix:
            spec.normalizers += [_SPACE_FIRST, build.replace_regex(r"\A (?= *\z)", "")]
        spec.pre_tokenizers = [build.metaspace("never", split=has_words)]
    spec.post_processors = _ends(keys, tokens, bos=False, eos=True)
    spec.decoders = _decoders(tokens, MARKER, trims=prefix)
    return spec


def _names(tokens: Tokens, ids: Iterable[int]) -> list[str]:
    return [tokens.names[id] for id in ids]


def _charsmap(keys: Keys, tokens: Tokens) -> list[Step]:
    kept = _names(tokens, np.flatnonzero(tokens.kinds == Kind.USER_DEFINED))
    if wide := [name for name in kept if not name.isascii()]:
        raise UnsupportedError(
            f"the Unigram token {show(wide[0])} is user-defined and not ASCII, "
            "which makes llama.cpp break other characters in two"
        )
    charsmap = keys.numbers("precompiled_charsmap", "Bb")
    if charsmap is None or not len(charsmap):
        return []
    encoded = base64.b64encode(charsmap.tobytes()).decode()
    check_charsmap(encoded)
    return [build.step("GgufPrecompiled", precompiled_charsmap=encoded, kept=kept)]


def _barriers(tokens: Tokens, pre: patterns.Pre) -> list[Step]:
    """A byte with no token is dropped, but its neighbours do not meet. So a word ends before it."""
    missing = {byte for byte, char in enumerate(_kernels.byte_alphabet()) if char not in tokens.ids}
    ranges = [_characters_from(byte) for byte in sorted(missing) if byte < 0x80 or 0xC2 <= byte <= 0xF4]
    if missing & set(range(0x80, 0xC0)) or (ranges and pre.ignores_merges):
        raise UnsupportedError(f"the vocabulary has no token for {len(missing)} of the 256 bytes")
    return [build.isolate(f"[{''.join(ranges)}]") | {"behavior": "MergedWithNext"}] if ranges else []


def _characters_from(byte: int) -> str:
    """The range of those whose UTF-8 starts with it."""
    if byte < 0x80:
        return rf"\x{{{byte:x}}}"
    more = 1 + (byte >= 0xE0) + (byte >= 0xF0)
    first = (byte & 0x3F >> more) << 6 * more
    last = {0xED: 0xD7FF, 0xF4: 0x10FFFF}.get(byte, first + (1 << 6 * more) - 1)
    return rf"\x{{{max(first, (0x80, 0x800, 0x10000)[more - 1]):x}}}-\x{{{last:x}}}"


def _keep_lines_apart(spec: Spec, tokens: Tokens, *, whole_runs: bool) -> None:
    """Runs of newlines are words. Without the merges across their ends, the text needs no split."""
    if not tokens.ids.keys() >= {f"<0x{byte:02X}>" for byte in range(256)}:
        raise UnsupportedError("the vocabulary lacks some of the byte tokens <0x00> to <0xFF>")
    mixed = [id for id, name in enumerate(tokens.names) if "\n" in name and name.strip("\n")]
    is_run = np.array([not name.strip("\n") for name in tokens.names])
    left, right = spec.merges.T
    spec.merges = spec.merges[(is_run[left] == is_run[right]) & ~np.isin(spec.merges, mixed).any(axis=1)]
    if whole_runs:
        pairs = spec.merges[is_run[spec.merges[:, 0]]].tolist()
        ranks = {(len(tokens.names[a]), len(tokens.names[b])): rank for rank, (a, b) in enumerate(pairs)}
        for name in _names(tokens, np.flatnonzero(is_run)):
            if not _merges_whole(len(name), ranks):
                raise UnsupportedError(f"the merges do not make the token of {len(name)} newlines")


def _merges_whole(length: int, ranks: dict[tuple[int, int], int]) -> bool:
    parts = [1] * length
    while found := [(ranks[pair], at) for at, pair in enumerate(itertools.pairwise(parts)) if pair in ranks]:
        _, at = min(found)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return len(parts) == 1


def _ends(
    keys: Keys, tokens: Tokens, *, bos: bool, eos: bool = False, always_bos: bool = False
) -> list[Step]:
    wanted = {"bos": keys.flag("add_bos_token", bos) or always_bos, "eos": keys.flag("add_eos_token", eos)}
    for role in filter(wanted.get, wanted):
        build.token_of(role, tokens.roles, tokens.ids)
    return build.bos_eos(tokens.roles, tokens.ids, **wanted)


def _decoders(tokens: Tokens, marker: str, *, trims: bool) -> list[Step]:
    is_byte = (tokens.kinds == Kind.BYTE) & ~tokens.is_added
    for name in _names(tokens, np.flatnonzero(is_byte)):
        if not re.fullmatch("<0x[0-9A-Fa-f]{2}>", name):
            raise damaged(f"the byte token {show(name)} names no byte")
    silent = ~tokens.is_added & ~is_byte & (tokens.kinds != Kind.NORMAL)
    pieces = build.step(
        "GgufPieces",
        marker=marker,
        bytes=np.flatnonzero(is_byte).tolist(),
        silent=np.flatnonzero(silent).tolist(),
    )
    return [pieces, build.step("Strip", content=" ", start=1, stop=0)] if trims else [pieces]
